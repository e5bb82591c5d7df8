#!/bin/bash
# iproute2's rdma command, on a host with two adapters.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need rdma jq
topology=(--topology "$SOURCE/tests/verbs/dual.ibnetdiscover")

run fauxband run "${topology[@]}" -- rdma -j dev
netlink=$(jq -r '.[] | .ifname, .node_guid, .fw' out)
# shellcheck disable=SC2016
run fauxband run "${topology[@]}" -- sh -c 'cd /sys/class/infiniband; for d in *; do echo $d; cat $d/node_guid $d/fw_ver; done'
expect_equal "$netlink" "$(<out)"

run fauxband run --fault 'link-down node0/P1' -- rdma link show mlx5_0/1 ::: rdma link
expect_match '^node0: link mlx5_0/1 .* state DOWN physical_state POLLING'
expect_match '^node1: link mlx5_0/1 subnet_prefix fe80:0000:0000:0000 lid [1-9].* state ACTIVE physical_state LINK_UP'

run fauxband run --link-layer roce -- sh -c 'rdma link; rdma system'
expect_match '^link mlx5_0/1 state ACTIVE physical_state LINK_UP netdev ib0'
expect_match 'copy-on-fork on'

expect_status 1 fauxband run -- rdma dev set mlx5_0 name other
expect_match 'Operation not permitted'
