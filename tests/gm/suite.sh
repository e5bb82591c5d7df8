#!/usr/bin/env bash
# suite.sh PATH [CASE]: the GM suite, on one host with three boards.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

case $1 in
direct) options=(--nic lanai9) ;;
packets) options=(--nic lanai4 --pcap /dev/null) ;;
lossy) options=(--nic lanai9 --fault 'drop 1% on leaf0/P1' --fault 'corrupt 1% on leaf0/P2' --fault 'duplicate 2% on leaf0/P1') ;;
paced) options=(--nic lanai-x --pace) ;;
ethernet) options=(--nic myri10g-eth) ;;
esac
# shellcheck disable=SC2086
fauxband run --topology star:1,ports=3 "${options[@]}" -- ${CHECKER:-} gm_suite "$@"
