#!/bin/bash
# reliability.sh [COUNT]: checked messages under loss and corruption, while the fabric changes under them.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

count=${1:-20000}
for nic in myri10g myri10g-eth; do
    run fauxband run --nic "$nic" --timeout 170s --fault 'drop 1% on node0/P1' --fault 'corrupt 1% on node1/P1' \
        --fault "link-down node1/P1 after $((count / 4)) packets for 100ms" \
        --fault "swap-cables leaf0/P1 leaf0/P3 after $((count / 2)) packets" \
        -- @node1 mx_stream "$count" ::: @node0 mx_stream "$count" node1
    expect_match "$count messages arrived once and in order"
done
