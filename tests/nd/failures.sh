#!/bin/bash
# Each way to lose a peer ends every request. Under Valgrind this also shows that nothing leaks.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

export NDPROV_MX_TIMEOUT=$((${#CHECK[@]} ? 3000 : 1000))
client=("${CHECK[@]}" nd_pingpong -c node0)

# fails REGEX ARGUMENT...: the client, which comes last, says that and leaves nothing outstanding.
fails() {
    expect_status 1 fauxband run --nic myri10g --timeout 60s --grace 10ms "${@:2}"
    expect_match "node1: nd_pingpong: $1"
    expect_match 'node1: .* 0 left outstanding'
    expect_no_match '^node1: ==[0-9]+=='
}

server=(sh -c 'nd_pingpong -s "$@" || true' sh)
fails 'Connect to .* 0xc0000236: the server accepts lengths up to 8' -- "${server[@]}" -E 8 ::: "${client[@]}"
fails 'Connect to .* 0xc000023d' -- sh -c 'mx_hostname other:0 && nd_pingpong -s' ::: "${client[@]}"
fails 'Connect to .* 0xc000023d' --fault 'link-down node0/P1 after 1 packets' -- nd_pingpong -s ::: "${client[@]}"
# shellcheck disable=SC2016
fails 'Connect to .* 0xc00000b5' -- \
    sh -c 'nd_pingpong -s >log & until [ -s log ]; do sleep 0.01; done; kill -STOP $!; touch stopped; wait' \
    ::: sh -c 'until [ -e stopped ]; do sleep 0.01; done; exec "$@"' sh "${client[@]}"
fails 'a (read|receive) ended' --fault 'kill node0 after 2000 packets' -- nd_pingpong -s ::: "${client[@]}" -o read -S 1048576
fails 'a (write|receive) ended' --fault 'link-down node0/P1 after 2000 packets' -- "${server[@]}" ::: "${client[@]}" -o write -S 1048576
