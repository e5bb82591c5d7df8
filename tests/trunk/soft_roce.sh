#!/bin/bash
# Our transport against Linux's Soft-RoCE, in a QEMU guest on a tap device in a network namespace of our own.
if [[ ${1:-} != inside ]]; then
    unshare --net true 2>/dev/null || { echo "SKIP: making a network namespace takes privilege" >&2 && exit 77; }
    exec unshare --net bash "$0" inside
fi
KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need ip rping ib_write_bw ib_read_bw ibv_rc_pingpong
[[ -e $BUILD/lib/libfauxband-dpdk.so ]] || skip "DPDK is not installed"
ip tuntap add wire mode tap || skip "there are no tap devices"
ip link set lo up
ip address add 192.0.2.2/24 dev wire
ip link set wire up

pingpong='ibv_rc_pingpong -g 1 -c -e -n 50 -s 5000'
write='ib_write_bw -F -x 1 -u 20 -p 18516 -n 20 -s 16384'
read='ib_read_bw -F -x 1 -u 20 -p 18517 -n 20 -s 16384 -o 16'
checked='checked_rdma 1'
rping='rping -v -V -C 5 -S 5000'

TAP=wire timeout 170 bash "$SOURCE/tests/soft_roce_guest.sh" bash -ec "
    echo booted; $pingpong; $write; $read; $checked; $rping -s
    until $rping -c -a 192.0.2.128; do sleep 0.2; done" >guest 2>&1 &
guest=$!
at_exit "kill $guest 2>/dev/null; tail -n 60 guest; fauxband down --name rxe$$"
run fauxband up --name "rxe$$" --timeout 170 --link-layer roce --mtu 1024 \
    --gateway node3:192.0.2.128/24:net_af_packet0,iface=wire

# persist COMMAND...: repeats it until it succeeds. If the guest ends first, so does the test, with a skip if it did.
persist() {
    until "$@"; do
        kill -0 $guest 2>/dev/null || { wait $guest && fail "the guest ended before: $*"; } || exit
        sleep 0.1
    done
}

on_node0() { timeout 60 fauxband on --name "rxe$$" node0 sh -c "$1" >out 2>err; }

persist grep -q booted guest
for client in "$pingpong" "$write" "$read" "$checked" "$rping -c -a"; do
    persist on_node0 "$client 192.0.2.1"
    expect_no_match invalid
    tail -n 2 out
done
expect_match 'rdma-ping-4:'
on_node0 "$rping -s" || fail "the guest's rping was not served: $(cat out err)"
expect_match 'rdma-ping-4:'
wait $guest
expect_no_match invalid guest
