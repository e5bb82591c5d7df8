#!/bin/bash
# Discovery returns what the topology says: nodes, cables, widths and speeds.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need ibnetdiscover

# One line for each node, and one for each end of a cable.
facts() {
    awk -F '"' '/^(Switch|Ca|Rt)\t/ { node = $2; split($1, head, /[ \t]+/); print head[1], head[2], node, $4 }
        /^\[/ { split($3, far, /[][]/); rate = $NF; sub(/.* /, "", rate); print node, substr($1, 2) + 0, $2, far[2], rate }' "$1" | sort
}

expect_discovered() {
    fauxband topo "$@" --to ibnetdiscover >planned
    run fauxband run --topology "$@" -- ibnetdiscover
    expect_match ' [0-9]+x[A-Z]DR' out
    diff <(facts planned) <(facts out)
}

for rate in 1xSDR 8xDDR 12xQDR 4xFDR10 4xFDR 2xHDR 4xNDR; do
    expect_discovered fat-tree:8,radix=4 --rate $rate
done

sites=$SOURCE/../shared/data/topologies
[[ -d $sites ]] || skip "generated fabrics pass, but there is no $sites"
for site in "$sites"/*; do
    expect_discovered "$site"
done
