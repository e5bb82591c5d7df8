#!/bin/bash
# fauxband topo: its formats, the files that go with a topology, and its limits.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need jq xmllint dot

run fauxband topo fat-tree:648 --rate 4xHDR
expect_match '1296 at 4xHDR'

# Hosts and switches together fill the unicast LID range.
run fauxband topo fat-tree:45272,radix=64
expect_match '^switches +3879 '
expect_refusal '49151 unicast LIDs' fauxband topo fat-tree:45273,radix=64
expect_refusal '49151 unicast LIDs' fauxband topo torus:40000x40000x40000
expect_refusal 'radix=64' fauxband topo fat-tree:11665
expect_refusal 'expected star:HOSTS' fauxband topo star:0
expect_refusal 'no such file, and not pair' fauxband topo fattree:4
expect_refusal "unknown format 'png'" fauxband topo pair --to png
expect_refusal 'cannot write' sh -c 'fauxband topo pair >/dev/full'

fauxband topo torus:3x3 --to ibnetdiscover | run fauxband topo /dev/stdin --json
expect_equal "$(jq -c '[.switches, .adapters, .links]' out)" '[9,9,27]'

# A description stays text in every format.
dump=$HERE/samples/grouped.ibnetdiscover
awkward='a=b; #1 "<&>" \ 12xSDR'
run fauxband topo "$dump" --json
expect_equal "$(jq -r '.nodes[] | select(.kind == "router").description' out)" "$awkward"
run fauxband topo "$dump" --to svg
expect_equal "$(xmllint --xpath 'string(//*[local-name()="title"][starts-with(., "R-c000000000000001:")])' out)" \
    "R-c000000000000001: $awkward"
run fauxband topo "$dump" --to dot
expect_equal "$(dot -Tplain out | grep -c '^edge')" 9

# 36 pods of hosts, of leaves and of spines, and 18 groups of cores.
run fauxband topo fat-tree:11664 --to svg
expect_equal "$(xmllint --xpath 'count(//*[@transform])' out)" 126

cat >names <<'EOF'
# Repeated and padded names, and a placeholder.
0xa000000000000001 "  spine  "
0xa000000000000002 "spine"
0xb000000000000030 "storage1 HCA-1"
0x<guid> "to be filled in"
0xc000000000000001 "rack 7 router"
EOF
run fauxband topo "$dump" --node-name-map names --json
for name in spine-a000000000000001 spine-a000000000000002 storage1 rack_7_router; do
    expect_match "\"name\": \"$name\""
done
echo '0x1 "open' >>names
expect_refusal 'names:7: the name has no closing quote' fauxband topo "$dump" --node-name-map names

mkdir types
cat >types/box.ibnl <<'EOF'
SYSTEM CARD
NODE SW 4 MT47396 U1
   1 -5G-> P1
   4 -> UP
SYSTEM CARD:wide
NODE SW 4 MT47396 U1
   2 -12x-> P1
   4 -> UP
TOPSYSTEM Box,Crate
SUBSYSTEM CARD left
   P1 -> L/P1
   UP -> right UP
SUBSYSTEM CARD right
   P1 -> R/P1
EOF
printf 'Crate b CFG: right=wide\n L/P1 -> HCA x P1\n R/P1 -> HCA y P1\n' | tee plan.topo >types/plan.topo
expect_refusal "plan.topo:1: unknown system type 'Crate'" fauxband topo plan.topo
run fauxband topo types/plan.topo
IBDM_IBNL_PATH=types run fauxband topo plan.topo --json
expect_equal "$(jq -r '[.cables[] | .from, .to, .rate] | join(" ")' out)" \
    'b/L/P1 x/P1 4xDDR b/left/U1/P4 b/right/U1/P4 4xEDR b/R/P1 y/P1 12xEDR'
sed -i '2a SUBSYSTEM CARD inner' types/box.ibnl
expect_refusal 'plan.topo:1: in types/box.ibnl:3: boards are nested' fauxband topo types/plan.topo

# scontrol repeats each host under every switch above its own.
cat >scontrol <<'EOF'
$ scontrol show topology
SwitchName=s0 Level=0 LinkSpeed=1 Nodes=n[1-2]
SwitchName=s1 Level=0 LinkSpeed=1 Nodes=n3
SwitchName=top Level=1 LinkSpeed=1 Nodes=n[1-3] Switches=s[0-1]
EOF
run fauxband topo scontrol --json
expect_equal "$(jq -c '[.switches, .adapters, .links]' out)" '[3,3,5]'
