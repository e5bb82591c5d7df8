#!/usr/bin/env bash
# soak.sh MESSAGES [OPTION...]: checked messages arrive once and in order, through loss, damage and a remap.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

# With two cables out of each leaf, and one of them pulled, a route in one direction or the other must change.
run fauxband run --nic lanai9 --topology clos:4,radix=4 "${@:2}" \
    --fault 'drop 1% on node0/P1' --fault 'corrupt 1% on node2/P1' --fault "link-down leaf0/P3 after $(($1 / 2)) packets" -- \
    @node0 gm_allsize --slave ::: \
    @node2 sh -c "gm_allsize -r node0 --both-ways --verify --min-length 64 --max-length 64 --count $1 && gm_counters"
cat err
expect_match "^node2: $(($1 + 16)) messages verified"
expect_match 'resend_cnt +[1-9]'
expect_match 'badcrc__invalid_crc8_cnt +[1-9]'
expect_match 'lost at .*down since .*\(fault 3\)'
