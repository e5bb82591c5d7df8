#!/bin/bash
# fauxband doctor, on this machine and on ones that lack something.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband doctor
expect_match '^ok +runs$'
expect_match '^ok +verbs provider$'

run bash -c 'ulimit -n 200; fauxband doctor'
expect_match '^warning +open files: only 200 '
expect_match 'remedy: raise ulimit -Hn'

expect_status 1 bash -c 'ulimit -v 2097152; fauxband doctor'
expect_match '^FAILED +address space: only 2048 MiB'
expect_match '^skipped +runs'

# These two are only warnings, because live runs still work.
run confine fauxband doctor
expect_match '^warning +seeded runs: '
expect_match '^warning +ptrace policy: process_vm_writev is refused'
run confine fauxband run -- ibv_rc_pingpong -c -s 65536 -n 5 ::: ibv_rc_pingpong -c -s 65536 -n 5 node0

mkdir bin stubs
cp "$BUILD/bin/fauxband" bin
expect_status 1 bin/fauxband doctor
expect_match '^FAILED +runs: cannot find our own file'

# A libibverbs that finds no provider, and one that cannot be loaded.
cc -shared -o stubs/libibverbs.so.1 -x c - <<<'void *ibv_get_device_list(void) { static void *none; return &none; }'
expect_status 1 env LD_LIBRARY_PATH="$PWD/stubs" fauxband doctor
expect_match '^FAILED +verbs provider: libibverbs has no rxe provider'
expect_match 'remedy: apt-get install ibverbs-providers'
: >stubs/libibverbs.so.1
expect_status 1 env LD_LIBRARY_PATH="$PWD/stubs" fauxband doctor
expect_match '^FAILED +verbs provider: .*libibverbs.so.1'

expect_refusal 'no operand' fauxband doctor please
