#!/bin/bash
# Dumps of real clusters load whole, and again after conversion.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need jq
sites=$SOURCE/../shared/data/topologies
[[ -d $sites ]] || skip "$sites is not there"

while read -r name counts; do
    fauxband topo "$sites/$name" --to ibnetdiscover >dump
    fauxband topo "$sites/$name" --to ibdm >plan
    for file in "$sites/$name" dump plan; do
        run fauxband topo "$file" --json
        expect_equal "$(jq -c '[.switches, .adapters, .links]' out)" "$counts"
    done
done <<'EOF'
ndr-582.ibnetdiscover [40,582,1114]
mixed-speeds.ibnetdiscover [2,6,10]
sdr-lmc1.ibnetdiscover [2,4,7]
qdr-96.ports [7,96,155]
EOF
