#!/usr/bin/env bash
# Each error completion is reported with its cause, in the topology's names.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

expect_cause() {
    run fauxband run --topology "$HERE/dual.ibnetdiscover" -- verbs_suite "$1"
    expect_match "node0[^ ]* QP 0x[0-9a-f]+: $2" err
}

expect_cause 'a_datagram_above*' 'local length error \(1\): length 4097 is more than a datagram holds'
expect_cause 'a_read_on_uc*' 'local QP operation error \(2\): opcode 0x4 does not exist on this transport'
expect_cause 'a_wrong_lkey*' 'local protection error \(4\): lkey 0x[0-9a-f]+ is not a valid key'
expect_cause 'binding_a_bound*' 'memory window error \(6\): window 0x[0-9a-f]+ is still bound'
expect_cause 'a_refused_write_with*' 'local access error \(8\): rkey 0x[0-9a-f]+ is not a valid key'
expect_cause 'a_send_too_long*' 'remote invalid request \(9\): on node0/mlx5_1, receive length 99 is too short'
expect_cause 'a_write_one_byte*' 'remote access error \(10\): on node0/mlx5_1, rkey 0x[0-9a-f]+ does not cover the range'
expect_cause 'a_receive_with_a_wrong*' "remote operation error \(11\): on node0/mlx5_1, the receive's lkey"
expect_cause 'an_empty_p_key*' 'retry exceeded \(12\): 8 packets lost at node0/mlx5_1/P1, where P_Key 0xffff does not match'
expect_cause 'a_killed_peer*' 'retry exceeded \(12\): [0-9]+ packets lost at node0/P1, where QP 0x[0-9a-f]+ does not exist'
expect_cause 'no_receive_exceeds*' 'RNR retry exceeded \(13\): on node0/mlx5_1, QP 0x[0-9a-f]+ has no receive request posted'

# Nothing is lost here: the answers only come too late.
expect_status 1 fauxband run --fault 'delay 5s on node0/P1' -- ibv_rc_pingpong -e ::: ibv_rc_pingpong -e node0
expect_match 'node1 QP 0x[0-9a-f]+: retry exceeded \(12\): .* 8 timeouts of 67.1 ms: packets waited 5000 ms at [a-z0-9]+/P1, delaying.*fault 1' err
