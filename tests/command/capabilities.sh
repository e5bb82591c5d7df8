#!/bin/bash
# A program with file capabilities ignores the preload, and is named. Only root can make one.
KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

if ((EUID == 0)); then
    need setcap
    cp "$(type -P true)" capable
    setcap cap_ipc_lock+ep capable || skip "this file system keeps no capabilities"
    run fauxband run -- ./capable
    expect_no_match capabilities
    rerun_as_nobody "$PWD/capable"
    exit
fi
(($#)) || skip "it needs root"
"$1" || skip "this machine does not grant cap_ipc_lock"

run fauxband run -- "$1"
expect_match 'capable has file capabilities, so it saw the real machine'
run fauxband run -- sh -c "$1; true"
expect_match 'capable has file capabilities'
need_seeds
expect_status 125 fauxband run --seed 1 -- "$1"
expect_match 'cannot be repeated: .*has file capabilities'
