#!/bin/bash
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need jq
exec </dev/null

cp "$(command -v ibv_rc_pingpong)" pingpong
expect_status 1 fauxband run --seed 7 --topology star:3 --pcap first.pcap --fault 'link-down node1/P1 after 50 packets' \
    -- ./pingpong ::: @node1 ./pingpong node0
expect_match 'fauxband replay fauxband-seed-7.replay'
mv out first.out
mv fauxband-seed-7.replay failure

expect_status 1 fauxband replay --pcap again.pcap failure
expect_match 'the machine and the programs are as recorded'
expect_match 'the same as the recorded run'
cmp first.out out
cmp first.pcap again.pcap
[[ ! -e fauxband-seed-7.replay ]] || fail "a replay left a replay file"

# As an editor on Windows saves it.
sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' failure >edited
expect_status 1 fauxband replay edited

# Held for a debugger, it goes on as if it had not been.
fauxband replay --stop-at 100ms failure >held.out 2>held.err &
held=$!
at_exit "kill $held 2>/dev/null"
eventually grep -q 'kill -CONT' held.err
debugger=$(sed -n 's/.*node1 pingpong: \(gdb .*\)/\1/p' held.err)
guest=${debugger##* }
expect_equal "$(readlink "/proc/$guest/exe")" "$PWD/pingpong"
if command -v gdb >/dev/null; then
    run sh -c "$debugger -batch -nx -iex 'set debuginfod enabled off' -ex backtrace"
    expect_match '__libc_start_main' out
fi
kill -CONT "$(sed -n 's/.*kill -CONT //p' held.err)"
expect_status 1 wait "$held"
expect_match 'the same as the recorded run' held.err
cmp first.out held.out

# What differs comes first.
echo >>pingpong
UCX_TLS=rc expect_status 1 fauxband replay failure
expect_equal "$(head -n 3 err | sed 's/^fauxband: *//' | paste -sd '|')" \
    "since the recorded run:|UCX_TLS was not set, and is 'rc'|pingpong has changed"

jq '.commands[].argv += ["-s", "1000"]' failure >smaller
expect_status 125 fauxband replay smaller
expect_match 'diverged at event [0-9]+ of [0-9]+: at 0\.[0-9]+ s, node[01]'

# The first event that differs is named, here the second of three lines.
printf '%s\n' one two three >lines
# shellcheck disable=SC2016
run fauxband run --seed 1 --replay-file passing -- sh -c 'while read -r line; do echo "$line"; done <lines'
sed -i s/two/TWO/ lines
expect_status 125 fauxband replay passing
expect_match 'diverged at event 2 of 4: .* node0 sh .* calls write'

# In a long run, too.
# shellcheck disable=SC2016
run fauxband run --seed 1 --replay-file long -- sh -c 'for i in $(seq 9000); do echo "$i"; done; cat <lines'
run fauxband replay long
sed -i s/TWO/two/ lines
expect_status 125 fauxband replay long
expect_match 'diverged .* cat .* calls'
(($(wc -c <long) < 30000)) || fail "the replay file has $(wc -c <long) bytes"

expect_refusal 'No such file' fauxband replay missing
expect_refusal 'would change the run' fauxband replay --mtu 256 failure
head -c 200 failure >broken
expect_refusal '^fauxband: broken:[0-9]+: not a replay file' fauxband replay broken
while IFS='#' read -r edit complaint; do
    jq "$edit" failure >broken
    expect_refusal "$complaint" fauxband replay broken
done <<'EDITS'
.fauxband_replay = 2#of version 2
del(.seed)#seed
.commands[1].argv = []#command 2 is malformed
.commands[0].environment = ["x"]#command 1 is malformed
.options = [["pcap", "elsewhere"]]#option 1 is malformed
.options = [["colour", "red"]]#unknown option 'colour'
.faults = ["melt node0"]#no fault called 'melt'
.trail.stride = 0#trail is malformed
.trail.events += 100#wrong number of marks
EDITS
