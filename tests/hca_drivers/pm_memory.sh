#!/usr/bin/env bash
# What srqmode saves when 64 nodes each talk to all others.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

for mode in 0 1; do
    # shellcheck disable=SC2016
    run fauxband run --topology star:64 -- sh -c '
        mkpmibconf | sed "s/^srqmode.*/srqmode $0/" >pm.conf
        for n in $(seq 0 63); do fauxband on "node$n" pmtest -config pm.conf -all -iter 1 -select -verify -timeout 150 & done
        wait' $mode
    expect_equal "$(grep -c 'with each of 63 nodes' out)" 64
    kib[mode]=$(awk '{ total += $(NF - 1) } END { print total / NR }' out)
done
echo "receive memory of a node: ${kib[0]} KiB with srqmode 0, ${kib[1]} KiB with srqmode 1"
((kib[0] >= 8 * kib[1])) || fail "srqmode 1 does not save 8 times"
