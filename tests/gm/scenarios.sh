#!/usr/bin/env bash
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

fauxband test "$SOURCE/scenarios/gm"
