/* The wire codec: against Soft-RoCE's frames, and against itself on random packets. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "fabric/base/rng.h"
#include "fabric/ib/wire.h"

#include <glib.h>
#include <pcap/pcap.h>

static void soft_roce_frames_come_back_byte_for_byte(void **state)
{
    char message[PCAP_ERRBUF_SIZE];
    pcap_t *file = pcap_open_offline(SHARED_DATA "soft-roce.pcap", message);
    struct pcap_pkthdr *header;
    const uint8_t *frame;
    unsigned count = 0;

    if (!file) {
        print_message("%s\n", message);
        skip();
    }
    for (; pcap_next_ex(file, &header, &frame) == 1; count++) {
        struct wire_ethernet ethernet;
        struct packet *packet;
        uint8_t again[WIRE_MAX_BYTES];

        assert_int_equal(wire_decode_roce(frame, header->caplen, &ethernet, &packet), WIRE_OK);
        assert_int_equal(wire_encode_roce(packet, &ethernet, again), header->caplen);
        assert_memory_equal(again, frame, header->caplen);
        packet_free(packet);
    }
    pcap_close(file);
    assert_int_equal(count, 53);
}

/* The worked example of the InfiniBand specification's section on CRCs: an RDMA write with no GRH. */
static void a_local_packet_has_the_specified_crcs(void **state)
{
    static const uint8_t bytes[] = {
        0x70, 0x12, 0x37, 0x5c, 0x00, 0x0e, 0x17, 0xd2, 0x0a, 0x20, 0x24, 0x87, 0x00, 0x87, 0xb1,
        0xb3, 0x00, 0x0d, 0xec, 0x2a, 0x01, 0x71, 0x0a, 0x1c, 0x01, 0x5d, 0x40, 0x02, 0x38, 0xf2,
        0x7a, 0x05, 0x00, 0x00, 0x00, 0x0e, 0xbb, 0x88, 0x4d, 0x85, 0xfd, 0x5c, 0xfb, 0xa4, 0x72,
        0x8b, 0xc0, 0x69, 0x0e, 0xd4, 0x00, 0x00, 0x96, 0x25, 0xb7, 0x5a, 0x45, 0xfa,
    };
    struct packet *packet;
    uint8_t again[WIRE_MAX_BYTES];

    assert_int_equal(wire_decode_ib(bytes, sizeof(bytes), &packet), WIRE_OK);
    assert_true(packet->headers.operation == OP_WRITE_ONLY && packet->headers.dma_bytes == 14 &&
                packet->payload_bytes == 14);
    assert_int_equal(wire_encode_ib(packet, again), sizeof(bytes));
    assert_memory_equal(again, bytes, sizeof(bytes));
    packet_free(packet);
}

static void randomise(void *bytes, size_t count, struct rng *rng)
{
    for (size_t i = 0; i < count; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)rng_next(rng);
}

/* Only the fields that its headers carry are set. */
static struct packet *random_packet(struct rng *rng, bool roce)
{
    unsigned operation, traits;

    do
        traits = operation_traits(operation = (unsigned)rng_below(rng, OP_COUNT));
    while (!traits);

    uint32_t bytes = rng_below(rng, 8) ? (uint32_t)rng_below(rng, 70) : 4096 - (uint32_t)rng_below(rng, 4);
    struct packet *packet = packet_new(traits & OP_HAS_PAYLOAD ? bytes : 0, true);
    struct headers *headers = &packet->headers;
#define DRAW(present, bits) ((present) ? rng_next(rng) >> (64 - (bits)) : 0)
    randomise(packet->payload, packet->payload_bytes, rng);
    headers->operation = (uint8_t)operation;
    headers->transport = (uint8_t[]){TRANSPORT_RC, TRANSPORT_UC, TRANSPORT_UD}[rng_below(rng, 3)];
    headers->dlid = DRAW(!roce, 16);
    headers->slid = DRAW(!roce, 16);
    headers->sl = DRAW(!roce, 4);
    headers->vl = DRAW(!roce, 4);
    headers->solicited = DRAW(true, 1);
    headers->ack_request = DRAW(true, 1);
    headers->pkey = DRAW(true, 16);
    headers->dest_qp = DRAW(true, 24);
    headers->psn = DRAW(true, 24);
    headers->src_qp = DRAW(headers->transport == TRANSPORT_UD, 24);
    headers->qkey = DRAW(headers->transport == TRANSPORT_UD, 32);
    headers->syndrome = DRAW(traits & OP_HAS_AETH, 8);
    headers->msn = DRAW(traits & OP_HAS_AETH, 24);
    headers->immediate = DRAW(traits & (OP_HAS_IMM | OP_HAS_IETH), 32);
    headers->address = DRAW(traits & (OP_HAS_RETH | OP_HAS_ATOMIC_ETH), 64);
    headers->rkey = DRAW(traits & (OP_HAS_RETH | OP_HAS_ATOMIC_ETH), 32);
    headers->dma_bytes = DRAW(traits & OP_HAS_RETH, 32);
    headers->swap_add = DRAW(traits & (OP_HAS_ATOMIC_ETH | OP_HAS_ATOMIC_ACK_ETH), 64);
    headers->compare = DRAW(traits & OP_HAS_ATOMIC_ETH, 64);
    headers->has_grh = roce || DRAW(true, 1);
    if (headers->has_grh) {
        size_t random_bytes = roce && DRAW(true, 1) ? 4 : 16;

        memset(&headers->grh.sgid[10], 0xff, 2);
        memset(&headers->grh.dgid[10], 0xff, 2);
        randomise(&headers->grh.sgid[16 - random_bytes], random_bytes, rng);
        randomise(&headers->grh.dgid[16 - random_bytes], random_bytes, rng);
        headers->grh.flow_label = DRAW(random_bytes == 16, 20);
        headers->grh.traffic_class = DRAW(true, 8);
        headers->grh.hop_limit = DRAW(true, 8);
    }
    return packet;
}

static enum wire_error decode(const uint8_t *bytes, size_t length, bool roce, const struct packet *expected)
{
    /* Of exactly that size, so that a read beyond it shows under a memory checker. */
    g_autofree uint8_t *copy = g_memdup2(bytes, length);
    struct packet *packet = nullptr;
    enum wire_error error = roce ? wire_decode_roce(copy, length, &(struct wire_ethernet){}, &packet)
                                 : wire_decode_ib(copy, length, &packet);

    if (error == WIRE_OK && expected) {
        assert_memory_equal(&packet->headers, &expected->headers, sizeof(struct headers));
        assert_int_equal(packet->payload_bytes, expected->payload_bytes);
        assert_true(memcmp(packet->payload, expected->payload, packet->payload_bytes) == 0);
    }
    packet_free(packet);
    return error;
}

static void random_packets_survive_and_damage_shows(void **state)
{
    struct rng rng = {3};

    for (int round = 0; round < 3000; round++) {
        bool roce = round % 2;
        struct packet *packet = random_packet(&rng, roce);
        uint8_t bytes[WIRE_MAX_BYTES];
        size_t length =
            roce ? wire_encode_roce(packet, &(struct wire_ethernet){}, bytes) : wire_encode_ib(packet, bytes);

        assert_int_equal(length, headers_wire_bytes(&packet->headers, roce, packet->payload_bytes));
        assert_int_equal(decode(bytes, length, roce, packet), WIRE_OK);
        assert_int_not_equal(decode(bytes, rng_below(&rng, length), roce, nullptr), WIRE_OK);

        /* The ICRC leaves out fields that may change on the way; all of them stand before the destination QP.
         */
        size_t covered = roce ? headers_transport_bytes(&packet->headers, packet->payload_bytes) - 5 : length;
        bytes[length - 1 - rng_below(&rng, covered)] ^= 1 << rng_below(&rng, 8);
        assert_int_not_equal(decode(bytes, length, roce, nullptr), WIRE_OK);
        randomise(&bytes[rng_below(&rng, 24)], 1, &rng);
        assert_int_not_equal(decode(bytes, length, roce, nullptr), WIRE_OK);
        packet_free(packet);
    }
}

static void a_router_may_change_the_hop_limit(void **state)
{
    struct packet *packet = packet_new(0, true);
    uint8_t bytes[WIRE_MAX_BYTES];

    packet->headers = (struct headers){.has_grh = true, .operation = OP_SEND_ONLY, .grh.hop_limit = 9};
    size_t length = wire_encode_roce(packet, &(struct wire_ethernet){}, bytes);
    packet->headers.grh.hop_limit = --bytes[ETHERNET_BYTES + 7];
    assert_int_equal(decode(bytes, length, true, packet), WIRE_OK);
    packet_free(packet);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(soft_roce_frames_come_back_byte_for_byte),
        cmocka_unit_test(a_local_packet_has_the_specified_crcs),
        cmocka_unit_test(random_packets_survive_and_damage_shows),
        cmocka_unit_test(a_router_may_change_the_hop_limit),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
