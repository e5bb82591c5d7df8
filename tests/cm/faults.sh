#!/bin/bash
# faults.sh LINK_LAYER: rdma_cm's retries and timeouts, in virtual time.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
exec </dev/null

run fauxband run --link-layer "$1" --seed 1 -- cm_faults
expect_match 'node0 rdma_cm: no answer to a REQ for port 4000, sent 16 times'
expect_match 'node0 rdma_cm: cannot resolve [0-9.]+: node3/P1 is not active'

# Each kind of message is lost many times over, and no connection fails or is made twice.
if [[ $1 == roce ]]; then
    run fauxband run --link-layer roce --seed 1 --fault 'drop 10% on node0/P1' -- \
        cm_rate cm 200 10 4000 ::: cm_rate cm 200 10 4000 node0
    expect_match '200 connections'
fi
