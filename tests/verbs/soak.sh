#!/usr/bin/env bash
# soak.sh SECONDS KILLS: soak.c under random faults. The server's memory and descriptors must stay flat.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

cat >guest <<'GUEST'
faults=('drop 2% on' 'corrupt 1% on' 'duplicate 2% on' 'delay 200us on' link-down)
ports=(leaf0/P1 leaf0/P3)
soak "$@" &
while sleep 0.3 && kill -0 $! 2>/dev/null; do
    ((RANDOM % 3)) || fauxband fault "${faults[RANDOM % 5]} ${ports[RANDOM % 2]} for $((10 + RANDOM % 200))ms" >/dev/null
    descriptors=("/proc/$PPID/fd/"*)
    echo "${#descriptors[@]} $(awk '/^VmRSS/ { print $2 }' "/proc/$PPID/status")" >>samples
done
wait $!
GUEST
# A short fault may meet no packet, which alone gives status 125.
fauxband run --topology "$HERE/dual.ibnetdiscover" -- bash guest "$@" >out 2>err || expect_match 'never fired' err
expect_match 'PASSED.* 1 test' err
grep kills out

# The most of the second half, against the most of the first.
peak() {
    cut -d ' ' -f "$1" | sort -n | tail -n 1
}
half=$((($(wc -l <samples) + 1) / 2))
descriptors=("$(head -n $half samples | peak 1)" "$(tail -n $half samples | peak 1)")
kilobytes=("$(head -n $half samples | peak 2)" "$(tail -n $half samples | peak 2)")
echo "descriptors: ${descriptors[*]}; resident kB: ${kilobytes[*]}"
((descriptors[1] <= descriptors[0] + 20)) || fail "the server's descriptors grow"
((kilobytes[1] <= kilobytes[0] + 8192)) || fail "the server's memory grows"
