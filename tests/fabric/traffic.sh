#!/usr/bin/env bash
# traffic.sh arithmetic|patterns|deadlock|capture: fauxband traffic, and the timed fabric under it.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"

traffic() {
    run fauxband traffic --json --flows "$@"
}

# expect_json EXPRESSION: Python, over the keys of the report in ./out.
expect_json() {
    python3 -S -c '
import json, sys
report = json.load(open("out"))
def near(value, wanted): return abs(value / wanted - 1) < 0.02
def rate(flow): return 8e-9 * flow["bytes"] / (flow["end_seconds"] - flow["start_seconds"])
sys.exit(not eval(sys.argv[1], {**report, "near": near, "rate": rate}))' "$1" || fail "not true: $1"$'\n'"$(head -n 40 out)"
}

arithmetic() {
    local payload_share=4096/4122
    echo node0 node1 >one
    # Gb/s on four lanes, after line coding.
    for rate in SDR=8 DDR=16 QDR=32 FDR10=40 FDR=54.545 EDR=100 HDR=200 NDR=400 XDR=800; do
        traffic --rate "4x${rate%=*}" --pattern one --bytes 16M
        expect_json "near(rate(each_flow[0]), ${rate#*=} * $payload_share)"
    done
    traffic --mtu 256 --pattern one --bytes 4M
    expect_json 'near(rate(each_flow[0]), 100 * 256 / 282)'
    traffic --fault 'degrade leaf0/P2 to 1xDDR' --pattern one --bytes 4M
    expect_json "near(rate(each_flow[0]), 4 * $payload_share) and near(busiest_links[0]['busy'], 1)"
    expect_json 'busiest_links[0]["from"] == "leaf0/P2" and near(busiest_links[1]["waiting"], 0.96)'
    traffic --topology star:9 --pattern incast --bytes 4M
    expect_json "flows == 8 and all(near(rate(flow), 100 / 8 * $payload_share) for flow in each_flow)"
    traffic --topology star:8 --pattern ring-allreduce --bytes 32M
    expect_json "near(virtual_seconds, 14 * 4 * 2**20 * 8 / (100e9 * $payload_share))"
}

patterns() {
    traffic --topology fat-tree:16,radix=4 --pattern permutation --bytes 64K
    expect_json 'completed == flows == len({flow["destination"] for flow in each_flow}) == 16'
    mv out first
    traffic --topology fat-tree:16,radix=4 --pattern permutation --bytes 64K
    cmp first out
    traffic --link-layer roce --topology fat-tree:16,radix=4 --pattern all-to-all --bytes 5000
    expect_json 'completed == len({(flow["source"], flow["destination"]) for flow in each_flow}) == 240'

    # Three packets and an acknowledgement cross two cables each, and one and one do.
    printf '\xef\xbb\xbf# flows\r\nnode0 node1\r\n\r\n node2\tnode3 1 # short\r\n' >flows
    traffic --pattern flows --bytes 9000
    expect_json 'flows == completed == 2 and bytes == 9001 and packet_hops == 12'
    run fauxband traffic --pattern flows --bytes 9000
    expect_match '^2 of 2 flows completed in [0-9.]+ us' out
    expect_match 'node0/P1 -> leaf0/P1: [0-9.]+% busy' out

    traffic --pattern permutation --bytes 4M --fault 'drop 1% on leaf0' --qp-timeout 8
    expect_json 'completed == 4 and lost_packets > 40'
    expect_status 1 fauxband traffic --json --pattern ring-allreduce --bytes 4M --fault 'link-down node1/P1 at 10us'
    expect_json 'completed == 0 and failed == 2'
    expect_match 'retry exceeded \(12\): .* down since' err
    expect_status 125 fauxband traffic --pattern incast --bytes 1 --fault 'link-down node1/P1 at 1s'
    expect_match 'never fired' err

    # A bad fault is refused before a manager has spent its time, or a capture is overwritten.
    echo kept >old.pcap
    for fault in 'link-down node9/P1' 'kill node0 at 1s' 'degrade node0/P1 to 4xNDR'; do
        expect_refusal "fault '$fault'" fauxband traffic --pattern incast --bytes 1 --pcap old.pcap --fault "$fault" -- echo ran
    done
    expect_equal "$(<old.pcap)" kept

    echo 'node0 node7' >>flows
    expect_refusal "flows:5: there is no host called 'node7'" fauxband traffic --pattern flows --bytes 1
    expect_refusal 'neither a file nor' fauxband traffic --pattern permutaton --bytes 1
    expect_refusal 'with --bytes' fauxband traffic --pattern incast
    expect_refusal 'at most 1 GiB' fauxband traffic --pattern incast --bytes 2G
    expect_refusal 'more than 16777216 flows' fauxband traffic --topology fat-tree:5000 --pattern all-to-all --bytes 1
}

deadlock() {
    need opensm
    for i in 0 1 2 3 4; do echo "node$i node$(((i + 2) % 5))"; done >ring
    local load=(fauxband traffic --json --topology torus:5x1x1 --pattern ring --bytes 4M)
    local opensm=(--sm none -- env OSM_CACHE_DIR=. OSM_TMP_DIR=. opensm --once --log_file opensm.log)

    expect_status 1 "${load[@]}" "${opensm[@]}" -R minhop
    expect_json 'deadlocked and failed == 5 and lost_packets > 0'
    expect_match 'credit loop on VL0, in which each of (leaf./P., ){4}leaf./P. waits' err
    expect_match 'retry exceeded \(12\).*head-of-queue lifetime' err

    fauxband topo torus:5x1x1 --to ibnetdiscover | grep -Eom 1 '^switchguid=0x[0-9a-f]+' | cut -d = -f 2 >roots
    run "${load[@]}" "${opensm[@]}" -R updn --root_guid_file roots
    expect_match 'updn tables configured' opensm.log
    expect_json 'completed == 5 and not deadlocked and lost_packets == 0'
    run "${load[@]}"
    expect_json 'completed == 5 and not deadlocked'
}

capture() {
    need tshark
    echo node0 node1 >one
    for layer in infiniband roce; do
        traffic --link-layer $layer --pattern one --bytes 10000 --pcap $layer.pcap --fault 'drop write_middle packet 1 on node0'
        tshark -r $layer.pcap --disable-protocol rpcordma -o ip.check_checksum:TRUE -T fields -E separator=/s \
            -e infiniband.bth.opcode -e infiniband.bth.psn -e udp.dstport -e ip.checksum.status -e _ws.malformed 2>err >packets
        # The write, a NAK for the packet that was lost, the rest again, and an ACK.
        local udp=
        [[ $layer == infiniband ]] || udp='4791 1'
        expect_equal "$(xargs <packets)" "$(printf "%s $udp " '6 0' '7 1' '8 2' '17 1' '7 1' '8 2' '17 2' | xargs)"
    done
    expect_refusal 'missing/a.pcap: No such file' fauxband run --pcap missing/a.pcap -- true
    expect_status 125 fauxband traffic --pattern one --bytes 1M --pcap /dev/full
    expect_match 'the capture is incomplete: No space left' err
}

"$1"
