#!/bin/bash
# programs.sh GROUP LINK_LAYER: stock programs between two hosts, with the ports' counters as witnesses.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
LAYER=$2

# crosses BYTES SERVER... ::: CLIENT...: the pair succeeds, on node0 and node1, and at least that many bytes go
# through node0's port while the client runs.
crosses() {
    local bytes=$1 server=() counted
    shift
    while [[ $1 != ::: ]]; do
        server+=("$1")
        shift
    done
    shift
    # shellcheck disable=SC2016
    run fauxband run --link-layer "$LAYER" --timeout 150s -- "${server[@]}" ::: sh -c '
        words() { fauxband on node0 sh -c "cat /sys/class/infiniband/mlx5_0/ports/1/counters/port_*_data" | xargs; }
        before=$(words) && "$@" && echo && echo "words $before $(words)"' client "$@"
    counted=$(awk '$2 == "words" { printf "%.0f", 4 * ($5 + $6 - $3 - $4) }' out)
    ((counted >= bytes)) || fail "only $counted bytes, not $bytes, crossed for: $*"
}

# both BYTES CLIENT_WORDS COMMAND...: the same, when the client only adds words to the server's command.
both() {
    # shellcheck disable=SC2086
    crosses "$1" "${@:3}" ::: "${@:3}" $2
}

test_librdmacm() {
    need rping ucmatose udaddy rstream rdma_server
    crosses $((2 * 10 * 30000)) rping -s -C 10 -S 30000 -V ::: rping -c -a node0 -C 10 -S 30000 -V
    both $((2 * 4 * 10 * 5000)) '-s node0' ucmatose -c 4 -S 5000 -m
    expect_equal "$(grep -c 'return status 0' out)" 2
    both $((2 * 2 * 10 * 1000)) '-s node0' udaddy -c 2 -S 1000
    both $((2 * 2 * 10 * 10000)) '-s node0' rstream -T v -I 2 -C 10 -S 10000
    crosses 32 rdma_server ::: rdma_client -s node0
}

test_mckey() {
    need mckey
    both $((10 * 1000)) -s mckey -m 239.1.2.3 -S 1000
    expect_match '^node0: return status 0'
}

test_perftest() {
    need ib_send_bw
    both $((50 * 65536)) node0 ib_write_bw -R -F -n 50 -s 65536
    both $((2 * 50 * 1000)) node0 ib_send_lat -R -F -n 50 -s 1000 -c UD
}

# Without rdma_cm qperf addresses by LID alone, and with it has only RC. So on RoCE that is all there is.
test_qperf() {
    local tests=(rc_bw ver_rc_fetch_add uc_bw ud_lat) options=()
    need qperf
    [[ $LAYER != roce ]] || tests=(rc_bw ver_rc_compare_swap) options=(-cm1)
    crosses 100000 qperf ::: qperf node0 -t 1 "${options[@]}" "${tests[@]}" quit
    expect_equal "$(grep -Ec '^node1: +(bw|recv_bw|latency|msg_rate) += +[0-9.]*[1-9]' out)" ${#tests[@]}
}

test_ucx() {
    need ucx_perftest
    for transport in rc_verbs ud_verbs; do
        crosses $((200 * 1000)) ucx_perftest ::: \
            ucx_perftest node0 -d mlx5_0:1 -x $transport -t am_bw -D bcopy -s 1000 -n 200 -w 10
    done
    crosses $((20 * 1000000)) ucx_perftest ::: ucx_perftest node0 -t tag_bw -s 1000000 -n 20 -w 2
    # It sleeps without polling again after it has armed its CQs.
    crosses $((2 * 2000 * 8)) ucx_perftest ::: ucx_perftest node0 -t tag_lat -n 2000 -w 10 -E sleep
}

test_libfabric() {
    need fi_pingpong
    for endpoint in msg:300000 rdm:300000 dgram:1000; do
        both $((2 * 10 * ${endpoint#*:})) node0 fi_pingpong -p verbs -e "${endpoint%:*}" -S "${endpoint#*:}" -I 10 -c
    done
}

# dtest takes a ucm address only if it has a LID.
test_dapl() {
    local providers=(ofa-v2-mlx5_0-1s ofa-v2-ib0)
    need dtest
    [[ $LAYER == roce ]] || providers+=(ofa-v2-mlx5_0-1u)
    for provider in "${providers[@]}"; do
        both $((2 * 20 * 65536)) '-h node0' dtest -P "$provider" -D -b 65536 -B 20
        expect_equal "$(grep -c 'DAPL Test Complete. PASSED' out)" 2
    done
}

# RDMA_CORE is the prefix of another build of rdma-core.
test_pingpongs() {
    local gid=()
    [[ -x ${RDMA_CORE:-}/bin/rping && -n ${RDMA_CORE:-} ]] || skip "RDMA_CORE does not name another build of rdma-core"
    PATH=$RDMA_CORE/bin:$PATH
    [[ $LAYER != roce ]] || gid=(-g 1)
    for kind in rc uc ud srq; do
        both $((2 * 100 * 1000)) node0 "ibv_${kind}_pingpong" -c -n 100 -s 1000 "${gid[@]}"
        expect_no_match 'invalid data'
    done
    crosses $((2 * 10 * 30000)) rping -s -C 10 -S 30000 -V ::: rping -c -a node0 -C 10 -S 30000 -V
}

"test_$1"
