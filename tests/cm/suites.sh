#!/bin/bash
# suites.sh LINK_LAYER: the cmocka suites that need a live fabric, and the causes that they leave.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# librdmacm keeps its devices until the end.
export VALGRIND_OPTS='--errors-for-leak-kinds=definite --show-leak-kinds=definite'
run fauxband run --link-layer "$1" -- "${CHECK[@]}" cm_addresses
expect_match 'node0 rdma_cm: cannot resolve 127\.[0-9.]+: no host has that address'
run fauxband run --link-layer "$1" -- "${CHECK[@]}" cm_channels
run fauxband run --link-layer "$1" -- "${CHECK[@]}" cm_connections
expect_match 'node1 rdma_cm: refused a REQ: nothing listens on port 4000'
