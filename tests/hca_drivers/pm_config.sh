#!/usr/bin/env bash
# PM's configuration file: what it may look like, and what is said of a bad one.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

options=()
# check STATUS REGEX TEXT [ARGUMENT...]
check() {
    printf '%b' "$3" >pm.conf
    expect_status "$1" fauxband run --quiet "${options[@]}" -- pmtest -config pm.conf "${@:4}"
    expect_match "$2"
    (($1 == 0)) || expect_equal "$(wc -l <err)" 1
}

good='node 0 of 2 on mlx5_0 port 1; existsm 1, srqmode 1, ckptmode 1; 0 problems'
check 0 "$good" '# A comment\n\n1\tnode1 0002 # another\nsrqmode 1\nckoptmode 1\n 0 node0 0001'
check 0 "$good" '\xef\xbb\xbfsrqmode 1\r\nckptmode\xc2\xa01\r\n0 node0 0001\r\n1 node1 0002\r\n'
iconv -f UTF-8 -t UTF-16BE pm.conf >wide.conf
run fauxband run -- pmtest -config wide.conf
expect_match "$good"

check 1 "pm.conf:1: node 0 has the host name other, but this machine's is node0" '0 other 0001\n1 node1 0002'
check 1 'pm.conf:2: the subnet manager did not assign the DLID 00c1 to node1: no port has it' '0 node0 0001\n1 node1 00c1'
check 1 'pm.conf:2: .* 00c1 to node1' '0 node0 0001\n1 node1 00c1' -ping -dest 1
check 1 'pm.conf:2: .* 0005 to node1: a switch has it' '0 node0 0001\n1 node1 0005'
check 2 'pm.conf:1: .* did not assign the DLID 00c0 to node0: mlx5_0 port 1 has 0001' '0 node0 00c0'
check 2 'no node has the host name node0' '0 node1 0002'
check 2 'pm.conf: has no node 4' '0 node0 0001' -node 4
check 2 'pm.conf: has no nodes' '# 0 node0 0001'
check 2 'pm.conf: not a text file' '0 node0\0 0001'
check 2 "pm.conf:2: 'srqmod' is neither" '\nsrqmod 1'
check 2 "pm.conf:1: '-1' is neither" '-1 node0 0001'
check 2 'pm.conf:1: existsm takes one value, 0 or 1' 'existsm 2'
check 2 'pm.conf:2: ckoptmode contradicts line 1' 'ckptmode 1\nckoptmode 0'
check 2 'pm.conf:1: node 0 has too few words' '0 node0'
check 2 'pm.conf:1: node 0 has too many words' '0 node0 0001 1 node1 0002'
check 2 "pm.conf:1: '0x01' is no DLID" '0 node0 0x01'
check 2 'pm.conf:1: the DLID c000 is outside' '0 node0 c000'
check 2 'pm.conf:3: node 0 is already on line 1' '0 node0 0001\n\n0 node1 0002'
check 2 'pm.conf:2: node1 has the address 0001, as has node0 on line 1' '0 node0 0001\n1 node1 0001'
check 2 'pm.conf:2: fe80::1 is another kind of address' '0 node0 0001\n1 node1 fe80::1'
check 2 'pm.conf:1: mlx5_0 port 1 is InfiniBand, which needs a DLID' '0 node0 127.0.0.1'
check 2 'leads to a switch' 'existsm 0\n0 node0 0001\n1 node1 0002'
check 0 'node 0 of 1' '0 node0 0001' -firmware lanai.mcp -agent udp -config absent.conf -trunk:0 pm.conf
check 2 'trunk:1: an InfiniBand device has one link' '0 node0 0001' -trunk:1 pm.conf
check 2 'no such adapter' '0 node0 0001' -adapter mlx5_7
options=(--topology pair)
check 2 'a subnet manager runs on this cable' 'existsm 0\n0 node0 0011\n1 node1 0012'
options=(--topology pair --sm none)
check 2 'pm.conf:4: existsm 0 is for two hosts' 'existsm 0\n0 node0 0001\n1 node1 0002\n2 node2 0003'
check 2 'not active: no subnet manager' '0 node0 0001'
expect_status 2 pmtest -config absent.conf
expect_match 'absent.conf: No such file'
