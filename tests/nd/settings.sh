#!/bin/bash
# Each NDPROV_MX_ setting, by its effect.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

with() {
    run env "${@/#/NDPROV_MX_}" fauxband run --nic myri10g --timeout 30s -- nd_settings
}

with DBG_LEVEL=255 LOG_FILE=1
expect_match "^spins=200 threshold=131072 zero_copy=0 processors=$(nproc) "
expect_match 'idle_wakeups=1?[0-9] '
expect_no_match ndprov-mx
expect_equal "$(echo debug_*)" 'debug_*'
expect_no_match 'zero-copy|DBG_LEVEL' "$BUILD/lib/libndprov-mx.so"

with SPIN_COUNT=500 ZCOPY_THRESHOLD=100000 ENABLE_AFFINITY=yes SUBNET=127
expect_match '^spins=500 threshold=100000 zero_copy=1 processors=1 address=127\.'

with BLOCKING=1 SPIN_COUNT=500 ZCOPY_THRESHOLD=100001
expect_match '^spins=0 threshold=100001 zero_copy=0'

NDPROV_MX_SUBNET=192.168.0 expect_status 1 fauxband run --nic myri10g -- nd_pingpong -s
expect_match 'no Network Direct address'

with BLOCKING=maybe SPIN_COUNT=-5 ZCOPY_THRESHOLD=99999999999 SUBNET=127.300
expect_match '^spins=200 threshold=131072'
for setting in BLOCKING=maybe SPIN_COUNT=-5 ZCOPY_THRESHOLD=99999999999 SUBNET=127.300; do
    expect_match "^ndprov-mx: NDPROV_MX_$setting is not" err
done

run nd_install -i "$BUILD/lib/libndprov-mx.deb.so"
mask=1
for area in CONNECTOR CQ SEND RECV CADAPTER UNEXP_HANDLER CLISTEN CENDPOINT; do
    with DBG_LEVEL=$mask
    expect_equal "$(sed -n 's/^ndprov-mx \([A-Z_]*\): .*/\1/p' err | sort -u)" $area
    mask=$((2 * mask))
done

with DBG_LEVEL=6 LOG_FILE=1 LOG_STDOUT=1
expect_match '^ndprov-mx SEND' out
expect_match '^ndprov-mx CQ' out
expect_equal "$(echo debug_*)" 'debug_*'

with DBG_LEVEL=4 LOG_FILE=1
expect_no_match ndprov-mx
expect_match '^ndprov-mx SEND' debug_[0-9]*.txt

with DBG_LEVEL=256
expect_match 'NDPROV_MX_DBG_LEVEL=256 is not a number from 0 to 255' err
