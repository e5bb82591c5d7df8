#!/bin/bash
# In virtual time a D card gives Myricom's figures, 3.2 us and 247 MB/s, to within 10%, and a run repeats.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
[[ $(uname -m) == x86_64 ]] || skip 'seeded runs need x86-64'

measure() {
    run fauxband run --nic lanai-x --seed 1 -- mx_pingpong ::: mx_pingpong -d node0:0 -S "$1" -E "$1" -N "$2"
}

measure 0 200
awk '$2 == 0 && $3 > 2.88 && $3 < 3.52 { found = 1 } END { exit !found }' out || fail "latency: $(cat out)"
measure 1048576 2
awk '$2 == 1048576 && $4 > 222.3 && $4 < 271.7 { found = 1 } END { exit !found }' out || fail "bandwidth: $(cat out)"

for copy in first second; do
    run fauxband run --nic myri10g --seed 7 --fault 'drop 2% on node0/P1' -- \
        nd_pingpong -s ::: nd_pingpong -c node0 -S 65536 -E 131072 -N 2
    sort out err >$copy
done
expect_match 'All data was correct' first
cmp first second
