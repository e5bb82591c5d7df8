#!/bin/bash
# The hardware back end, between two namespaces with no fabric. The link between them loses 1% of its frames.
CARRIER=af_packet
# shellcheck source=tests/trunk/lib.sh
. "$(dirname "$0")/lib.sh"
names=(alpha beta)
printf '192.0.2.1 alpha\n192.0.2.2 beta\n' >hosts

make_link_lossy
for part in 0 1; do
    within "$part" ip address add "192.0.2.$((part + 1))/24" dev wire
done

# machine PART COMMAND...: it replaces the shell that calls it.
machine() {
    # shellcheck disable=SC2016
    exec nsenter --net -t "${HOLDERS[$1]}" unshare --uts --mount sh -ec \
        'hostname $0; mount --bind hosts /etc/hosts; exec timeout 60 "$@"' "${names[$1]}" "${@:2}"
}

# serve COMMAND..., then client COMMAND...: the client tries until the server is there.
serve() {
    machine 0 "$@" >server 2>&1 &
    SERVER=$!
}
attempt() { (machine 1 "$@") >out 2>err; }
client() {
    eventually attempt "$@"
    kill "$SERVER" 2>/dev/null || true
    wait "$SERVER" || true
}
at_exit "kill \$SERVER 2>/dev/null; tail server out err"

expect_status 1 mx_pingpong-hw
expect_match 'set FAUXBAND_DPDK_PORT'
export FAUXBAND_DPDK_PORT=net_af_packet0,iface=wire

serve ether_echo
client ether_echo ask

serve mx_pingpong-hw
client mx_pingpong-hw -d alpha:0 -E 300000 -M 8 -N 5 -V
expect_match '^ *262144 '

serve gm_allsize-hw --slave --size=17
client gm_allsize-hw --remote-host=alpha --verify --geometric --min-length=0 --size=17 --count=2
expect_match '^[1-9][0-9]* messages verified'

serve nd_pingpong-hw -s
client nd_pingpong-hw -c 192.0.2.1 -N 2 -E 262144
expect_match '262144'

[[ -s drops ]] || fail "the link lost nothing"
