#!/bin/bash
# nd_install, and the catalogue as NdStartup reads it.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

export ND_CATALOGUE=$PWD/config/providers LD_LIBRARY_PATH=$BUILD/lib
cp "$BUILD/lib/libndprov-mx.deb.so" 'my provider.so'

run nd_install -l
expect_match '^/.*/libndprov-mx.so: versions 1 and 2, built in$'
run nd_install -i 'my provider.so'
run nd_install -i './my provider.so'
expect_equal "$(cat "$ND_CATALOGUE")" "$PWD/my provider.so"

expect_status 1 nd_install -i "$BUILD/lib/libndwin32.so"
expect_match 'not a Network Direct provider'
expect_status 1 nd_install -r missing.so
expect_match 'is not in'
expect_status 2 nd_install

printf '\xef\xbb\xbf# Ours\r\r\n /gone.so \r\n%s' "$PWD/my provider.so" >"$ND_CATALOGUE"
run nd_install -l
expect_match '^/gone.so: unusable'
expect_match 'my provider.so: versions 1 and 2$'
NDPROV_MX_DBG_LEVEL=16 run fauxband run --nic myri10g -- nd_pingpong -s ::: nd_pingpong -c node0 -E 1 -N 1
expect_match 'providers:3: /gone.so'
expect_match 'ndprov-mx CADAPTER: adapter .* opened'
run nd_install -r /gone.so
expect_equal "$(cat "$ND_CATALOGUE")" $'# Ours\n\n'"$PWD/my provider.so"

echo relative.so >>"$ND_CATALOGUE"
cp "$ND_CATALOGUE" before
expect_status 1 nd_install -r 'my provider.so'
expect_match 'providers:4: expected the absolute path'
cmp before "$ND_CATALOGUE"
