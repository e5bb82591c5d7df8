# shellcheck shell=bash
# Starts instances that are joined by the carrier $CARRIER: shm, memif, or af_packet between two namespaces.
[[ $CARRIER != af_packet ]] || KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../lib.sh"
NAME=t$$ PARTS=2
[[ $CARRIER == shm || -e $BUILD/lib/libfauxband-dpdk.so ]] || skip "DPDK is not installed"

has_own_network() {
    [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/$$/ns/net)" ]]
}

# A namespace lasts as long as the process that holds it.
if [[ $CARRIER == af_packet ]]; then
    need ip unshare nsenter
    unshare --net true 2>/dev/null || skip "making a network namespace takes privilege"
    for part in 0 1; do
        unshare --net sleep 300 &
        HOLDERS[part]=$!
        at_exit "kill $!"
        eventually has_own_network $!
    done
    nsenter --net -t "${HOLDERS[0]}" ip link add wire mtu 1000 type veth peer wire mtu 1400 netns "${HOLDERS[1]}"
    for holder in "${HOLDERS[@]}"; do
        nsenter --net -t "$holder" sh -c 'ip link set lo up && ip link set wire up'
    done
fi

# within PART COMMAND...: runs it on that part's machine.
within() {
    if [[ $CARRIER == af_packet ]]; then nsenter --net -t "${HOLDERS[$1]}" "${@:2}"; else "${@:2}"; fi
}

# Puts lossy_link.py between the namespaces. What it drops is listed in ./drops.
make_link_lossy() {
    need python3
    within 0 sh -ec "ip link del wire; ip link add wire type veth peer near
        ip link add far type veth peer wire netns ${HOLDERS[1]}
        ip link set near up; ip link set far up; ip link set wire up"
    within 1 ip link set wire up
    nsenter --net -t "${HOLDERS[0]}" timeout 170 python3 "$HERE/lossy_link.py" near far >drops &
    at_exit "kill $!"
}

# instance PART SUBCOMMAND ARGUMENT...
instance() {
    local roles=(server client) trunk=shm:$NAME
    [[ $CARRIER != memif ]] || trunk=dpdk:net_memif0,role=${roles[$1]},socket=$SCRATCH/memif
    [[ $CARRIER != af_packet ]] || trunk=dpdk:net_af_packet0,iface=wire
    within "$1" fauxband "$2" --trunk "$1/$PARTS:$trunk" --timeout 120 "${@:3}"
}

# everywhere STATUS ARGUMENT...: one run in all parts. Their output goes into ./out and ./err.
everywhere() {
    local part jobs=() statuses=() wanted=$1
    rm -f out[0-9] err[0-9]
    for ((part = 0; part < PARTS; part++)); do
        instance "$part" run "${@:2}" >"out$part" 2>"err$part" &
        jobs+=($!)
    done
    for part in "${!jobs[@]}"; do
        statuses[part]=0
        wait "${jobs[part]}" || statuses[part]=$?
    done
    cat out[0-9] >out
    cat err[0-9] >err
    for part in "${!jobs[@]}"; do
        ((statuses[part] == wanted)) || fail "status ${statuses[part]} in part $part: ${*:2}"$'\n'"$(tail -n 40 out err)"
    done
}

# A slow cable in part 1 makes a sender in part 0 wait for credits, and nothing is lost.
expect_back_pressure() {
    everywhere 0 --pace --part node0 --part leaf0 --fault 'degrade node3/P1 to 1xSDR' -- \
        @node3 checked_rdma 1 ::: @node0 sh -c 'checked_rdma 1 node3 && perfquery'
    expect_match 'PortXmitWait:\.*[1-9]'
    expect_no_match 'no room|never fired'
}

# stay OPTION...: brings both parts up.
stay() {
    at_exit "fauxband down --name $NAME-0 2>/dev/null; fauxband down --name $NAME-1 2>/dev/null"
    instance 0 up --quiet --name "$NAME-0" "$@" &
    instance 1 up --quiet --name "$NAME-1" "$@"
    wait $!
}

# on PART HOST COMMAND...
on() {
    within "$1" timeout 100 fauxband on --name "$NAME-$1" "${@:2}"
}

# reports PART REGEX: whether the part's status matches.
reports() {
    fauxband status --name "$NAME-$1" >./status
    grep -Eq "$2" status
}

front_of() {
    fauxband status --name "$NAME-$1" | sed -n 's/^fabric .*process \([0-9]*\),.*/\1/p'
}

# pair PROGRAM ARGUMENT...: the server on node15, the client on node0.
pair() {
    on 1 node15 "$@" >server 2>&1 &
    eventually on 0 node0 "$@" node15 >out 2>err
    wait $! || fail "the server failed: $(cat server)"
}
