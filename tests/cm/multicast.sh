#!/bin/bash
# multicast.sh builtin|opensm|roce: a group's datagrams reach its members across a fat tree.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

options=(--topology 'fat-tree:8,radix=4') manager=() sender=send
[[ $1 != roce ]] || options+=(--link-layer roce)
if [[ $1 == opensm ]]; then
    need opensm
    export OSM_TMP_DIR=$PWD OSM_CACHE_DIR=$PWD
    options+=(--sm none) manager=(@node7 opensm -f "$PWD/opensm.log" :::) sender=send-only
fi

# The last command also says how many multicast packets a host outside the group has had.
# shellcheck disable=SC2016
run fauxband run "${options[@]}" -- "${manager[@]}" \
    @node1 cm_group receive 239.1.2.3 ::: @node2 cm_group receive 239.1.2.3 ::: @node6 cm_group receive 239.1.2.3 ::: \
    @node0 sh -c 'cm_group "$0" 239.1.2.3 &&
        fauxband on node3 cat /sys/class/infiniband/mlx5_0/ports/1/counters/multicast_rcv_packets' "$sender"
expect_equal "$(grep -c PASSED err)" 4
# An Ethernet switch floods.
[[ $1 == roce ]] || expect_match '^node0: 0$' out

# On RoCE perftest wants the port's GID to be of its group's IP version, which by default is 6.
need ib_send_bw
perftest=(ib_send_bw -F -c UD -g -n 100 -x 0)
if [[ $1 != opensm ]]; then
    run fauxband run "${options[@]}" -- "${perftest[@]}" ::: "${perftest[@]}" node0
    expect_match '^node0: +4096 +100 '
fi
