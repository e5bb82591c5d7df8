#!/usr/bin/env bash
# suite.sh express|packets|paced|roce|roce-packets: the verbs suite on that path, and the causes that it leaves.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

options=(--topology "$HERE/dual.ibnetdiscover")
[[ $1 != roce* ]] || options+=(--link-layer roce)
[[ $1 != *packets ]] || options+=(--pcap /dev/null)
[[ $1 != paced ]] || options+=(--pace)
# The suite's children end with all their memory in use.
export VALGRIND_OPTS='--errors-for-leak-kinds=definite --show-leak-kinds=definite'
run fauxband run "${options[@]}" -- "${CHECK[@]}" verbs_suite
expect_equal "$(grep -c PASSED err)" 6
grep -h PASSED err
