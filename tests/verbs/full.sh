#!/usr/bin/env bash
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband run --topology "$HERE/dual.ibnetdiscover" -- full
