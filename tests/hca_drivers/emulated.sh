#!/usr/bin/env bash
# emulated.sh emulator|verbs infiniband|roce: on_adapter.sh with that back end, on an emulated adapter.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

suffix=-hw
[[ $1 == verbs ]] || suffix=
run fauxband run --link-layer "$2" -- bash "$HERE/on_adapter.sh" "$suffix"
grep -h PASSED err
