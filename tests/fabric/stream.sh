#!/usr/bin/env bash
# stream.sh COUNT: that many checked RC messages over a bad cable, and again with faults that come and go, so
# that the QP keeps changing paths. The full test is a million.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

cable=node0/P1
fabric=(fauxband run --topology 'star:1,adapters=2')

run "${fabric[@]}" --fault "drop 1% on $cable" --fault "corrupt 1% on $cable" --fault "duplicate 1% on $cable" \
    --fault "flap $cable every 200ms down 2ms after 1000 packets" -- checked_stream "$1"
expect_match 'dropping since' err
expect_match 'corrupting since' err
expect_match 'port error' err
tail -n 1 err

# Each is triggered by a packet, so it fires however slow the machine is.
run "${fabric[@]}" -- checked_stream "$1" \
    "drop 1% on $cable after 10 packets for 3ms" "corrupt 1% on $cable after 10 packets for 3ms" \
    "duplicate 1% on $cable after 10 packets for 3ms" "link-down $cable after 300 packets for 1ms" \
    "drop ack packet 20 on $cable" "delay 1ms packet 100 on $cable" "duplicate packet 50 on $cable"
expect_match 'down since' err
tail -n 1 err
