#!/usr/bin/env bash
# The mapper finds every host, gives routes that arrive and cannot deadlock, and follows faults.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# routes_of_all TOPOLOGY [OPTION...]: every host maps at the same time.
routes_of_all() {
    rm -f ./*.info
    # shellcheck disable=SC2016
    run fauxband run --nic lanai9 --topology "$@" -- \
        sh -c 'for host in $(gm_board_info | awk "/^ +[0-9]+ 00:/ { print \$3 }"); do
            fauxband on "$host" gm_board_info >"$host.info" &
        done; wait'
    cat ./*.info | check_routes "$1"
}

expect_equal "$(routes_of_all pair)" "2 routes, 0 channels"
expect_equal "$(routes_of_all clos:16,radix=4)" "240 routes, 48 channels"
expect_equal "$(routes_of_all torus:4x3 --pace | cut -d, -f1)" "132 routes"
expect_equal "$(routes_of_all dragonfly:3,switches=2,hosts=1 --fault 'corrupt 1% on leaf0/P2' | cut -d, -f1)" "30 routes"
expect_equal "$(routes_of_all "$SOURCE/tests/topology/samples/pm-myrinet.conf")" "20 routes, 6 channels"

run fauxband run --nic lanai9 --topology clos:200 -- @node77 gm_board_info
expect_equal "$(check_routes clos:200 <out | cut -d, -f1)" "199 routes"
run fauxband run --nic myri10g-eth --topology clos:200 -- gm_board_info
expect_match '^200 hosts'

# An answer that comes late makes the mapper more patient.
run fauxband run --nic lanai9 --fault 'delay 20ms on node1/P1' -- \
    sh -c 'until gm_board_info | grep -q node1; do :; done'

run fauxband run --nic lanai9 -- sh -c '
    gm_board_info >before
    fauxband fault "swap-cables leaf0/P2 leaf0/P4"
    fauxband fault "link-down node2/P1"
    gm_board_info >after
    fauxband on node2 gm_board_info >alone'
expect_match 'node1 81$' before
expect_match 'node1 83$' after
expect_match '^3 hosts' after
expect_match '^Map version is 2' after
expect_match 'Network is NOT fully configured' alone
expect_match 'No routes found' alone

run fauxband run --nic lanai4:sram=256K --topology clos:256 -- gm_board_info
expect_match "the map is incomplete: this card's SRAM has room for [0-9]+ hosts"
