#!/usr/bin/env bash
# Which provider carries what, Intel MPI's variables, and failures.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

export MULTIRAIL_ROOT=node0
options=(--topology 'star:2,adapters=2')

# job STATUS 'HOST...' COMMAND...: a rank on each host named. The status is that of the last rank to fail.
job() {
    # shellcheck disable=SC2016
    expect_status "$1" fauxband run "${options[@]}" -- bash -c '
        read -ra hosts <<<"$0"
        for rank in "${!hosts[@]}"; do
            MULTIRAIL_SIZE=${#hosts[@]} MULTIRAIL_RANK=$rank fauxband on "${hosts[rank]}" "$@" &
            pids+=($!)
        done
        for pid in "${pids[@]}"; do wait "$pid" || status=$?; done
        exit "${status:-0}"' "${@:2}"
}
bench=(multirail-bench --sizes '16,20K,100K' --iterations 4 --verify --verbose)

job 0 'node0 node0 node1' "${bench[@]}"
expect_match 'rank 0 provider 1: ofa-v2-mlx5_0-1s threshold=16456 cache=1 avl=0 evd=38 write=0'
expect_match 'rank 1 provider 1: ofa-v2-mlx5_1-1s'
expect_match 'rank 2 provider 1: ofa-v2-mlx5_0-1s'

export I_MPI_DAPL_PROVIDER_LIST=ofa-v2-mlx5_0-1u,ofa-v2-mlx5_1-1s,ofa-v2-ib1
I_MPI_RDMA_EAGER_THRESHOLD=100,32768,200 I_MPI_USE_RENDEZVOUS_RDMA_WRITE=no,no,yes I_MPI_RDMA_TRANSLATION_CACHE=off \
    I_MPI_CONN_EVD_QLEN=1,50 job 0 'node0 node0 node1' "${bench[@]}"
expect_match '^ +1 +16 .* eager +ofa-v2-mlx5_0-1u'
expect_match '^ +1 +20480 .* eager +ofa-v2-mlx5_1-1s'
expect_match '^ +1 +102400 .* rdma-read +ofa-v2-mlx5_1-1s'
expect_match '^ +2 +20480 .* rdma-write +ofa-v2-ib1'
expect_match 'rank 0 provider 2: .* cache=0 avl=0 evd=50 .* 0 cache hits'
expect_match 'rank 0 provider 3: .* cache=0 avl=0 evd=38 '

# setting REGEX NAME=VALUE...: what a job of one rank then says.
setting() {
    job 0 node0 env "${@:2}" "${bench[@]}"
    expect_match "$1"
}
setting 'provider 3: .* threshold=7 .* evd=9 write=1' RDMA_IBA_EAGER_THRESHOLD=7 I_MPI_RDMA_CONN_EVD_SIZE=9 I_MPI_RDMA_RNDV_WRITE=ENABLE
setting 'provider 1: .* threshold=5 ' I_MPI_DAPL_DIRECT_COPY_THRESHOLD=5 I_MPI_RDMA_EAGER_THRESHOLD=6
setting "I_MPI_DAPL_DIRECT_COPY_THRESHOLD: '-3' is no number .* every provider gets the default" I_MPI_DAPL_DIRECT_COPY_THRESHOLD=1,2,-3
expect_equal "$(grep -c threshold=16456 out)" 3
setting "I_MPI_DAPL_TRANSLATION_CACHE: 'maybe' is none of" I_MPI_DAPL_TRANSLATION_CACHE=off,maybe
expect_equal "$(grep -c cache=1 out)" 3
setting 'I_MPI_DAPL_CONN_EVD_SIZE: has 4 values' I_MPI_DAPL_CONN_EVD_SIZE=5,6,7,8

# refusal REGEX NAME=VALUE...
refusal() {
    expect_status 2 env MULTIRAIL_RANK=0 MULTIRAIL_SIZE=2 "${@:2}" multirail-bench
    expect_match "$1"
    expect_equal "$(wc -l <err)" 1
}
refusal 'I_MPI_DAPL_PROVIDER_LIST: has 4 providers' I_MPI_DAPL_PROVIDER_LIST=a,b,c,d
refusal 'I_MPI_DAPL_PROVIDER_LIST: provider 2 has no name' I_MPI_DAPL_PROVIDER_LIST=ofa-v2-ib0,
refusal "I_MPI_DAPL_PROVIDER_LIST: /etc/dat.conf has no provider 'ofa'" I_MPI_DAPL_PROVIDER_LIST=ofa
refusal "MULTIRAIL_RANK: '2' is no number from 0 to 1" MULTIRAIL_RANK=2
refusal 'is not HOST or HOST:PORT' MULTIRAIL_ROOT=127.0.0.1:x

options=(--fault 'kill node1 after 2000 packets')
I_MPI_DAPL_PROVIDER_LIST='' job 1 'node0 node1 node2' multirail-bench --sizes 16 --iterations 1000000
expect_equal "$(grep -cE 'multirail-bench: .*(has left the job|is broken)' err)" 2

need_seeds
# The first rail is the slower here, so later messages overtake earlier ones.
options=(--topology 'star:2,adapters=2' --seed 1 --fault 'delay 30us on node1/P1')
I_MPI_DAPL_DIRECT_COPY_THRESHOLD=24,50000,50000 I_MPI_DAPL_TRANSLATION_CACHE_AVL_TREE=on,off,on I_MPI_DAPL_CONN_EVD_SIZE=1 \
    I_MPI_DAPL_RDMA_RNDV_WRITE=0,1,0 job 0 'node0 node0 node1 node1' multirail_suite
