#!/bin/bash
# soft_roce_guest.sh COMMAND...: runs it as root on Linux's own RDMA stack, in a QEMU guest, with its status.
#
# The guest has the Soft-RoCE device rxe0, at 192.0.2.1 and GID 1. Its cable leads to the tap device $TAP, or
# nowhere. It sees this machine's files and PATH, cannot change them, and starts in an empty folder of its own.
# The status is 77 if there can be no guest.
set -euo pipefail

kernel=$(dirname "$(command -v fauxband)")/../guest-kernel
for program in qemu-system-x86_64 busybox cpio rdma; do
    command -v $program >/dev/null || { echo "SKIP: $program is not installed" >&2 && exit 77; }
done
[[ -d $kernel ]] || { echo "SKIP: tools/test has not unpacked a kernel for the guest" >&2 && exit 77; }

work=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$work"' EXIT
trap 'exit 143' TERM INT HUP

mtu=9000 cable=hubport,hubid=0
[[ -z ${TAP:-} ]] || mtu=1500 cable=tap,ifname=$TAP,script=no,downscript=no

mkdir -p "$work"/image/{bin,dev,machine}
cp "$(command -v busybox)" "$work/image/bin"
cp -R "$kernel/modules" "$work/image"
cat >"$work/image/init" <<'END'
#!/bin/busybox sh
/bin/busybox --install -s /bin
for module in /modules/*; do insmod $module; done
mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 machine /machine
mount -t proc none /machine/proc
mount -t sysfs none /machine/sys
mount -t devtmpfs none /machine/dev
mkdir /machine/dev/shm
mount -t tmpfs none /machine/dev/shm
ln -s /proc/self/fd /machine/dev/fd
ulimit -l unlimited
chroot /machine /bin/bash -ec "$(cat /job)" </machine/dev/null
echo $? >/machine/dev/ttyS1
poweroff -f
END
chmod +x "$work/image/init"
cat >"$work/image/job" <<END
export PATH=${PATH@Q} HOME=/dev/shm TMPDIR=/dev/shm
cd
stty -F /dev/console -onlcr
echo 0 >/proc/sys/net/ipv6/conf/eth0/accept_dad
ip -batch - <<<'link set lo up
    address add 192.0.2.1/24 dev eth0
    link set eth0 mtu $mtu up'
rdma link add rxe0 type rxe netdev eth0
exec ${*@Q}
END
(cd "$work/image" && find . | cpio --quiet -o -H newc) >"$work/initramfs"

qemu-system-x86_64 -accel tcg -m 1G -nodefaults -display none -no-reboot -serial stdio -serial "file:$work/status" \
    -kernel "$kernel/vmlinuz" -initrd "$work/initramfs" \
    -append 'console=ttyS0 quiet panic=-1 cryptomgr.notests mitigations=off no_timer_check' \
    -virtfs local,path=/,mount_tag=machine,security_model=none,readonly=on,multidevs=remap \
    -netdev "$cable,id=cable" -device virtio-net-pci,netdev=cable,romfile= </dev/null &
wait $!
status=$(tr -dc 0-9 <"$work/status")
exit "${status:-125}"
