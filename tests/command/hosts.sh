#!/bin/bash
# A host's name, addresses and sockets.
# shellcheck disable=SC2016 source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need python3 ip

run fauxband run -- @node2 bash -c 'hostname; uname -n; echo "$HOSTNAME"; cat /proc/sys/kernel/hostname /etc/hostname
    env -i /bin/hostname; LD_PRELOAD= hostname; hostname -f'
expect_equal "$(uniq -c out | xargs)" "8 node2"

run fauxband run -- @node2 python3 -c 'import ctypes, os
libc = ctypes.CDLL(None)
libc.popen.restype = ctypes.c_void_p
libc.clearenv()
os.system("hostname")
libc.clearenv()
libc.pclose(ctypes.c_void_p(libc.popen(b"hostname", b"w")))'
expect_equal "$(xargs <out)" 'node2 node2'

# A launcher may give a process the environment of another host, as MPICH's does.
run fauxband run --topology star:11 -- @node10 bash -c 'export -p >saved
    fauxband on node1 bash -c ". ./saved; hostname"; fauxband on node1 python3 -c "import os
os.environ.update(FAUXBAND_HOST=\"$FAUXBAND_HOST\"); os.system(\"hostname\")"'
expect_equal "$(xargs <out)" 'node1 node1'

boot_id=/proc/sys/kernel/random/boot_id
run fauxband run -- sh -c "cat $boot_id $boot_id; fauxband on node1 cat $boot_id"
expect_equal "$(cat out $boot_id | uniq | grep -cE '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$')" 3

run fauxband run -- python3 "$HERE/sockets.py"

run fauxband run -- @node1 sh -c 'hostname -i; ip -o link; ip -o addr show ib0; ip route; ip route get "$(hostname -i)"; ip neigh'
address=$(head -n 1 out)
expect_equal "$(grep -oP '^\d+: \w+:' out | xargs)" '1: lo: 2: ib0:'
expect_match "^2: ib0 +inet $address/18 "
expect_match "^${address%.2}.0/18 dev ib0 .* src $address"
expect_match "^$address dev ib0"
expect_match "^${address%.2}.1 dev ib0 lladdr .* REACHABLE"
expect_status 2 fauxband run -- ip link set ib0 down
expect_match 'not permitted'

# Traffic that goes between hosts by TCP shows in the summary.
run fauxband run -- python3 -c 'import socket; socket.create_server(("", 7000)).accept()[0].sendall(bytes(3000000))' \
    ::: python3 -c 'import socket; socket.create_connection(("node0", 7000)).makefile("rb").read()'
expect_match 'no traffic crossed the fabric; 3.0 MB went round the fabric, in 1 TCP connection between hosts'
