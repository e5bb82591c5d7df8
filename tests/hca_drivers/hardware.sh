#!/usr/bin/env bash
# on_adapter.sh on an adapter of this machine. Its traffic goes from the port to itself.
KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

grep -qs ACTIVE /sys/class/infiniband/*/ports/*/state || skip "this machine has no active InfiniBand or RoCE port"
[[ -w /dev/infiniband/umad0 ]] || skip "the umad devices are missing or closed to this user"
bash "$HERE/on_adapter.sh" -hw
