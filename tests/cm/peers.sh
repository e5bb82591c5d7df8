#!/bin/bash
# peers.sh LINK_LAYER [CONNECTIONS]: many connections at once, a peer's death, and the messages in a capture.
# shellcheck source=tests/lib.sh
. "$(dirname "$0")/../lib.sh"
need rping tshark
layer=$1 count=${2:-500}

run fauxband run --link-layer "$layer" -- cm_rate qp "$count" "$count" 4000 ::: cm_rate qp "$count" "$count" 4000 node0
expect_match "$count connections, $count at once"

# The server hears of the death from the dead process's kernel, and then ends.
fauxband run --link-layer "$layer" --timeout 60s --fault 'kill node1 after 200 packets' -- rping -s ::: \
    rping -c -a node0 ::: sh -c 'until grep -q DISCONNECT err; do sleep 0.02; done' >out 2>err || true
expect_match '^node0: server DISCONNECT EVENT'

run fauxband run --link-layer "$layer" --pcap cm.pcap -- rping -s -C 1 -p 4000 ::: rping -c -a node0 -C 1 -p 4000
tshark -r cm.pcap -Y 'infiniband.mad.mgmtclass == 7' -V >decoded 2>/dev/null
expect_equal "$(sed -En 's/^    CM ([A-Za-z]+)$/\1/p' decoded | head -n 4 | xargs)" \
    'ConnectRequest ConnectReply ReadyToUse DisconnectRequest'

# These are what Linux sends for the same command.
for field in 'Protocol: 0x06' 'Destination Port: 0x0fa0' 'Responder Resources: 0x01' 'Initiator Depth: 0x01' \
    'Remote CM Response Timeout: 0x14' 'Local CM Response Timeout: 0x14' '= Retry Count: 0x7' \
    'Partition Key: 0xffff' 'Payload MTU: 0x5' 'Max CM Retries: 0xf' \
    'IP Version: 0x4' 'Source IP: 127\.[0-9]+\.0\.2$' 'Destination IP: 127\.[0-9]+\.0\.1$'; do
    expect_match "$field" decoded
done
[[ $layer != roce ]] || expect_match 'Primary Local ACK Timeout: 0x13' decoded

# The first data packet goes to the QP that the reply names, and starts at the PSN that it names.
fields() {
    tshark -r cm.pcap -Y "$1" -T fields -e "$2" -e "$3" 2>/dev/null | sed -n 1p | xargs printf '%d '
}
expect_equal "$(fields 'infiniband.bth.opcode == 4' infiniband.bth.destqp infiniband.bth.psn)" \
    "$(fields infiniband.cm.rep infiniband.cm.rep.localqpn infiniband.cm.rep.startpsn)"
