#!/bin/bash
# fauxband up, on, ssh, status, fault and down.
# shellcheck disable=SC2016 source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

name=test-$$
at_exit 'fauxband down --name "$name" 2>/dev/null'
expect_refusal "no fabric named '$name'" fauxband status --name "$name"
expect_refusal 'no name for a fabric' fauxband up --name ../x
expect_refusal 'node9' fauxband up --name "$name" --fault 'link-down node9/P1'
echo 'Switch 8 "alone"' >empty.net
expect_refusal 'has no host' fauxband up --name "$name" --topology empty.net

# It returns, and lets go of its output, while the fabric stays.
expect_equal "$(fauxband up --name "$name" --topology star:20 2>&1)" "fauxband: fabric '$name' is up"
expect_refusal 'already up' fauxband up --name "$name"
expect_equal "$(fauxband on --name "$name" node7 hostname)" node7
expect_status 9 fauxband on --name "$name" node7 sh -c 'exit 9'
expect_status 127 fauxband on --name "$name" node7 no-such-program
expect_refusal "no host 'node20'" fauxband on --name "$name" node20 true
expect_refusal 'give a host and a command' fauxband on --name "$name" node1
guid=$(fauxband on --name "$name" node5 cat /sys/class/infiniband/mlx5_0/node_guid)
expect_equal "$(fauxband on --name "$name" "0x${guid//:/}" hostname)" node5
expect_equal "$(fauxband ssh --name "$name" -x node2 'hostname |' tr n N)" Node2

run fauxband fault --name "$name" link-down node3/P1
expect_refusal 'node99' fauxband fault --name "$name" link-down node99/P1
run fauxband status --name "$name"
expect_match '^hosts +20$' out
expect_match '^links +20: 19 active, 1 down' out
expect_match 'node3 +127\.[0-9.]+ +Down' out
expect_match '^fault 1 +link-down node3/P1 \(active' out

# An idle fabric does not wake at all.
server=$(pgrep -P "$(sed -n 's/.*process \([0-9]*\),.*/\1/p' out)")
sleeps_through() {
    local before
    before=$(grep ctxt_switches "/proc/$server/status")
    sleep 0.3
    [[ $before == "$(grep ctxt_switches "/proc/$server/status")" ]]
}
eventually sleeps_through

# A server that sets its title overwrites its environment, and is still on its host.
start_titled() {
    rm -f titled
    fauxband on --name "$name" node0 perl -e \
        'open(D, "+<", "/dev/infiniband/uverbs0") or die; $0 = "x" x 65536; open(F, ">titled"); sleep 20' &
    titled=$!
    eventually test -e titled
}
start_titled
run fauxband fault --name "$name" kill node0
expect_status 137 wait "$titled"
start_titled

# Down takes the guests and the folder with it.
fauxband on --name "$name" node1 sh -c 'echo "$FAUXBAND_RUN" >folder; exec sleep 600' &
guest=$!
eventually test -s folder
run fauxband down --name "$name"
[[ ! -e $(<folder) ]] || fail "the folder is left"
expect_status 143 wait "$guest"
expect_status 137 wait "$titled"
expect_refusal "no fabric named" fauxband down --name "$name"

# Inside a run: `on` takes words as exec does, and `ssh` as a shell does, with ssh's options.
inside() {
    fauxband run --quiet -- "$@"
}
expect_equal "$(inside fauxband on node2 echo '$HOME;' 'a  b')" '$HOME; a  b'
expect_equal "$(inside fauxband ssh -qx -o 'BatchMode yes' -p22 me@node2 -l me 'echo $(hostname);' echo b)" $'node2\nb'
expect_equal "$(inside fauxband-ssh -n node2 'cat; hostname' <<<unread)" node2
expect_equal "$(inside fauxband ssh node1 <<<hostname)" node1
expect_equal "$(inside sh -c 'fauxband ssh "$(fauxband on node3 hostname -i)" fauxband ssh localhost hostname')" node3
expect_status 125 inside fauxband down
