#!/bin/bash
# The stock diagnostics, under the built-in manager. Hosts have LIDs 1 to 8, leaves 9 to 12, spines 13 and 14.
# shellcheck source=tests/management/fabric.sh
. "$(dirname "$0")/fabric.sh"
need ibdiagnet osmtest

discovery() {
    run ibstat
    expect_match 'State: Active'
    run ibnetdiscover
    expect_equal "$(grep -c '^Switch' out) $(grep -c '^Ca' out)" '6 8'
    run iblinkinfo
    expect_equal "$(grep -c '4X  *25.78125 Gbps Active/  LinkUp' out)" 32
    run ibroute 9
    expect_match '^14 valid lids'
    run sminfo
    expect_match 'sm lid 14 .*SMINFO_MASTER'
    expect_equal "$(field 'Node Description' smpquery nodedesc -D 0,1,3,4)" leaf3
    expect_equal "$(field 'Node Description' smpquery nodedesc -c 12 0,2)" 'node7 mlx5_0'
    spawn ibping fauxband on node7 ibping -S
    eventually says '5 received' ibping -f -c 5 8
    run ibqueryerrors
    expect_match '14 nodes checked, 0 bad'
    run ibdiagnet -o .
    expect_match '14 nodes \(6 Switches & 8 CA-s\)'
    expect_no_match '^-E-'
}

administration() {
    local kind count
    while read -r kind count; do
        run saquery --smkey 1 "$kind"
        expect_equal "$kind $(grep -Ec '^[A-Za-z].*(dump|Info):$' out)" "$kind $count"
    done <<'END'
CPI 1
NR 14
PIR 38
SL2VL 158
PKTR 62
VLAR 76
LR 32
PR 196
LFTR 6
MFTR 6
GIR 14
SWIR 6
SMIR 1
IIR 0
SR 0
END
    says "MGID\.*ff12:401b:ffff::ffff:ffff" saquery MCMR
    run osmtest -f c -i inventory -l log
    for flow in v e m; do
        run osmtest -f $flow -i inventory -l log
        expect_match PASS
    done
    run osmtest -f f -s2 -i inventory -l log
    expect_match PASS
}

port_control() {
    run ibportstate 9 2 disable
    expect_equal "$(field PhysLinkState smpquery portinfo 9 2)" Disabled
    says 'State: Down' fauxband on node1 ibstat
    run ibportstate 9 2 width 1 espeed 1 enable
    eventually says 'State: Active' fauxband on node1 ibstat
    says '14 Gb/sec \(1X FDR\)' fauxband on node1 ibstatus
    run ibportstate 9 1 reset
    eventually says 'LinkDownedCounter:\.*1$' perfquery 9 1
    expect_status 1 ibqueryerrors
    expect_match 'port 2: \[LinkDownedCounter == 1 '
    run perfquery -R 9 2
    expect_equal "$(field LinkDownedCounter perfquery 9 2)" 0
}

counters_agree() {
    pingpong node0 node7 -n 100 -s 4096
    # The query itself goes no further than the adapter.
    run perfquery -x
    local counters=/sys/class/infiniband/mlx5_0/ports/1/counters
    expect_equal "$(field PortXmitData cat out)" "$(<$counters/port_xmit_data)"
    expect_equal "$(field PortRcvPkts cat out)" "$(<$counters/port_rcv_packets)"
    (($(<$counters/port_xmit_data) >= 100 * 4096 / 4)) || fail 'the data is not counted'
}

partitions() {
    local keys=/sys/class/infiniband/mlx5_0/ports/1/pkeys
    expect_equal "$(cat $keys/{0,1,2} | xargs)" '0x8020 0x7fff 0x8010'
    pingpong node0 node3 -n 10
    expect_equal "$(field pkey fauxband on node1 saquery --src-to-dst 2:3)" 0x8010
    # Both are limited members of all that they share.
    expect_equal "$(fauxband on node4 saquery --src-to-dst 5:6)" ''
}

dispatch "$@"
for case in discovery administration port_control counters_agree; do
    on_fabric $case --topology fat-tree:8,radix=4
done
run fauxband run -- sh -c '! saquery -t 20 --smkey 2 NR'
expect_match 'the SA ignored a request with SM_Key 0x2' err
on_fabric partitions --topology star:6 --partitions "$HERE/partitions.conf"
run fauxband run --topology pair --partitions "$HERE/partitions.conf" -- true
expect_match 'no port has the GUID 0x0002c90300000301 of partition 0x10 \(2 such'
echo 'a=1 : ALL=fool;' >bad.conf
expect_refusal 'bad.conf:1: membership' fauxband run --partitions bad.conf -- true
expect_refusal 'needs the built-in' fauxband run --sm none --partitions bad.conf -- true

# A Get that the guest answers itself leaves the same bytes and counts as one that travels.
survey='ibnetdiscover | grep -v ^#; dump_fts; smpquery portinfo 8 1; smpquery nodeinfo 13; perfquery -x 9 3; perfquery 12 2'
fauxband run --topology fat-tree:8,radix=4 -- sh -c "$survey" 2>err | sort >express
fauxband run --topology fat-tree:8,radix=4 --pcap mads.pcap -- sh -c "$survey" 2>err | sort >packets
expect_match '^PortXmitPkts:\.*[1-9]' express
diff express packets
if command -v tshark >/dev/null; then
    run tshark -r mads.pcap
    expect_match 'SubnGetResp\(NodeInfo\)'
    expect_no_match Malformed out
fi
