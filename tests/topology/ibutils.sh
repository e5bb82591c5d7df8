#!/bin/bash
# ibutils and we read each other's IBDM files alike.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need ibdmtr jq

samples=(/usr/lib/*/ibdm*/ibnl/*.topo)
[[ -e ${samples[0]} ]] || skip "the samples of ibutils are not installed"
for sample in "${samples[@]}"; do
    run fauxband topo "$sample" --json
    nodes=$(jq '.switches + .adapters' out)
    run ibdmtr -t "$sample" -s "$(jq -r '.host_names[0]' out)/U1" -p 1 -d 0,1
    expect_match "Defined [0-9]+/$nodes systems/nodes"
done

fauxband topo fat-tree:16,radix=4 --rate 4xQDR --to ibdm >tree.topo
run ibdmtr -t tree.topo -s node0/U1 -p 1 -d 0,1,3,3,4,2,2
expect_match 'node15'
expect_no_match '^-[EW]-'
