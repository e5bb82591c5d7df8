#!/bin/bash
# Nothing is left of a run, however it ends, and runs side by side do not collide.
# shellcheck disable=SC2016 source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need python3 setsid ibv_rc_pingpong

# The guest leaves behind a daemon that has its own session and ignores polite signals.
cat >guest <<'END'
ls /sys/class/infiniband >/dev/null
setsid sh -c 'trap "" TERM HUP; echo $$ >daemon; exec sleep 600' &
while [ ! -s daemon ]; do sleep 0.01; done
echo "$FAUXBAND_RUN $PPID $$ $(cat daemon)" >draft
mv draft facts
exec sleep "$1"
END

start() {
    rm -f facts daemon
    "$@" fauxband run -- sh guest 600 2>err &
    front=$!
    eventually test -e facts
    read -r folder server guest daemon <facts
    expect_equal "$(stat -c %a "$folder")" 700
}

is_gone() {
    [[ $(cut -d ' ' -f 3 "/proc/$1/stat" 2>/dev/null) == @(|Z) ]]
}

all_gone() {
    is_gone "$server" && is_gone "$guest" && is_gone "$daemon" && [[ ! -e $folder ]]
}

run fauxband run -- sh guest 0
read -r folder server guest daemon <facts
all_gone || fail "a run that ended left something"

start
kill -TERM "$front"
expect_status 143 wait "$front"
all_gone || fail "SIGTERM left something"

start
kill -KILL "$front"
eventually all_gone

start setsid
kill -KILL -- "-$front"
eventually all_gone

start
kill -KILL "$server"
wait "$front" && fail "the server's death was no failure"
expect_match 'the server died' err
all_gone || fail "the server's death left something"

# With both gone at once, the next run clears up.
start
kill -STOP "$front" "$server"
kill -KILL "$front" "$server"
eventually is_gone "$server"
eventually is_gone "$front"
run fauxband run -- true
eventually all_gone

# So it does after a seeded run, whose guests know the folder by another name.
if fauxband run --seed 1 -- true 2>err; then
    fauxband run --seed 1 --compute-limit 100s -- sh -c 'sh -c "touch started; while :; do :; done" "$0"; true' "$PWD" &
    front=$!
    eventually test -e started
    read -r server <"/proc/$front/task/$front/children" || true
    eventually pgrep -f "^sh -c touch started.* $PWD$" >guests
    kill -STOP "$front" "$server"
    kill -KILL "$front" "$server"
    eventually is_gone "$server"
    eventually is_gone "$front"
    run fauxband run -- true
    eventually is_gone "$(<guests)"
fi

# Eight runs hold one port on node0 at the same time, and each client finds its own server.
cat >meet.py <<'END'
import glob, os, socket, sys, time
role, name = sys.argv[1:]
if role == "serve":
    with socket.create_server(("", 7000)) as server, socket.create_server(("localhost", 7001)):
        open("serving." + name, "w").close()
        server.accept()[0].sendall(name.encode())
else:
    with open("ready." + name, "w") as file:
        print(os.environ["FAUXBAND_RUN"], file=file)
    while len(glob.glob("serving.*")) < 8:
        time.sleep(0.01)
    assert socket.create_connection(("node0", 7000)).recv(9) == name.encode()
END
runs=()
for name in {1..8}; do
    fauxband run --quiet --timeout 100 -- python3 meet.py serve "$name" ::: python3 meet.py call "$name" &
    runs+=($!)
done
for pid in "${runs[@]}"; do
    wait "$pid"
done
while read -r folder; do
    [[ ! -e $folder ]] || fail "$folder is left"
done < <(cat ready.*)

# The same with verbs: every run has the same port, LIDs and QP numbers, and counts only its own packets.
runs=()
for name in {1..8}; do
    fauxband run --timeout 100 -- ibv_rc_pingpong -ec -s 64 -n "${name}00" ::: \
        ibv_rc_pingpong -ec -s 64 -n "${name}00" node0 &>"pingpong.$name" &
    runs+=($!)
done
for name in {1..8}; do
    wait "${runs[name - 1]}" || fail "$(<"pingpong.$name")"
    expect_match "^fauxband: $((name * 400)) packets .* crossed the fabric" "pingpong.$name"
done
