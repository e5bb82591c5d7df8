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

# Two servers wait on node0, and node1 sees nothing of them.
# shellcheck disable=SC2016
run fauxband run -- rping -s ::: @node0 ibv_srq_pingpong -q 100 ::: @node0 sh -ec '
    fauxband on node1 rdma res
    rdma res
    for kind in pd cq qp cm_id mr ctx srq; do rdma res show $kind | sed "s/^/$kind /"; done
    rdma res show qp link mlx5_0/1 lqpn 20 | sed "s/^/one /"'
expect_no_match 'error' err
expect_match ': pd 0 cq 0 qp 0 cm_id 0 mr 0 ctx 0 srq 0'
expect_match ': pd 1 cq 1 qp 100 cm_id 1 mr 1 ctx [12] srq 1'
expect_equal "$(grep -c ': qp link mlx5_0/1 lqpn .* type RC state INIT .* comm ibv_srq' out)" 100
expect_equal "$(grep -c ': one link mlx5_0/1 lqpn ' out)" 1
expect_match ': cq dev mlx5_0 cqn 1 cqe 600 users 200 '
expect_match ': cm_id .* state LISTEN ps TCP .* comm rping src-addr 0.0.0.0:7174'
expect_match ': mr .* mrlen 4096 pdn 1 '
expect_match ': srq .* type BASIC pdn 1 '
