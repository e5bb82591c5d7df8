#!/bin/bash
# mpi.sh LINK_LAYER RANKS: Open MPI uses the fabric as it stands. With `tcp` for a layer, it is told not to.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need mpirun mpi_job
ranks=$2
job=(mpirun -np "$ranks" --host "$(seq -s , -f node%g 0 $((ranks - 1)))" mpi_job)

if [[ $1 == tcp ]]; then
    mkdir .openmpi
    printf '%s\n' 'pml = ob1' 'osc = pt2pt' 'btl = self,tcp' >.openmpi/mca-params.conf
    HOME=$PWD run fauxband run -- "${job[@]}"
    expect_match "^$ranks ranks agree"
    expect_match 'no traffic crossed the fabric; [0-9.]+ MB went round the fabric'
    exit
fi

# shellcheck disable=SC2016
run fauxband run --link-layer "$1" --topology fat-tree:16 -- sh -c '"$@" && for rank in $(seq 0 $(($3 - 1))); do
    echo sent $(fauxband on node$rank cat /sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data); done' \
    sh "${job[@]}"
expect_match "^$ranks ranks agree"
expect_no_match 'went round|UCX +(WARN|ERROR)'
# Each rank sends a message of 2^18 words to every other.
expect_equal "$(awk -v words=$(((ranks - 1) << 18)) '$1 == "sent" && $2 >= words' out | wc -l)" "$ranks"
