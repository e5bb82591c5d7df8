#!/usr/bin/env bash
# each_step.sh [STRIDE]: see each_step.c.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

fauxband run --topology "$HERE/dual.ibnetdiscover" -- each_step "$@"
