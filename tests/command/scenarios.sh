#!/bin/bash
# Every scenario in scenarios/ is met. Those in seeded/ need more of the machine, and so are a test of their own.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

if [[ ${1:-} == seeded ]]; then
    fauxband run --seed 1 -- true 2>err || skip "this machine cannot make seeded runs: $(<err)"
    fauxband test "$SOURCE/scenarios/seeded"
else
    fauxband test --jobs 4 "$SOURCE"/scenarios/*.yaml
fi
