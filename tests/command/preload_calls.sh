#!/bin/bash
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

fauxband run -- @node1 "${CHECK[@]}" preload_calls
fauxband run -- @node1 preload_calls_fortified
