#!/bin/bash
# Network Direct's interface: within a card, across a lossy wire, and between hosts and processes.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband run --nic myri10g -- "${CHECK[@]}" nd_suite
expect_match 'is broken: a send of 100 bytes found no receive'
((${#CHECK[@]} == 0)) || exit 0

MX_DISABLE_SELF=1 run fauxband run --nic myri10g-eth --fault 'drop 1% on node0/P1' -- nd_suite

for mode in -V -b; do
    run fauxband run --nic myri10g -- nd_pingpong -s ::: nd_pingpong -c node0 -N 2 -E 262144 $mode
    expect_match 'node1: read +262144'
    expect_match 'node1: All data was correct'
done

# Ports belong to the host, whichever of its processes has them.
expect_status 1 fauxband run --nic myri10g -- nd_pingpong -s ::: @node0 nd_pingpong -s
expect_match 'Bind failed with 0xc0000043'
run fauxband run --nic myri10g --grace 10ms -- nd_pingpong -s -p 1 ::: @node0 nd_pingpong -s -p 2 ::: @node1 nd_pingpong -c node0 -p 2 -E 1
