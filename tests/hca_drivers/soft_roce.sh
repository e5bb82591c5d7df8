#!/usr/bin/env bash
# on_adapter.sh on the real kernel stack, in a guest that has a Soft-RoCE device.
KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

guest=$SOURCE/../shared/tools/soft-roce-vm
[[ -x $guest ]] || skip "there is no Soft-RoCE guest to run in"
need qemu-system-x86_64
run env SOFT_ROCE_TIMEOUT=170 "$guest" bash "$HERE/on_adapter.sh" -hw
grep -h PASSED err
