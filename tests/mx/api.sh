#!/bin/bash
# MX's interface: within a card, and across a lossy wire of each kind.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband run --nic myri10g -- "${CHECK[@]}" mx_suite
expect_match 'requests? with node0:0 endpoint 1 failed: Remote endpoint is closed'
((${#CHECK[@]} == 0)) || exit 0

export MX_DISABLE_SELF=1 MX_DISABLE_SHMEM=1
run fauxband run --nic lanai-x --fault 'drop 1% on node0/P1' -- mx_suite
MX_ZOMBIE_SEND=0 run fauxband run --nic myri10g-eth --fault 'corrupt 1% on node0/P1' -- mx_suite
