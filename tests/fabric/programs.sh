#!/usr/bin/env bash
# What stock programs see of faults, and what the summary says.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# pingpong STATUS FAULT [OPTION...]
pingpong() {
    expect_status "$1" fauxband run --grace 0.2 --fault "$2" -- ibv_rc_pingpong -ce "${@:3}" ::: ibv_rc_pingpong -ce "${@:3}" node0
}

pingpong 1 'link-down node1/P1 after 1000 packets' -n 100000
expect_match 'Failed status transport retry counter exceeded \(12\)'
expect_match 'retry exceeded \(12\): [0-9]+ packets lost at (node1/P1|leaf0/P2), down since [0-9.]+ s \(fault 1\)' err

pingpong 0 'link-down node1/P1 after 1000 packets for 20ms'
expect_equal "$(grep -Eo 'port error|client re-register|port active' err | xargs)" 'port error client re-register port active'

pingpong 1 'path-mtu 256 on node0'
expect_match 'remote invalid request \(9\)' err
pingpong 0 'path-mtu 256 on node0' -s 256 -n 10

pingpong 1 'memlock 64K on node1' -s 100000
expect_match "node1: Couldn't register MR"
expect_match 'a region of [0-9]+ bytes gets ENOMEM' err
pingpong 1 'memlock 16K on node1'
expect_match "node1: Couldn't create CQ"

pingpong 1 'fail modify_qp call 2 with EINVAL on node1'
expect_match 'node1: Failed to modify QP to RTR'
expect_match 'node1: modify_qp failed with EINVAL \(fault 1\)' err

pingpong 1 'remove-device node1 after 100 packets'
expect_match 'node1 adapter: device fatal error' err

pingpong 125 'fail reg_mr call 2 on node0' -n 1
expect_match 'never fired: there were only 1 such calls' err
pingpong 125 'drop 1% on node3/P1' -n 1
expect_match 'never fired: no such packet crossed' err

run fauxband run --fault 'degrade leaf0/P1 to 1xSDR' -- ibv_devinfo -v
expect_match 'active_width:\s+1X'
expect_match 'active_speed:\s+2.5 Gbps'

run fauxband run --fault 'swap-cables leaf0/P1 leaf0/P7' -- sh -c 'ibstat; ibnetdiscover'
expect_match 'State: Active'
expect_match '^\[7\].*node0'

run fauxband run -- sh -c 'fauxband fault "link-down node0/P1" && ibstat'
expect_match 'State: Down'

expect_refusal "fault 'drop 1% on node9/P1': there is no" fauxband run --fault 'drop 1% on node9/P1' -- true
expect_refusal 'RoCE has no LIDs' fauxband run --link-layer roce --fault 'lid-change node0' -- true
expect_refusal 'nothing that sm-down could act on' fauxband run --link-layer roce --fault sm-down -- true
