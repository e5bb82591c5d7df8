#!/usr/bin/env bash
# The express path leaves the same port counters as the packet path.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

counters_after_traffic() {
    # shellcheck disable=SC2016 # The guest's shell expands these.
    run fauxband run --topology "$HERE/dual.ibnetdiscover" "$@" -- sh -ec '
        for tests in "rc_*" "uc_*" "atomics_return*" "a_datagram_names*" "a_global*" "scatter*"; do
            verbs_suite "$tests" >&2
        done
        grep . /sys/class/infiniband/*/ports/*/counters/port_*_data /sys/class/infiniband/*/ports/*/counters/port_*_packets'
    cat out
}

for layer in infiniband roce; do
    counters_after_traffic --link-layer $layer >express
    counters_after_traffic --link-layer $layer --pcap /dev/null >packets
    expect_match 'mlx5_0/ports/1/counters/port_xmit_data:[1-9][0-9]{6}' express
    diff express packets
done
