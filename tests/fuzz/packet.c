/*
 * Any bytes, as InfiniBand packets or as frames for the RoCE gateway, are refused or survive a round trip.
 * They then meet QPs of each kind in the middle of their work, and must leave all but the region untouched.
 */
#include "emu/hca/hca.h"
#include "emu/kernel/hosts.h"
#include "emu/server/service.h"
#include "fabric/base/bytes.h"
#include "fabric/ib/wire.h"
#include "tests/fuzz/harness/machine.h"

#include <netinet/if_ether.h>

enum kind {
    TIMED = 1 << 0,
    ROCE = 1 << 1,
};

enum action {
    FRAME, /* Its lengths and checksums are made right. */
    RAW_FRAME,
    WAIT,
    REFILL, /* The program polls, and posts more. */
    ACTIONS
};

enum {
    REGION_START = 1000,
    REGION_BYTES = 3000,
    IOVA = 0x10000 + REGION_START,
    QKEY = 0x11,
    PEER_QPN = 0x99,
    MULTICAST_QPN = 0xffffff,
    FIRST_PSN = 0xfffffe,
    QPS = 4, /* RC, UC, UD, and RC with an SRQ. */
    ACCESS =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

/* In a subnet that is reserved for documentation. Nothing leaves the process. */
#define OUR_ADDRESS 0xc0000280
#define PEER_ADDRESS 0xc0000201

static struct {
    struct hca_context *context;
    uint32_t port, peer_port, pd, cq, srq, key, qps[QPS];
} own;

static const uint8_t group[16] = {0xff, 0x12};

static bool is_roce(void)
{
    return machine->options.fabric.roce;
}

static void must(int error)
{
    assert(!error);
}

static const struct qp *qp_at(unsigned index)
{
    return &hca_get_tables(machine->hca)->qps[own.qps[index]];
}

static void peer_gid(uint8_t gid[16])
{
    port_gid(&guest_arena, own.peer_port, is_roce(), gid);
    if (is_roce())
        store_be(&gid[12], PEER_ADDRESS, 4);
}

static uint32_t make_qp(enum ibv_qp_type type, uint32_t srq)
{
    bool rc = type == IBV_QPT_RC, ud = type == IBV_QPT_UD;
    struct ibv_qp_attr attr = {IBV_QPS_INIT,
                               .path_mtu = IBV_MTU_256,
                               .qkey = QKEY,
                               FIRST_PSN,
                               FIRST_PSN,
                               PEER_QPN,
                               ACCESS,
                               .ah_attr = {{.sgid_index = is_roce(), 1},
                                           fabric_port(&guest_arena, own.peer_port)->lid,
                                           .is_global = is_roce(),
                                           1},
                               .max_rd_atomic = 2,
                               2,
                               1,
                               .port_num = 1,
                               12,
                               3,
                               3};
    uint32_t qp;

    peer_gid(attr.ah_attr.grh.dgid.raw);
    must(hca_create_qp(own.context, &(struct qp_spec){type, own.pd, own.cq, own.cq, srq, {4, 4, 2, 2}, true},
                       &qp));
    must(hca_modify_qp(own.context, qp, &attr,
                       IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
                           (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
    attr.qp_state = IBV_QPS_RTR;
    must(hca_modify_qp(own.context, qp, &attr,
                       IBV_QP_STATE |
                           (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
                           (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0)));
    attr.qp_state = IBV_QPS_RTS;
    must(hca_modify_qp(
        own.context, qp, &attr,
        IBV_QP_STATE | IBV_QP_SQ_PSN |
            (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC : 0)));
    return qp;
}

/* The first QP then awaits an ACK, two read responses and an atomic one. */
static void refill(void)
{
    static const struct {
        enum ibv_wr_opcode opcode;
        uint32_t bytes;
    } sends[] = {{IBV_WR_SEND, 10}, {IBV_WR_RDMA_READ, 300}, {IBV_WR_ATOMIC_CMP_AND_SWP, 8}};
    const struct receive_wqe receive = {
        .sge_count = 2, .sges = {{IOVA, 100, own.key}, {IOVA + REGION_BYTES - 500, 500, own.key}}};
    struct ibv_wc completions[8];

    hca_poll_cq(machine->hca, own.cq, G_N_ELEMENTS(completions), completions);
    for (unsigned i = 0; i < 2 * QPS; i++)
        ring_post_receive(&guest_arena,
                          qp_at(i / 2)->srq ? &hca_get_tables(machine->hca)->srqs[own.srq].ring
                                            : &qp_at(i / 2)->rq,
                          &receive);
    for (size_t i = 0; i < G_N_ELEMENTS(sends); i++)
        ring_post_send(
            &guest_arena, &qp_at(0)->sq,
            &(struct send_wqe){.opcode = sends[i].opcode,
                               .bytes = sends[i].bytes,
                               .sge_count = 1,
                               .sges = {{IOVA + REGION_BYTES - sends[i].bytes, sends[i].bytes, own.key}}});
    hca_ring_doorbell(machine->hca, qp_at(0)->qpn);
}

static void start(uint8_t kind)
{
    struct emu_options options = {{IBV_MTU_1024, .roce = kind & ROCE, .timed = kind & TIMED},
                                  .builtin_sm = true};

    if (kind & ROCE)
        options.gateway = (struct gateway_options){"node1", "none", OUR_ADDRESS, 0xffffff00};
    machine_start("star:2", options);
    guest_offer_memory();
    own.port = machine_port(0);
    own.peer_port = topology_find_port(machine->topology, "node1/P1");
    own.context = hca_open(machine->hca, machine->topology->hosts[0].adapters[0]);
    hca_set_caller(own.context, process_find(machine, guest_process_id));
    must(hca_alloc_pd(own.context, &own.pd));
    must(hca_create_cq(own.context, &(struct cq_spec){12}, &own.cq));
    must(hca_create_srq(own.context, own.pd, &(struct ibv_srq_attr){4, 2}, 0, &own.srq));
    must(hca_register(
        own.context,
        &(struct region_spec){own.pd, ACCESS, (uintptr_t)machine_memory() + REGION_START, REGION_BYTES, IOVA},
        &own.key));
    for (unsigned i = 0; i < QPS; i++)
        own.qps[i] = make_qp(i == 1 ? IBV_QPT_UC : i == 2 ? IBV_QPT_UD : IBV_QPT_RC, i == 3 ? own.srq : 0);
    must(hca_attach_multicast(own.context, own.qps[2], group, LID_MULTICAST_FIRST));
    refill();
    machine_run(10 * NS_PER_US);
}

static void stop(void)
{
    static const uint8_t zeroes[MACHINE_MEMORY_BYTES];
    const size_t end = REGION_START + REGION_BYTES;

    hca_close(own.context);
    assert(memcmp(machine_memory(), zeroes, REGION_START) == 0);
    assert(memcmp(machine_memory() + end, zeroes, MACHINE_MEMORY_BYTES - end) == 0);
    machine_stop();
}

static void mend_infiniband(uint8_t *frame, size_t bytes)
{
    uint16_t crc = 0xffff;

    if (bytes < LRH_BYTES + ICRC_BYTES + VCRC_BYTES)
        return;
    store_be(&frame[4], bytes / 4, 2);
    bytes -= VCRC_BYTES;
    memset(&frame[bytes - ICRC_BYTES], 0, ICRC_BYTES);
    for (size_t bit = 0; bit < 8 * bytes; bit++)
        crc = (uint16_t)(crc >> 1 ^ ((crc ^ frame[bit / 8] >> bit % 8) & 1) * 0xd008);
    store_be(&frame[bytes], GUINT16_SWAP_LE_BE((uint16_t)~crc), VCRC_BYTES);
}

static void mend_roce(uint8_t *frame, size_t bytes)
{
    if (bytes < ETHERNET_BYTES + IPV4_BYTES + UDP_BYTES + BTH_BYTES ||
        load_be(&frame[2 * ETH_ALEN], 2) != ETHERTYPE_IP)
        return;

    uint8_t *ip = &frame[ETHERNET_BYTES];
    store_be(&ip[2], bytes - ETHERNET_BYTES, 2);
    store_be(&ip[10], 0, 2);
    store_be(&ip[10], ipv4_checksum(ip), 2);
    store_be(&ip[IPV4_BYTES + 4], bytes - ETHERNET_BYTES - IPV4_BYTES, 2);
    memset(&frame[bytes - ICRC_BYTES], 0, ICRC_BYTES);
}

static size_t encode(const struct packet *packet, uint8_t frame[WIRE_MAX_BYTES])
{
    return is_roce() ? wire_encode_roce(packet, &(struct wire_ethernet){}, frame)
                     : wire_encode_ib(packet, frame);
}

/* nullptr if it is refused. */
static struct packet *decode(const uint8_t *frame, size_t bytes)
{
    struct packet *packet;
    enum wire_error error = is_roce() ? wire_decode_roce(frame, bytes, &(struct wire_ethernet){}, &packet)
                                      : wire_decode_ib(frame, bytes, &packet);

    return error == WIRE_OK ? packet : nullptr;
}

static void check_round_trip(const struct packet *packet)
{
    uint8_t frame[WIRE_MAX_BYTES];
    struct packet *again = decode(frame, encode(packet, frame));

    assert(again && again->payload_bytes == packet->payload_bytes);
    assert(again->headers.psn == packet->headers.psn &&
           again->headers.operation == packet->headers.operation);
    assert(memcmp(again->payload, packet->payload, packet->payload_bytes) == 0);
    packet_free(again);
}

static void receive(const struct input *record, bool mend)
{
    g_autofree uint8_t *frame = g_memdup2(record->data, record->bytes);

    if (mend)
        (is_roce() ? mend_roce : mend_infiniband)(frame, record->bytes);

    struct packet *packet = decode(frame, record->bytes);
    if (packet)
        check_round_trip(packet);
    if (is_roce())
        port_receive(frame, record->bytes);
    else if (packet)
        fabric_send(machine->fabric, own.peer_port, g_steal_pointer(&packet));
    packet_free(packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct input input = {data, bytes}, record;

    start(take_byte(&input));
    for (uint8_t tag; take_record(&input, &tag, &record);) {
        enum action action = tag % ACTIONS;

        if (action == REFILL)
            refill();
        else if (action != WAIT)
            receive(&record, action == FRAME);
        machine_run(NS_PER_US << (action == WAIT ? take_byte(&record) % 26 : 1));
    }
    machine_run(10 * NS_PER_S);
    stop();
    return 0;
}

/* A packet of an example. A list of them ends with one whose PSN is 0; the first is 1. */
struct step {
    uint8_t operation, psn;
    uint16_t payload_bytes, dma_bytes;
    uint8_t syndrome;
};

static void add_packet(GByteArray *example, uint32_t qpn, uint8_t transport, const struct step *step)
{
    struct packet *packet = packet_new(step->payload_bytes, true);
    uint8_t frame[WIRE_MAX_BYTES];

    memset(packet->payload, 1, step->payload_bytes);
    packet->headers = (struct headers){fabric_port(&guest_arena, own.port)->lid,
                                       fabric_port(&guest_arena, own.peer_port)->lid,
                                       .has_grh = is_roce() || transport == TRANSPORT_UD,
                                       transport,
                                       step->operation,
                                       .ack_request = true,
                                       step->syndrome,
                                       0xffff,
                                       .dest_qp = qpn,
                                       (FIRST_PSN + step->psn - 1) & 0xffffff,
                                       PEER_QPN,
                                       QKEY,
                                       .rkey = own.key,
                                       step->dma_bytes,
                                       IOVA + REGION_BYTES - MAX(step->dma_bytes, 8),
                                       .grh.hop_limit = 1};
    peer_gid(packet->headers.grh.sgid);
    port_gid(&guest_arena, own.port, is_roce(), packet->headers.grh.dgid);
    if (qpn == MULTICAST_QPN)
        memcpy(packet->headers.grh.dgid, group, sizeof(group));

    size_t bytes = encode(packet, frame);
    packet_free(packet);
    example_record(example, FRAME, frame, bytes);
    /* Or mutations would get no further than the checksums. */
    (is_roce() ? mend_roce : mend_infiniband)(frame, bytes);
    packet = decode(frame, bytes);
    assert(packet);
    packet_free(packet);
}

static void add_arp(GByteArray *example, uint16_t operation)
{
    uint8_t frame[ETHERNET_BYTES + sizeof(struct ether_arp)] = {};
    struct ether_arp arp = {{htobe16(ARPHRD_ETHER), htobe16(ETHERTYPE_IP), ETH_ALEN, 4, htobe16(operation)},
                            {2}};

    store_be(arp.arp_spa, PEER_ADDRESS, 4);
    store_be(arp.arp_tpa, OUR_ADDRESS, 4);
    memcpy(store_be(&frame[2 * ETH_ALEN], ETHERTYPE_ARP, 2), &arp, sizeof(arp));
    example_record(example, RAW_FRAME, frame, sizeof(frame));
}

void fuzz_examples(void)
{
    static const struct {
        unsigned qp;
        struct step steps[6];
    } dialogues[] = {
        {0,
         {{OP_SEND_FIRST, 1, 256}, {OP_SEND_MIDDLE, 2, 256}, {OP_SEND_LAST_IMM, 3, 5}, {OP_SEND_ONLY, 3, 1}}},
        {0, {{OP_WRITE_FIRST, 1, 256, 260}, {OP_WRITE_LAST_IMM, 2, 4}, {OP_WRITE_ONLY, 4, 8, 8}}},
        {0,
         {{OP_READ_REQUEST, 1, 0, 600}, {OP_READ_REQUEST, 2, 0, 344}, {OP_FETCH_ADD, 4}, {OP_FETCH_ADD, 4}}},
        {0, {{OP_ATOMIC_WRITE, 1, 8, 8}, {OP_COMPARE_SWAP, 2}, {OP_SEND_ONLY_INVALIDATE, 3, 4}}},
        {0,
         {{OP_ACK, 1}, {OP_READ_RESPONSE_FIRST, 2, 256}, {OP_READ_RESPONSE_LAST, 3, 44}, {OP_ATOMIC_ACK, 4}}},
        {0, {{OP_ACK, 1, .syndrome = 0x21}, {OP_ACK, 2, .syndrome = 0x60}, {OP_ACK, 2, .syndrome = 0x62}}},
        {1, {{OP_SEND_FIRST, 1, 256}, {OP_SEND_LAST, 2, 1}, {OP_WRITE_ONLY_IMM, 5, 8, 8}}},
        {2, {{OP_SEND_ONLY, 1, 20}, {OP_SEND_ONLY_IMM, 9, 4}}},
        {3, {{OP_SEND_FIRST, 1, 256}, {OP_SEND_LAST, 2, 1}, {OP_SEND_ONLY, 3}, {OP_SEND_ONLY, 4}}},
    };

    for (unsigned kind = 0; kind <= ROCE; kind++) {
        start(kind);
        for (size_t i = 0; i < G_N_ELEMENTS(dialogues); i++) {
            GByteArray *example = example_new(kind);
            const struct qp *qp = qp_at(dialogues[i].qp);

            if (kind & ROCE)
                add_arp(example, i % 2 ? ARPOP_REQUEST : ARPOP_REPLY);
            for (const struct step *step = dialogues[i].steps; step->psn; step++)
                add_packet(example, qp->qpn, qp->transport, step);
            example_record(example, i % 2 ? WAIT : REFILL, "\x0f", 1);
        }
        add_packet(example_new(kind), 1, TRANSPORT_UD, &(struct step){OP_SEND_ONLY, 1, 256});
        if (!(kind & ROCE))
            add_packet(example_new(kind), MULTICAST_QPN, TRANSPORT_UD, &(struct step){OP_SEND_ONLY, 1, 8});
        stop();
    }
}
