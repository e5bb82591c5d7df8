#!/bin/bash
# Flow control across a trunk whose link loses frames: InfiniBand's credits, and Myrinet's STOP and GO.
CARRIER=af_packet
# shellcheck source=tests/trunk/lib.sh
. "$(dirname "$0")/lib.sh"
need perfquery
make_link_lossy

expect_back_pressure
[[ -s drops ]] || fail "the link lost nothing"

is_stopped() { [[ -s holder && $(cut -d' ' -f3 "/proc/$(<holder)/stat") == T ]]; }
says_go() { ! reports 1 'says? STOP'; }
has_dropped_more() { (($(wc -l <drops) > before)); }

stay --topology pair --nic lanai9
on 1 node1 held_card >holder &
receiver=$!
eventually is_stopped
at_exit "kill -KILL $(<holder) 2>/dev/null"
on 0 node0 held_card send &
eventually reports 0 'lost at node1/P1, where its path was blocked'
reports 1 '1 card says STOP' || fail "the card does not say STOP: $(cat status)"

# The first GO falls into a moment in which the link passes nothing.
touch cut
kill -CONT "$(<holder)"
eventually says_go
before=$(wc -l <drops)
eventually has_dropped_more
rm cut
wait $receiver || fail "the GO has not come"
