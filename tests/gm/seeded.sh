#!/usr/bin/env bash
# In virtual time GM repeats exactly, and has the published speed of its cards, within 10%.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

fauxband run --seed 1 -- true 2>err || skip "this machine cannot make seeded runs: $(<err)"

# expect_figure CARD PUBLISHED LENGTH [OPTION...]
expect_figure() {
    run fauxband run --seed 1 --nic "$1" -- gm_allsize -s ::: gm_allsize -r node0 --min-length "$3" --max-length "$3" "${@:4}"
    awk -v card="$1" -v length_="$3" -v published="$2" '
        $2 == length_ { print card, $3, "against", published; close_enough = $3 > 0.9 * published && $3 < 1.1 * published }
        END { exit !close_enough }' out || fail "$(<out)"
}
expect_figure lanai9 7 4
expect_figure lanai-x 6.3 4
expect_figure lanai9 245 1048576 --bandwidth --count 4
expect_figure lanai-x 500 262144 --both-ways --count 64

lossy() {
    run fauxband run --seed "$1" --nic lanai9 --fault 'drop 2% on node0/P1' --pcap "$2" -- \
        gm_allsize -s ::: gm_allsize -r node0 -v -g --max-length 16384 --count 10
}
lossy 5 first.pcap
lossy 5 again.pcap
lossy 6 other.pcap
cmp first.pcap again.pcap
! cmp -s first.pcap other.pcap || fail "two seeds gave the same packets"

# The default timeout of 30 s costs no waiting.
expect_status 1 fauxband run --seed 1 --nic lanai9 --fault 'link-down node0/P1 after 100 packets' -- \
    gm_allsize -s ::: gm_allsize -r node0
expect_match 'a send failed: target node is unreachable'
expect_match 'board 0: GM port 2: a send to node. port 2 found the node unreachable \(18\); packets were last lost at .*, down since'
expect_match ' in 3[0-2]\.[0-9]+ s'
