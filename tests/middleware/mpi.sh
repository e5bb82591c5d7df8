#!/bin/bash
# mpi.sh LINK_LAYER RANKS [VARIABLE]: MPI uses the fabric as it stands. With `tcp` for a layer, it is told not to.
# The variable holds the prefix of another MPI than the one that the tests were built with.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
if (($# > 2)); then
    prefix=${!3:-}
    [[ -n $prefix && -x $prefix/bin/mpirun ]] || skip "$3 does not name an installation of MPI"
    cc -o mpi_job "$HERE/mpi_job.c" -I"$prefix/include" -L"$prefix/lib" -Wl,-rpath,"$prefix/lib" -lmpi
    PATH=$PWD:$prefix/bin:$PATH
fi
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

# The ranks are on their hosts, and are not all bound to one processor.
# shellcheck disable=SC2016
run fauxband run -- mpirun -np 2 --host node0,node1 sh -c 'echo "$(hostname) $(nproc)"'
expect_equal "$(sort out | xargs)" "node0 $(nproc) node1 $(nproc)"

# shellcheck disable=SC2016
run fauxband run --link-layer "$1" --topology fat-tree:16 -- sh -c '"$@" && for rank in $(seq 0 $(($3 - 1))); do
    echo sent $(fauxband on node$rank cat /sys/class/infiniband/mlx5_0/ports/1/counters/port_xmit_data); done' \
    sh "${job[@]}"
expect_match "^$ranks ranks agree"
expect_no_match 'went round|UCX +(WARN|ERROR)'
# Each rank sends a message of 2^18 words to every other.
expect_equal "$(awk -v words=$(((ranks - 1) << 18)) '$1 == "sent" && $2 >= words' out | wc -l)" "$ranks"
