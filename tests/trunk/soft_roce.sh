#!/bin/bash
# Our transport against Linux's Soft-RoCE, in a QEMU guest on a tap device in a network namespace of our own.
# It runs only if KERNEL_ROOT names a folder with boot/ and lib/modules/ of a Debian kernel.
if [[ ${1:-} != inside ]]; then
    [[ -d ${KERNEL_ROOT:-} ]] || { echo "SKIP: KERNEL_ROOT is not set" >&2 && exit 77; }
    unshare --net true 2>/dev/null || { echo "SKIP: making a network namespace takes privilege" >&2 && exit 77; }
    exec unshare --net bash "$0" inside
fi
KEEP_ROOT=1
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need qemu-system-x86_64 busybox cpio modprobe ip rping ib_write_bw ibv_rc_pingpong
[[ -e $BUILD/lib/libfauxband-dpdk.so ]] || skip "DPDK is not installed"
kernels=("$KERNEL_ROOT"/boot/vmlinuz-*)

# The guest runs this machine's programs, from a read-only view of its files.
mkdir -p image/{bin,dev,machine,modules}
cp "$(command -v busybox)" image/bin
modprobe -d "$KERNEL_ROOT" -S "${kernels[0]##*/vmlinuz-}" --show-depends -a \
    virtio_pci virtio_net 9pnet_virtio 9p crc32_generic rdma_rxe rdma_ucm |
    awk '$1 == "insmod" && !seen[$2]++ { print $2 }' >modules
xargs cp -t image/modules <modules
sed 's,.*/,/modules/,' modules >image/order
cat >image/init <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in $(cat /order); do insmod $module; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 machine /machine
mount -t proc none /machine/proc
mount -t sysfs none /machine/sys
mount -t devtmpfs none /machine/dev
ulimit -l unlimited
PATH=/usr/sbin:/usr/bin:/sbin:/bin /bin/chroot /machine /bin/sh -c '
    ip address add 192.0.2.1/24 dev eth0 && ip link set eth0 up && rdma link add rxe0 type rxe netdev eth0
    ibv_rc_pingpong -g 1 -c -e -n 50 -s 5000; echo "pingpong ended with $?"
    ib_write_bw -F -x 1 -p 18516 -n 20 -s 16384 >/dev/null; echo "write ended with $?"
    ib_read_bw -F -o 16 -x 1 -p 18517 -n 20 -s 16384 >/dev/null; echo "read ended with $?"
    rping -s -V -C 5 -S 5000; echo "rping server ended with $?"
    until rping -c -v -V -C 5 -S 5000 -a 192.0.2.128 | grep rdma-ping-4; do sleep 1; done; echo "all ended"'
poweroff -f
END
chmod +x image/init
(cd image && find . | cpio --quiet -o -H newc) >initramfs

ip link set lo up
ip tuntap add wire mode tap
ip address add 192.0.2.2/24 dev wire
ip link set wire up
timeout 400 qemu-system-x86_64 -accel tcg -m 512 -nodefaults -display none -no-reboot -serial file:console \
    -kernel "${kernels[0]}" -initrd initramfs -append 'console=ttyS0 quiet panic=-1 cryptomgr.notests mitigations=off' \
    -virtfs local,path=/,mount_tag=machine,security_model=none,readonly=on,multidevs=remap \
    -netdev tap,id=wire,ifname=wire,script=no,downscript=no -device virtio-net-pci,netdev=wire,romfile= &
at_exit "kill $! 2>/dev/null; tail -n 40 console; fauxband down --name rxe$$"
run fauxband up --name "rxe$$" --timeout 400 --link-layer roce --mtu 1024 \
    --gateway node3:192.0.2.128/24:net_af_packet0,iface=wire

# Tries until the guest's server is there.
client() {
    local deadline=$((SECONDS + 150))
    until timeout 60 fauxband on --name "rxe$$" node0 "$@" 192.0.2.1 >out 2>err; do
        ((SECONDS < deadline)) || fail "$1 does not pass: $(cat out err)"
        sleep 1
    done
    tail -n 2 out
}
client ibv_rc_pingpong -g 1 -c -e -n 50 -s 5000
client ib_write_bw -F -x 1 -p 18516 -n 20 -s 16384
client ib_read_bw -F -o 16 -x 1 -p 18517 -n 20 -s 16384
client rping -c -v -V -C 5 -S 5000 -a
expect_match 'rdma-ping-4:'
run timeout 60 fauxband on --name "rxe$$" node0 rping -s -V -C 5 -S 5000
eventually grep -q 'all ended' console
expect_equal "$(grep -c 'ended with 0' console)" 4
expect_no_match invalid console
