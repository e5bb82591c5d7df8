#!/bin/bash
# bugs.sh NAME [SEEDS TWIN_SEEDS]: explore finds the bug in scenarios/bugs, and nothing in its twin.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
program=bug-$1

case $1 in
reused-buffer) symptom='message [0-9]+ holds reading' status=1 seeds=30 ;;
late-receive) symptom='RNR retry counter exceeded' status=1 seeds=60 ;;
arming-race) symptom='waits in read' status=124 seeds=120 ;;
reconnect-leak) symptom='ibv_destroy_cq: Device or resource busy' status=1 seeds=60 ;;
two-qp-order) symptom='was announced, but is not there' status=1 seeds=20 ;;
esac

expect_status 1 fauxband explore --seeds "${2:-$seeds}" --out found -- "$program" ::: "$program" node0
cat out
expect_match "$symptom" out
expect_match '^1 cause of failure' out
(($(grep -c -e --fault out) <= 1)) || fail "one fault is enough"

expect_status "$status" fauxband replay found/*.replay
expect_match "$symptom"
expect_match 'the same as the recorded run'

run fauxband explore --seeds "${3:-20}" -- "$program-fixed" ::: "$program-fixed" node0
cat out
expect_match '^0 causes of failure' out
