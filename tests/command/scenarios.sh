#!/bin/bash
# Every scenario in scenarios/ is met.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

fauxband test --jobs 4 "$SOURCE/scenarios"
