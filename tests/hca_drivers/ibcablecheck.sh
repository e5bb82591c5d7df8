#!/usr/bin/env bash
# Each kind of mistake is found, once.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

need jq
cp "$SOURCE/scenarios/drivers/switch288.topo" plan.topo

# check KINDS FABRIC PLAN [RUN_OPTION...]: the mistakes are of exactly these kinds. Their text is left in ./out.
arguments=()
check() {
    # shellcheck disable=SC2016
    expect_status $((${#1} > 0)) fauxband run --topology "$2" "${@:4}" -- \
        sh -c 'ibcablecheck-hw --json "$@" >report.json; ibcablecheck "$@"' - "$3" "${arguments[@]}"
    expect_equal "$(jq -r '[.mistakes[].kind] | join(" ")' report.json)" "$1"
}

check '' plan.topo plan.topo --sm none
expect_match '^576 cables checked: all as planned$'
check swapped-cables plan.topo plan.topo --fault 'swap-cables mySwitch/Leaf1/P1 mySwitch/Leaf9/P3'
expect_equal "$(jq -r '.mistakes[0] | .from + " " + .swapped_with[0].from' report.json)" 'mySwitch/Leaf1/P1 mySwitch/Leaf9/P3'
check missing-cable plan.topo plan.topo --fault 'link-down mySwitch/Leaf2/P1'
expect_match '^Error with cable from mySwitch/Leaf2/P1 to anyNameYouWant/P2$'
expect_match 'mySwitch/Leaf2/P1 has no link'
check 'wrong-width wrong-speed' plan.topo plan.topo \
    --fault 'degrade mySwitch/Leaf2/P1 to 1xEDR' --fault 'degrade mySwitch/Leaf3/P1 to 4xFDR10'
expect_match 'it runs at 4xFDR10, not 4xEDR'
check missing-board plan.topo plan.topo --fault 'switch-down mySwitch/Leaf5'
expect_match '^Missing board mySwitch/Leaf5$'
expect_match '12 nodes behind it cannot be seen'
check missing-board plan.topo plan.topo --fault 'switch-down mySwitch/Spine2'

sed 's/anyNameYouWant P2/anyNameYouWant P1/' plan.topo >fabric.topo
check wrong-cable fabric.topo plan.topo
expect_match 'mySwitch/Leaf2/P1 is connected to anyNameYouWant/P1'
sed 's/anyNameYouWant/intruder/' plan.topo >fabric.topo
check wrong-cable fabric.topo plan.topo
expect_match 'connected to intruder/P2, which is not in the plan'
grep -v anyNameYouWant plan.topo >short.topo
check extra-node plan.topo short.topo
sed 's/anyNameYouWant P2/Rack1-Node5 P2/' plan.topo >fabric.topo
check extra-cable fabric.topo short.topo
sed 's|Leaf2/P1 ->|Leaf2/P1 -4x-50G->|' plan.topo >faster.topo
check wrong-speed plan.topo faster.topo

# Three cables in a ring, two hosts cabled to each other, our own cable, and a second rail that this port cannot see.
check swapped-cables star:8 star:8 --fault 'swap-cables leaf0/P2 leaf0/P3' --fault 'swap-cables leaf0/P3 leaf0/P4'
check swapped-cables star:8 star:8 --fault 'swap-cables leaf0/P2 node5/P1'
check missing-cable star:8 star:8 --fault 'link-down node0/P1'
expect_match '8 nodes behind it'
check '' pair:adapters=2 pair:adapters=2
expect_match '1 more in the plan cannot be reached'

# A plan whose names the fabric does not know: any two cables swapped are still one mistake.
shape=fat-tree:32,radix=6
fauxband topo $shape --to ibdm | sed -E 's/\b(node|leaf|spine|core)([0-9])/my\1\2/g' >renamed.topo
expect_status 2 fauxband run --topology $shape -- ibcablecheck renamed.topo
expect_match 'say with --system which one node0 is'
arguments=(--system mynode0)
check '' $shape renamed.topo
for ports in 'leaf0/P4 leaf0/P5' 'leaf0/P1 leaf7/P2' 'leaf0/P4 spine4/P5' 'spine0/P4 spine0/P6' 'core0/P1 core0/P2' 'leaf0/P6 leaf9/P4'; do
    check swapped-cables $shape renamed.topo --fault "swap-cables $ports"
done

printf 'IBSW288 mySwitch\n   Leaf99/P1 -> HCA a P1\n' >bad.topo
expect_status 2 ibcablecheck bad.topo
expect_match '^ibcablecheck: bad.topo:2: .*no port Leaf99/P1'
expect_status 2 fauxband run --link-layer roce -- ibcablecheck star:4
expect_match 'is RoCE'

need_seeds
run fauxband run --seed 1 -- ibcablecheck star:4 --watch 1s
expect_status 1 fauxband run --seed 1 --fault 'link-down node2/P1 at 5s for 1s' -- ibcablecheck star:4 --watch 10s
expect_match 'LinkDownedCounter at leaf0/P3 rose from 0 to 1'
expect_match ': 1 mistake$'
expect_status 1 fauxband run --seed 1 --fault 'corrupt 5% on leaf0/P2' -- ibv_rc_pingpong -e -n 100000 ::: \
    ibv_rc_pingpong -e -n 100000 node0 ::: ibcablecheck star:4 --watch 2s
expect_match 'Error with cable from leaf0/P2 to node1/P1'
expect_match 'SymbolErrorCounter at .* rose'
