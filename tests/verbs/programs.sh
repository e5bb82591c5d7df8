#!/usr/bin/env bash
# programs.sh pingpongs|perftest|site|capture: Debian's verbs programs, between two hosts.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

options=()
between_two_hosts() {
    run fauxband run "${options[@]}" -- "$@" ::: "$@" node0
    expect_no_match 'invalid data|error'
}

pingpongs() {
    run fauxband run -- ibv_devinfo -v
    expect_match 'hca_id:\s+mlx5_0'
    expect_match 'PORT_ACTIVE'
    expect_match 'active_speed:\s+25.0 Gbps'
    for kind in rc uc ud srq; do
        for waiting in -c -ce; do
            between_two_hosts ibv_${kind}_pingpong $waiting
            expect_equal "$(grep -c '1000 iters' out)" 2
        done
    done
    between_two_hosts ibv_rc_pingpong -c -N -o -s 100000 -g 0
    expect_equal "$(grep -c '1000 iters' out)" 2
}

perftest() {
    for program in ib_{send,write,read,atomic}_{lat,bw}; do
        between_two_hosts "$program" -F -n 200
        expect_match '^node1: +[0-9]+ +200 '
    done
}

site() {
    local topology=$SOURCE/../shared/data/topologies/ndr-582.ibnetdiscover
    [[ -r $topology ]] || skip "$topology is not there"
    run fauxband run --topology "$topology" -- \
        @a08-p1-dgx-04-c01 ib_write_bw -F ::: @b08-p1-dgx-08-c12 ib_write_bw -F a08-p1-dgx-04-c01
    expect_match '^b08-p1-dgx-08-c12: +65536 +5000 '
    run fauxband run --topology "$topology" -- @a08-p1-dgx-04-c01 ibv_devinfo -v
    expect_match 'active_speed:\s+100.0 Gbps'
}

dissect() {
    tshark -r all.pcap --disable-protocol rpcordma "$@" 2>tshark.err
}

capture() {
    run fauxband run --topology "$HERE/dual.ibnetdiscover" --pcap all.pcap -- sh -ec "
        for tests in 'uc_*' 'rc_writes*' 'rc_sends' 'atomics_return*' 'a_global*' 'a_type_2*' 'no_receive*'; do
            verbs_suite \"\$tests\"
        done"
    dissect -T fields -e infiniband.bth.opcode -e _ws.malformed >packets
    expect_no_match '\s\S' packets
    # RC from SEND First to Fetch & Add, less the sends with an immediate; SEND with invalidate; UC; UD.
    for opcode in 0 1 2 4 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 23 32 33 34 36 38 41 100; do
        expect_match "^$opcode\s" packets
    done
}

"$1"
