#!/usr/bin/env bash
# --nic, the Ethernet port, death in a handler, captures, and SCore's file.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

run fauxband run --nic lanai4:sram=512K,hca --nic lanai-x,myri10g -- sh -c 'gm_board_info; ls /sys/class/infiniband'
expect_equal "$(grep -Eo '\((LANai.*|[0-9]+K bytes)\)' out | xargs)" \
    "(LANai4.3) (512K bytes) (LANai10.0) (2048K bytes) (LANai11.0) (2048K bytes)"
expect_match 'node3:2 83$'
expect_match '^mlx5_0$'
run fauxband run --nic lanai9 -- ls /sys/class/infiniband
expect_no_match mlx5
expect_status 1 fauxband run -- gm_board_info
expect_match 'this host has no board 0: see --nic'

expect_refusal "--nic: 'lanai5' is not hca, lanai4" fauxband run --nic lanai5 -- true
expect_refusal "--nic: '' is not" fauxband run --nic lanai9, -- true
expect_refusal "'sram=9M' is not a size" fauxband run --nic lanai4:sram=9M -- true
expect_refusal "leaf0/P33 has a cable, but a Myrinet crossbar has 32 ports at most: try clos:40" \
    fauxband run --nic lanai9 --topology star:40 -- true

run fauxband run --nic lanai9,myri10g-eth --topology star:1,ports=3 -- ether_port
run fauxband run --nic myri10g-eth --topology star:1,ports=3 --pace -- ether_port

run fauxband run --nic lanai9 --timeout 60s -- card_death
expect_match 'node0 board 0: held up for over a second by process [0-9]+ on node0, which was stopped'

# On the wire: one route byte, GM's type, and a CRC-8 that leaves no remainder.
run fauxband run --nic lanai9 --pcap gm.pcap -- \
    gm_allsize --slave ::: gm_allsize --remote-host node0 --min-length 5000 --max-length 5000 --count 3
run python3 - <<'END'
import struct
data, at, lengths = open("gm.pcap", "rb").read(), 24, []
assert struct.unpack_from("<I", data, 20) == (147,)
while at < len(data):
    (length,) = struct.unpack_from("<I", data, at + 8)
    packet, crc = data[at + 16 : at + 16 + length], 0
    at += 16 + length
    for byte in packet:
        crc ^= byte
        for _ in range(8):
            crc = (crc << 1 ^ (7 if crc & 0x80 else 0)) & 0xFF
    assert crc == 0
    if packet[:3] == b"\xbf\x00\x08":
        lengths += struct.unpack_from(">H", packet, 13)
assert lengths.count(4096) >= 6 and lengths.count(904) >= 6, lengths
END

refuse_score() {
    printf '0 a 0.0\n%s\n' "$1" >bad.conf
    expect_refusal "bad.conf:2: $2" fauxband topo bad.conf
}
refuse_score '0 b 0.1' 'node 0 is already on line 1'
refuse_score '1 a 0.1' 'host a is already on line 1'
refuse_score '1 b 0.0' '.*line 1'
refuse_score '1 b 0' "'0' is not SWITCH.PORT"
refuse_score '1 b 0.x' "'x' is no port number"
refuse_score '1 b sw.1' "no line before this one gives the type of switch 'sw'"
refuse_score 'switch 0.1' 'expected'
printf 'sw0 M2M-OCT-SW8\n0 a sw0.0,0\n1 b sw0.3,1\n' >enclosure.conf
run fauxband run --nic lanai4 --topology enclosure.conf -- gm_board_info
expect_match ' b 81$'
