#!/bin/bash
# Which board the provider takes.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

client='nd_pingpong -c node0 -E 1 -N 1'

for boards in "--nic lanai-x,myri10g-eth" "--nic myri10g --topology star:2,adapters=2"; do
    # shellcheck disable=SC2086
    NDPROV_MX_BOARD=1 run fauxband run $boards -- nd_pingpong -s ::: sh -c "$client && mx_counters -b 1"
    expect_match '^node1: All data was correct'
    expect_match 'Send tiny: +[1-9]'
done

await_gm='until gm_board_info -B 0 | grep -q " 2: *BUSY"; do :; done'
run fauxband run --nic lanai9,myri10g --grace 10ms -- @node0 gm_allsize --slave ::: @node1 gm_allsize --slave ::: \
    @node0 sh -c "$await_gm; exec nd_pingpong -s >log" ::: \
    @node1 sh -c "$await_gm; until [ -s log ]; do sleep 0.01; done; $client"
expect_match '^node1: All data was correct'

NDPROV_MX_BOARD=1 expect_status 1 fauxband run --nic myri10g -- nd_pingpong -s
expect_match 'cannot open an MX endpoint on board 1'
