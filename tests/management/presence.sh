#!/bin/bash
# What programs see as subnet managers come and go.
# shellcheck source=tests/management/fabric.sh
. "$(dirname "$0")/fabric.sh"

watch_events() {
    spawn events fauxband on "$1" port_events
    eventually grep -q ready events.out
}

sm_lid_is() {
    [[ $(fauxband on node3 cat /sys/class/infiniband/mlx5_0/ports/1/sm_lid | xargs printf %d) == "$1" ]]
}

standby_takes_over() {
    watch_events node3
    printf 'sminfo_polling_timeout 100\npolling_retry_number 2\n' >opensm.conf
    echo 'Default=0x7fff : ALL=full; extra=0x11 : ALL=full;' >partitions.conf
    spawn master opensm_on node0 -p 9 -P partitions.conf
    local master=$SPAWNED
    for event in 'LID change' 'SM change' 'P_Key change' 'client reregistration' 'port active'; do
        eventually grep -q "$event" events.out
    done
    spawn standby opensm_on node1 -p 1 -F opensm.conf
    local standby=$SPAWNED
    eventually says SMINFO_STANDBY sminfo "$(lid_of node1)"

    kill -KILL $master
    eventually sm_lid_is "$(lid_of node1)"
    eventually says NodeRecord saquery -t 200 -N
    (($(grep -c 'SM change' events.out) > 1)) || fail 'no event for the new manager'
    expect_no_match 'port error' events.out

    # The trap makes the manager bring a link back.
    run ibportstate -D 0,1 3 reset
    eventually says 'State: Active' fauxband on node2 ibstat

    kill -KILL $standby
    eventually says 'timed out' saquery -t 50 -N
    pingpong node2 node3 -n 10
    run ibportstate -D 0,1 3 reset
    says 'State: Initializing' fauxband on node2 ibstat
}

builtin_gives_way() {
    sm_lid_is 5
    spawn opensm opensm_on node1
    eventually grep -qs 'SUBNET UP' node1.log
    expect_no_match 'ERR [0-9A-F]{4}' node1.log
    sm_lid_is 2
    kill -KILL "$SPAWNED"
    eventually sm_lid_is 5
    expect_equal "$(lid_of node3)" 4
    says PathRecord saquery --src-to-dst 1:4
    pingpong node2 node3 -n 10
}

link_flaps() {
    watch_events node3
    run fauxband fault 'link-down node3/P1 for 20ms'
    eventually grep -q active events.out
    expect_equal "$(paste -sd, events.out)" 'ready,port error,client reregistration,port active'
    run fauxband fault 'lid-change node3/P1 to 77'
    eventually says 'dlid\.*77' fauxband on node3 saquery --sgid-to-dgid fe80::2:c903:0:101-fe80::2:c903:0:401
}

dispatch "$@"
on_fabric standby_takes_over --sm none
on_fabric builtin_gives_way
on_fabric link_flaps
