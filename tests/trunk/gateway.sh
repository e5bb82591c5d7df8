#!/bin/bash
# Two separate fabrics, whose gateways face each other over memif.
CARRIER=memif
# shellcheck source=tests/trunk/lib.sh
. "$(dirname "$0")/lib.sh"
need rping
roce=(--link-layer roce --mtu 1024 --timeout 100)
port=net_memif0,socket=$SCRATCH/memif

at_exit "fauxband down --name $NAME-0 2>/dev/null; fauxband down --name $NAME-1 2>/dev/null"
run fauxband up --name "$NAME-0" "${roce[@]}" --gateway "node3:192.0.2.10/24:$port,role=server"
run fauxband up --name "$NAME-1" "${roce[@]}" --gateway "node0:192.0.2.20/24:$port,role=client" \
    --fault 'drop write_middle packet 3 on node0/P1'
expect_equal "$(on 0 node1 cat /sys/class/infiniband/mlx5_0/ports/1/gids/1)" 0000:0000:0000:0000:0000:ffff:c000:020b

# pings SERVER_PART SERVER CLIENT_PART CLIENT ADDRESS
pings() {
    on "$1" "$2" rping -s -V -C 5 -S 20000 &
    eventually on "$3" "$4" rping -c -v -V -C 5 -S 20000 -a "$5" >out 2>err
    wait $!
    expect_match 'rdma-ping-4:'
}
pings 0 node1 1 node2 192.0.2.11
pings 1 node0 0 node3 192.0.2.20
pings 0 node1 0 node2 node1
reports 1 'has fired' || fail "the fault on the way to the gateway did not fire"

expect_refusal 'needs --link-layer roce' fauxband run --gateway "node0:192.0.2.1/24:$port" -- true
expect_refusal 'no room for 4 hosts' fauxband run "${roce[@]}" --gateway "node0:192.0.2.252/24:$port" -- true
expect_refusal 'no IPv4 address' fauxband run "${roce[@]}" --gateway "node0:127.0.0.1/24:$port" -- true
expect_refusal 'with --seed' fauxband run "${roce[@]}" --seed 1 --gateway "node0:192.0.2.1/24:$port" -- true
expect_refusal 'give --mtu 1024' fauxband run --link-layer roce --gateway "node0:192.0.2.1/24:${port}2,role=server" -- true
