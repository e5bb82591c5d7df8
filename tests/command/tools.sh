#!/bin/bash
# Ordinary tools keep working in a guest, and programs that we cannot attach to are named.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need gdb valgrind gcc busybox python3 ibv_devinfo

run fauxband run -- gdb -q -batch -iex 'set debuginfod enabled off' -ex 'set breakpoint pending on' \
    -ex 'break ibv_open_device' -ex run -ex continue --args ibv_devinfo
expect_match 'Breakpoint 1.*, .*ibv_open_device'
expect_match 'PORT_ACTIVE'

run fauxband run -- valgrind -q --error-exitcode=1 ibv_devinfo
expect_match 'PORT_ACTIVE'
expect_no_match 'statically|WARNING'

cat >overflow.c <<'END'
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    struct ibv_context *context = ibv_open_device(list[0]);
    puts(ibv_get_device_name(context->device));
    ibv_close_device(context);
    ibv_free_device_list(list);
    return argc > 1 && *(volatile char *)list;
}
END
gcc -fsanitize=address overflow.c -o overflow -libverbs
run fauxband run -- env ASAN_OPTIONS=detect_leaks=1 ./overflow
expect_equal "$(<out)" mlx5_0
expect_status 1 fauxband run -- ./overflow misbehave
expect_match 'heap-use-after-free'

if ! ldd "$(command -v busybox)" &>/dev/null; then
    run fauxband run -- busybox true
    expect_match 'busybox is linked statically'
    run fauxband run -- python3 -c 'import subprocess; subprocess.run(["busybox", "true"])'
    expect_match 'busybox is linked statically'
    printf '#! %s sh\n' "$(command -v busybox)" >script
    chmod +x script
    run fauxband run -- ./script
    expect_match 'script has an interpreter that is linked statically'
    at_exit "fauxband down --name tools-$$ 2>/dev/null"
    run fauxband up --name "tools-$$"
    run fauxband on --name "tools-$$" node0 busybox true
    expect_match 'busybox sees the real machine .* is linked statically'
fi
if [[ -u /bin/mount ]]; then
    run fauxband run -- sh -c '/bin/mount --version'
    expect_match '/bin/mount is setuid'
fi

# On a terminal a guest can prompt and read, and Ctrl-C is its to handle.
cat >terminal.py <<'END'
import os, pty
pid, terminal = pty.fork()
if not pid:
    os.execlp("fauxband", "fauxband", "run", "--", "true", ":::", "bash", "-c",
              "trap 'echo -n caught; read -r word; exit $word' INT; echo waiting; while sleep 0.05 || :; do :; done")
seen = b""
for awaited, typed in (b"waiting", b"\x03"), (b"node1: caught", b"42\n"):
    while awaited not in seen:
        seen += os.read(terminal, 99)
    os.write(terminal, typed)
raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
END
expect_status 42 env --default-signal python3 terminal.py
