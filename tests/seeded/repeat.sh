#!/bin/bash
# repeat.sh GROUP [RUNS [BUSY_LOOPS]]: each run of one seed gives the same capture and output, and another seed does not.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
exec </dev/null
runs=${2:-2}

for _ in $(seq "${3:-0}"); do
    timeout 1h sh -c 'while :; do :; done' &
    at_exit "kill $!"
done

# repeats PATTERN OPTION... -- COMMAND...
repeats() {
    run fauxband run --seed 7 --pcap first.pcap "${@:2}"
    expect_match "$1"
    cat out err >first
    for ((i = 1; i < runs; i++)); do
        run fauxband run --seed 7 --pcap again.pcap "${@:2}"
        cmp first.pcap again.pcap || fail "run $i sent something else:"$'\n'"$(cmp -l first.pcap again.pcap | head)"
        cat out err | diff first - || fail "run $i printed something else: ${*:2}"
    done
    run fauxband run --seed 8 --pcap other.pcap "${@:2}"
    ! cmp -s first.pcap other.pcap || fail "another seed gave the same capture: ${*:2}"
    echo "$runs runs alike: ${*:2}"
}

pingpongs() {
    repeats ' lost$' --fault 'drop 2% on node0/P1' -- ibv_rc_pingpong -n 100 ::: ibv_rc_pingpong -n 100 node0
    for program in ibv_uc_pingpong ibv_ud_pingpong 'ibv_srq_pingpong -e'; do
        # shellcheck disable=SC2086
        repeats '100 iters' -- $program -n 100 ::: $program -n 100 node0
    done
}

# expect_column PROGRAM_LINE_START COLUMN LOW HIGH
expect_column() {
    awk -v start="$1" -v column="$2" -v low="$3" -v high="$4" \
        '$1 == "node1:" && $2 == start { good = $column >= low && $column <= high } END { exit !good }' out ||
        fail "column $2 is not from $3 to $4 in:"$'\n'"$(tail -n 5 out)"
}

perftest() {
    need ib_write_lat
    repeats t_typical -- ib_write_lat -n 50 ::: ib_write_lat -n 50 node0
    expect_column 2 6 0.1 0.5
    repeats 'BW average' -- ib_read_bw -n 50 --report_gbits ::: ib_read_bw -n 50 --report_gbits node0
    expect_column 65536 5 97 100

    # The figures follow the link.
    run fauxband run --seed 1 --rate 4xQDR -- ib_write_bw -n 50 --report_gbits ::: ib_write_bw -n 50 --report_gbits node0
    expect_column 65536 5 31 32
    run fauxband run --seed 1 --fault 'delay 20us on node1/P1' -- ib_send_lat -n 50 ::: ib_send_lat -n 50 node0
    expect_column 2 6 20.1 20.5

    # Eight tries of 4.3 s each, far sooner than this timeout.
    expect_status 17 fauxband run --seed 1 --timeout 20s --fault 'link-down node1/P1 after 10 packets' -- \
        ib_read_lat -u 20 ::: ib_read_lat -u 20 node0
    expect_match 'retry exceeded'
    expect_match 'events in 3[4-7]\.'
}

management() {
    need rping opensm
    repeats 'ping data: rdma-ping-9' -- rping -s -C 10 ::: rping -c -a node0 -C 10 -v
    export OSM_CACHE_DIR=/dev/shm OSM_TMP_DIR=/dev/shm
    repeats 'SUBNET UP' --sm none --topology fat-tree:8,radix=4 --fault 'link-down leaf0/P3 at 5s' -- \
        opensm -f stdout ::: sh -c 'sleep 20; iblinkinfo --down'
    expect_match 'Down/'
}

# The suites of the verbs and of rdma_cm hold under a seed as well.
suites() {
    repeats PASSED --topology "$HERE/../verbs/dual.ibnetdiscover" -- verbs_suite
    repeats PASSED -- cm_connections
    repeats PASSED -- cm_addresses

    # What is not sent is no part of the digest.
    for leftover in 1111 2222; do
        echo $leftover >input
        fauxband run --seed 1 --topology "$HERE/../verbs/dual.ibnetdiscover" -- seeded_leftovers <input &>$leftover
    done
    expect_match digest 1111
    cmp 1111 2222
}

myrinet() {
    repeats '4096 ' --nic lanai9 -- gm_allsize -s ::: gm_allsize -r node0 -g -c 3
}

mpi() {
    need mpirun.openmpi mpi_job
    repeats 'packets .* crossed the fabric' -- mpirun.openmpi -np 4 -H node0,node1,node2,node3 mpi_job
}

"$1"
