#!/bin/bash
# A host's adapters in /sys and /dev, through shells and file tools.
# shellcheck disable=SC2016 source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need python3

cat >site.net <<'END'
Switch 4 "S-0000000000000010" # "leaf" base port 0 lid 1 lmc 0
[1] "H-0000000000000020"[2](22) # "big mlx5_0" lid 2 4xHDR
[2] "H-0000000000000030"[1](31) # "big mlx5_1" lid 3 1xSDR
[3] "H-0000000000000040"[1](41) # "small mlx5_0" lid 4 4xFDR10

Ca 2 "H-0000000000000020" # "big mlx5_0"
Ca 1 "H-0000000000000030" # "big mlx5_1"
Ca 1 "H-0000000000000040" # "small mlx5_0"
END
name=sysfs-$$
at_exit 'fauxband down --name "$name" 2>/dev/null'
run fauxband up --name "$name" --topology site.net

# sees SCRIPT WORDS: on the host `big`, in the folder of its first adapter.
sees() {
    run fauxband on --name "$name" big bash -ec "cd /sys/class/infiniband/mlx5_0; $1"
    expect_equal "$(xargs <out)" "$2"
    expect_equal "$(<err)" ""
}

sees 'ls /sys/class/infiniband; echo /sys/class/infiniband_*' \
    'mlx5_0 mlx5_1 /sys/class/infiniband_mad /sys/class/infiniband_verbs'
sees 'cat node_guid node_desc node_type board_id ports/*/state ports/2/{rate,link_layer,pkeys/0,gids/0}' \
    '0000:0000:0000:0020 big mlx5_0 1: CA Fauxband 1: DOWN 4: ACTIVE 200 Gb/sec (4X HDR) InfiniBand 0xffff fe80:0000:0000:0000:0000:0000:0000:0022'
sees 'cat //sys/./class//infiniband/mlx5_1/ports/1/rate' '2.5 Gb/sec (1X SDR)'
sees 'cat /sys/class/infiniband_mad/umad?/{ibdev,port}' 'mlx5_0 mlx5_0 mlx5_1 1 2 1'
sees 'ls device/net /sys/class/net/ib1/device/infiniband; cat device/net/ib0/dev_port' \
    '/sys/class/net/ib1/device/infiniband: mlx5_1 device/net: ib0 1'
sees 'realpath device device/driver; cd -P device; /bin/pwd; readlink /proc/self/cwd' \
    "/sys/devices/pcifb00:00/fb00:01:00.0 /sys/bus/pci/drivers/mlx5_core$(printf ' %s' /sys/devices/pcifb00:00/fb00:01:00.0{,})"
sees 'stat -c "%F %Hr:%Lr" /dev/infiniband/uverbs1; cat /sys/class/infiniband_verbs/uverbs1/dev; ls -l /dev/infiniband | grep -c ^crw' \
    'character special file 231:193 231:193 9'
sees 'find /sys/class/infiniband/mlx5_1/ -name phys_state -execdir cat {} +; grep -r ACTIVE --include=state -l ports' \
    '5: LinkUp ports/2/state'
sees 'python3 -c "import pathlib; print(*[p.read_text() for p in sorted(pathlib.Path(\"/sys/class/infiniband\").glob(\"*/ports/*/lid\"))])"' \
    '0x0 0x2 0x3'
sees '(echo x >node_desc || echo x >/sys/class/infiniband/mlx5_0/new || echo refused) 2>/dev/null' refused

# hwloc and lspci list the bus, where the adapters stand beside the machine's devices, and read their headers.
sees 'find /sys/bus/pci/devices -mindepth 1 -printf "%f\n" | sort' \
    "$({ ls /sys/bus/pci/devices 2>/dev/null || true; printf 'fb00:0%s:00.0\n' 1 2; } | sort | xargs)"
sees 'cat device/{vendor,device,class}; od -An -tx1 -N 12 device/config' \
    '0x15b3 0x1017 0x020700 b3 15 17 10 06 00 00 00 00 00 07 02'

# Many readers at once never see a file half made.
sees 'for i in 1 2 3 4; do cat ports/2/pkeys/* | wc -l & done; wait' '128 128 128 128'

# A change shows in the next read, also through a descriptor that was already open.
sees 'fauxband fault link-down big/P2 >/dev/null; cat ports/2/{state,counters/link_downed} device/net/ib0/operstate' \
    '1: DOWN 1 down'
sees 'python3 -c "
import os
fd = os.open(\"/sys/class/infiniband/mlx5_1/ports/1/state\", os.O_RDONLY)
before = os.read(fd, 99)
os.system(\"fauxband fault link-down leaf/P2 >/dev/null\")
print(before.decode(), os.pread(fd, 99, 0).decode())"' '4: ACTIVE 1: DOWN'

run fauxband run --link-layer roce -- sh -c 'cd /sys/class/infiniband/mlx5_0/ports/1; cat link_layer gid_attrs/*/1'
expect_equal "$(xargs <out)" 'Ethernet ib0 RoCE v2'
