#!/usr/bin/env bash
# on_adapter.sh [-hw]: the tests that need one active port and nothing else, whatever is behind it.
# They write into the current folder.
set -euo pipefail
suffix=${1:-}
read -ra check <<<"${CHECKER:-}"

# together COMMAND... ::: COMMAND...: both must succeed.
together() {
    local first=() status=0
    while [[ $1 != ::: ]]; do
        first+=("$1")
        shift
    done
    "${first[@]}" &
    "${@:2}" || status=$?
    wait $! && return $status
}

for suite in hal_contract mad_suite pm_suite; do
    "${check[@]}" "$suite$suffix"
done

pmtest=("pmtest$suffix" -config pm.conf -verify -iter 50)
together "${pmtest[@]}" -node 0 -reply ::: "${pmtest[@]}" -node 1 -dest 0 -ping
together "${pmtest[@]}" -node 0 -vreply ::: "${pmtest[@]}" -node 1 -dest 0 -vread -len 70000

in_three_lives() {
    for stop in 100 200 300; do
        "pm_relay$suffix" pm.conf 1 300 $stop || return
    done
}
together "pm_relay$suffix" pm.conf 0 300 300 ::: in_three_lives

[[ $suffix ]] || exit 0
port=$(grep -l ACTIVE /sys/class/infiniband/*/ports/*/state | sed -n 1p | cut -d/ -f5,7 | tr / ' ')
for name in small large; do
    echo "$name u2.0 nonthreadsafe default libdaploscm.so.2 dapl.2.0 \"$port\" \"\""
done >dat.conf
export DAT_OVERRIDE=$PWD/dat.conf MULTIRAIL_SIZE=2 MULTIRAIL_ROOT=127.0.0.1
together env MULTIRAIL_RANK=0 multirail-bench-hw --sizes 16,100K -n 5 --verify ::: env MULTIRAIL_RANK=1 multirail-bench-hw
export I_MPI_DAPL_PROVIDER_LIST=small,large
together env MULTIRAIL_RANK=0 multirail_suite ::: env MULTIRAIL_RANK=1 I_MPI_DAPL_RDMA_RNDV_WRITE=on multirail_suite
