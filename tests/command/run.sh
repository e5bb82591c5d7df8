#!/bin/bash
# fauxband run: statuses, streams, the order of commands, and bad input.
# shellcheck disable=SC2016 source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need python3

# Statuses.
run fauxband run -- true
expect_equal "$(cat out err)" "fauxband: no traffic crossed the fabric"
expect_status 7 fauxband run -- sh -c 'exit 7'
expect_status 138 fauxband run -- sh -c 'kill -USR1 $$'
expect_status 127 fauxband run -- no-such-program
expect_equal "$(<err)" "fauxband: no-such-program: command not found"
touch plain
expect_status 126 fauxband run -- ./plain
expect_equal "$(<err)" "fauxband: ./plain: Permission denied"
expect_status 124 fauxband run --timeout 50ms -- sleep 60
expect_match 'timed out after 0.05 s'
expect_status 125 fauxband run --fault 'link-down node1/P1 at 1h' -- true
expect_match 'never fired'
expect_status 3 fauxband run --fault 'link-down node1/P1 at 1h' -- sh -c 'exit 3'

# A failure ends the run: later commands do not start, and the earliest failure gives the status.
expect_status 3 fauxband run -- sh -c 'exit 3' ::: touch started
[[ ! -e started ]] || fail "a command started after a failure"
listen='import socket, sys, time; s = socket.create_server(("", 7000))'
expect_status 4 fauxband run --grace 1m -- python3 -c "$listen; s.accept()[0].recv(1); time.sleep(0.3); sys.exit(5)" \
    ::: bash -c 'exec 3<>/dev/tcp/node0/7000; exit 4'

# The others are stopped at the end, even if they resist, which is no failure. Nor is a kill fault.
run fauxband run --grace 10ms -- python3 -c "import signal; signal.signal(15, signal.SIG_IGN); $listen; time.sleep(60)" ::: true
run fauxband run --fault 'kill node0 at 100ms' -- sh -c 'sleep 60 | sleep 60'

# A command waits until the one before it has exited, or has run for a second.
run fauxband run -- sh -c 'sleep 0.1; touch first' ::: test -e first
run fauxband run --grace 0 -- sleep 60 ::: echo second
expect_equal "$(<out)" "node1: second"

# Hosts are taken in order, past those that earlier commands have.
run fauxband run -- echo a ::: @node0 echo b ::: @node1 echo c ::: echo d
expect_equal "$(sort out | xargs)" "node0: a node0: b node1: c node2: d"

# A lone command's streams are untouched. Of several, lines are prefixed and the last has the input.
printf 'a\0b' >bytes
run fauxband run --quiet -- cat <bytes
cmp bytes out
expect_equal "$(<err)" ""
run fauxband run --quiet -- sh -c 'cat; printf unfinished; echo trouble >&2' ::: cat <<<input
expect_equal "$(sort out)" $'node0: unfinished\nnode1: input'
expect_equal "$(<err)" "node0: trouble"
expect_status 141 bash -c 'set -o pipefail; fauxband run -- true ::: yes | head -n 1'
fauxband run --quiet -- true <&- >&- 2>&-

# Guests get the caller's limits and signal state, and none of our descriptors.
probe='ulimit -Sn; grep -E "^Sig(Blk|Ign)" /proc/self/status; ls /proc/$$/fd'
expect_equal "$(ulimit -Sn 200 && fauxband run --quiet -- sh -c "$probe")" "$(ulimit -Sn 200 && sh -c "$probe")"

# A run inside a run has its own hosts.
run fauxband run -- @node3 fauxband run --topology pair -- @node1 hostname
expect_equal "$(<out)" node1
run fauxband run -- @node3 sh -c 'fauxband run --topology pair -- ibv_rc_pingpong -e -n 10 ::: ibv_rc_pingpong -e -n 10 node0'
expect_match '[0-9] packets .* crossed the fabric' err

# A path with a space, which LD_PRELOAD cannot hold.
mkdir -p 'my tools/bin'
cp "$BUILD/bin/fauxband" 'my tools/bin'
expect_refusal 'cannot find our own file' 'my tools/bin/fauxband' run -- true
ln -s "$BUILD/lib" 'my tools/lib'
expect_equal "$('my tools/bin/fauxband' run --quiet -- hostname)" node0

run fauxband run -- sh -c 'ulimit -v 2000000; ! ibv_devinfo'
expect_match 'cannot map the shared memory.*ulimit -v' err
expect_refusal 'shared memory.*ulimit -Hf' bash -c 'ulimit -f 1000; fauxband run -- true'
expect_equal "$(ulimit -Sf 1 && fauxband run --quiet -- bash -c 'ulimit -Sf')" 1
expect_status 125 bash -c 'ulimit -Sf 20; fauxband run --pcap big -- ibv_rc_pingpong -e -n 20 ::: ibv_rc_pingpong -e -n 20 node0'
expect_match 'big: the capture is incomplete: File too large' err
expect_refusal 'File too large' bash -c 'ulimit -Sf 20; fauxband topo fat-tree:648 --to dot >big'
run fauxband run -- sh -c 'rm "$FAUXBAND_RUN"/*guest.so; ! ibv_devinfo'
expect_match 'cannot reach the fabric' err

# More guests than the server has descriptors for: each gets an answer.
cat >crowd.sh <<'END'
ulimit -n 64
exec fauxband run --timeout 30s -- sh -c '
    for _ in $(seq 40); do
        perl -e "open(D, q(+<), q(/dev/infiniband/umad0)); open(F, qq(>tried.\$\$)); sleep 40" &
    done
    until [ "$(ls | grep -c ^tried)" = 40 ]; do sleep 0.1; done'
END
run sh crowd.sh
expect_match 'too many open files' err

# A failure of our own outranks the command's.
expect_status 125 fauxband run --pcap /dev/full -- ibv_rc_pingpong -n 1 ::: sh -c 'ibv_rc_pingpong -n 1 node0; exit 3'

expect_refusal 'no subcommand' fauxband
expect_refusal "unknown subcommand 'rnu'" fauxband rnu
expect_refusal 'Unknown option --topolgy' fauxband run --topolgy pair -- true
expect_refusal 'Missing argument for --report' fauxband run --report -- true
expect_refusal 'Missing argument for --out' fauxband explore --out -- true
expect_refusal 'Missing argument for --name' fauxband down --name --quiet
expect_refusal 'no command' fauxband run --
expect_refusal 'command 2 is empty' fauxband run -- true :::
expect_refusal 'command 1 is empty' fauxband run -- @node0
expect_refusal "no host 'node9'" fauxband run -- @node9 true
expect_refusal "no host 'two lines'" fauxband run -- $'@two\nlines' true
expect_refusal 'too few hosts' fauxband run --topology pair -- true ::: true ::: true
expect_refusal "--mtu: '1500'" fauxband run --mtu 1500 -- true
expect_refusal "--sm: 'opensm'" fauxband run --sm opensm -- true
expect_refusal 'nowhere' fauxband run --topology nowhere -- true
expect_refusal 'node9' fauxband run --fault 'link-down node9/P1' -- true
expect_refusal 'nothing runs yet' fauxband run --fault 'kill node0' -- true
for duration in soon -1s 1e3s 1.2.3s . '' 99999999h; do
    expect_refusal '--timeout' fauxband run --timeout "$duration" -- true
done
run fauxband run --help
expect_match '--topology'
