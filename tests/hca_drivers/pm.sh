#!/usr/bin/env bash
# pmtest and mkpmibconf between hosts.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband run -- mkpmibconf --ckpt
mv out pm.conf
expect_match '^3 +node3 +0004$' pm.conf

# between PASSIVE ACTIVE...: each back end talks to the other.
between() {
    run fauxband run "${options[@]}" -- pmtest-hw -config "$file" "$1" ::: pmtest infiniband -config "$file" -dest 0 -verify -iter 300 "${@:2}"
}
options=() file=pm.conf
between -reply -ping -select
expect_match 'ping node 0: 8 bytes, [0-9.]+ us'
between -sink -burst -len 8192
between -vreply -vwrite -len 100000
expect_match 'packets \(30\.[0-9] MB\) crossed'
expect_status 1 fauxband run --grace 0 -- pmtest -config pm.conf -sink ::: pmtest -config pm.conf -dest 0 -ping
expect_match 'the partner does not run -burst'

run fauxband run --link-layer roce -- sh -c 'mkpmibconf-hw --srq node0 node1 >roce.conf &&
    { fauxband on node1 pmtest -config roce.conf -all -iter 50 & pmtest-hw -config roce.conf -all -iter 50; wait; }'
expect_equal "$(grep -c 'exchanged 50 messages' out)" 2

run fauxband run --topology pair --sm none -- mkpmibconf-hw
mv out pair.conf
expect_match '^existsm 0' pair.conf
options=(--topology pair --sm none) file=pair.conf
between -vreply -vread
run fauxband run --topology pair -- mkpmibconf
expect_match '^existsm 1'
expect_status 2 fauxband run --sm none -- mkpmibconf
expect_match 'node0 has no LID'
expect_status 2 fauxband run -- mkpmibconf node9
expect_match "no host 'node9'"

need_seeds
file=pm.conf
# With checkpoints on, a link that fails for longer than the retries last loses nothing.
options=(--seed 1 --fault 'link-down node1/P1 after 100 packets for 2s' --fault 'drop 2% on node0/P1')
between -sink -burst -len 5000
expect_match 'retry exceeded'
sed 's/ckptmode 1/ckptmode 0/' pm.conf >plain.conf
expect_status 1 fauxband run "${options[@]}" -- pmtest -config plain.conf -sink ::: pmtest -config plain.conf -dest 0 -burst
expect_match 'node 0 \(node0\) stopped answering'
