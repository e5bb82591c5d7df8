#!/bin/bash
# Stock opensm with each routing engine, and data on the routes that it wrote.
# shellcheck source=tests/management/fabric.sh
. "$(dirname "$0")/fabric.sh"
need osmtest

# "LID PORT" for each switch port by which packets leave between two LIDs, both ways.
traced_ports() {
    { ibtracert "$1" "$2" && ibtracert "$2" "$1"; } |
        awk '/^\[/ && lid { print lid, substr($1, 2) + 0 } { lid = /switch port/ ? $7 + 0 : 0 }' | sort -u
}

# The same for each that has sent a megabyte.
busy_ports() {
    local lid
    for lid in $(ibswitches | sed 's/.* lid \([0-9]*\) .*/\1/'); do
        perfquery -x -l "$lid" 255 |
            awk -v lid="$lid" -F '[:.]+' '/^PortSelect/ { port = $2 } /^PortXmitData/ && $2 > 250000 { print lid, port }'
    done | sort -u
}

routes_carry_data() {
    says 'State: Initializing' ibstat
    expect_equal "$(lid_of node0)" 0
    (opensm_on node0 -o -Q -R "$ENGINE,no_fallback" >opensm.out)
    expect_match 'SUBNET UP' node0.log
    expect_match "$ENGINE tables configured on all switches" node0.log
    expect_no_match 'ERR [0-9A-F]{4}' node0.log

    pingpong node1 node14 -n 100 -s 16384
    traced_ports "$(lid_of node1)" "$(lid_of node14)" >traced
    expect_equal "$(wc -l <traced)" 10
    busy_ports | diff traced -
}

osmtest_passes() {
    spawn opensm opensm_on node1
    eventually grep -qs 'SUBNET UP' node1.log
    run osmtest -f c -i inventory -l log
    # It waits out three requests that opensm is meant to ignore.
    run osmtest -f v -t 250 -i inventory -l log
    expect_match 'Validate Inventory" PASS'
    run saquery -N
    expect_equal "$(grep -c NodeRecord out)" 36
}

mkey_keeps_others_out() {
    printf 'm_key 0x1234\nm_key_protection_level 2\n' >opensm.conf
    (opensm_on node0 -o -F opensm.conf >opensm.out)
    expect_no_match 'ERR [0-9A-F]{4}' node0.log
    expect_status 255 smpquery -t 20 nodeinfo -D 0,1
    run smpquery -y 0x1234 portinfo -D 0,1 0
    expect_match 'MkeyViolations:\.*[1-9]'
}

dispatch "$@"
for ENGINE in minhop updn ftree lash dfsssp; do
    export ENGINE
    on_fabric routes_carry_data --sm none --topology fat-tree:16,radix=4
done
on_fabric osmtest_passes --sm none --topology fat-tree:16,radix=4
on_fabric mkey_keeps_others_out --sm none
expect_match 'leaf0.*: dropped an SMP with the wrong M_Key' summary

# With no option and no privilege.
run fauxband run --sm none --topology pair -- opensm -o ::: sh -c \
    'ibstat; until fauxband on node0 grep Exiting /var/log/opensm.log; do sleep 0.02; done; fauxband on node0 cat /var/log/opensm.log'
expect_match 'node1:.*State: Active'
expect_match 'node1:.*SUBNET UP'
expect_no_match 'ERR [0-9A-F]{4}'
