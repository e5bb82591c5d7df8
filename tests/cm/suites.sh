#!/bin/bash
# The cmocka suites that need a fabric, on the link layer $1.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband run --link-layer "$1" -- cm_addresses
expect_match 'node0 rdma_cm: cannot resolve 127\.[0-9.]+: no host has that address'
run fauxband run --link-layer "$1" -- cm_channels
run fauxband run --link-layer "$1" -- cm_connections
expect_match 'node1 rdma_cm: refused a REQ: nothing listens on port 4000'
