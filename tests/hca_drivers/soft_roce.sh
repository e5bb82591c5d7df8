#!/usr/bin/env bash
# on_adapter.sh on the real kernel stack, in a guest that has a Soft-RoCE device.
KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

timeout 170 bash "$SOURCE/tests/soft_roce_guest.sh" bash "$HERE/on_adapter.sh" -hw
