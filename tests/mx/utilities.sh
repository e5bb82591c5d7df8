#!/bin/bash
# MX's utilities, headers, settings and frames.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

for header in "$SOURCE"/drivers/mx/include/{,*/}*.h; do
    echo "#include \"$header\""
done >headers.c
run cc -std=c89 -pedantic -Wall -Wextra -Werror -fsyntax-only headers.c
run c++ -std=c++98 -pedantic -Wall -Wextra -Werror -fsyntax-only -x c++ headers.c

run fauxband run --nic lanai-x -- mx_info
expect_match 'Network: +Myrinet 2000'
expect_match 'Mapped hosts: +4'
expect_match '^ +[1-3]\) 00:60:dd:[0-9a-f:]{8} node3:0 +1,0$'

run fauxband run --nic myri10g-eth -- sh -c 'fauxband on node2 mx_hostname renamed:0 && mx_info && fauxband on node2 mx_hostname -c'
expect_match 'Network: +Ethernet 10G'
expect_match ' renamed:0 +1,0$'
expect_match '^node2:0$'

for options in '' -w -R; do
    run fauxband run --nic myri10g -- mx_pingpong -e 3 ::: sh -c \
        "mx_pingpong -d node0:0 -r 3 -E 300000 -M 8 -N 5 -V $options && mx_counters -c -q && mx_counters"
    expect_match '^node1: +262144 +[0-9.]+ +[0-9.]+$'
    expect_match 'Send rendezvous: +[1-9]'
    expect_match 'Send rendezvous: +0 '
done

# Traffic within a host stays off the wire, unless told otherwise.
local_pair=(-- mx_pingpong -e 2 ::: @node0 sh -c 'mx_pingpong -d node0 -r 2 -E 0 -N 100 && mx_counters')
run fauxband run --nic myri10g "${local_pair[@]}"
expect_match 'Net send packets: +0 '
MX_DISABLE_SHMEM=1 MX_IMM_ACK=1 run fauxband run --nic myri10g "${local_pair[@]}"
expect_match 'Net send packets: +[0-9]{3}'
expect_match 'Send ack: +[0-9]{3}'

# A board that GM has is passed over, in opening an endpoint and in looking names up, unless it is the only one.
gm_on_board_0=(--grace 10ms -- @node0 gm_allsize --slave ::: @node1 gm_allsize --slave :::)
await_gm='until gm_board_info -B 0 | grep -q " 2: *BUSY"; do :; done'
run fauxband run --nic lanai9,myri10g "${gm_on_board_0[@]}" @node0 sh -c "$await_gm; mx_pingpong" ::: \
    @node1 sh -c "$await_gm; mx_hostname -b 1 && mx_pingpong -d node0 -E 0 -N 1"
expect_match '^node1: node1:1$'
expect_match '^node1: +0 +[0-9.]+ +[0-9.]+$'
for program in mx_pingpong mx_hostname; do
    expect_status 1 fauxband run --nic lanai9 "${gm_on_board_0[@]}" @node0 sh -c "$await_gm; $program"
    expect_match 'board 0: the card is in use with GM'
done

# A bare name means the board that faces ours, be it on another network or on the same.
for boards in "--nic lanai-x,myri10g" "--nic myri10g --topology star:2,adapters=2"; do
    # shellcheck disable=SC2086
    run fauxband run $boards -- mx_pingpong -b 1 ::: mx_pingpong -b 1 -d node0 -E 0 -N 1
    expect_match "^node1: +0 +[0-9.]+ +[0-9.]+$"
done

expect_status 1 fauxband run -- mx_info
expect_match 'MX: mx_init: this host has no Myrinet board'
expect_status 1 fauxband run --nic myri10g -- mx_pingpong -d nowhere
expect_match 'nowhere: Host not found'
expect_status 2 mx_pingpong -N 0
expect_match '-N 0: expected a number from 1'
MX_MAX_RETRIES=many run fauxband run --nic myri10g -- mx_hostname
expect_match 'MX_MAX_RETRIES=many is not a number'

# An 8-byte message as an MXoE frame: EtherType, peer index, TINY from endpoint 1 to 1, generation, length.
run fauxband run --nic myri10g-eth --pcap frames.pcap -- mx_pingpong ::: mx_pingpong -d node0 -S 8 -E 8 -N 1
od -An -v -tx1 frames.pcap | tr -d ' \n' >frames.hex
expect_match '0060dd[0-9a-f]{6}0060dd[0-9a-f]{6}86df000[1-3]2501010100080000' frames.hex
