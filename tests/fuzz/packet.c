/* Any bytes, as an InfiniBand packet or a RoCE frame, give an error or a packet that survives a round trip.
 */
#include "fabric/ib/wire.h"

#include "tests/fuzz/fuzz.h"

#include <assert.h>

static void expect_same(struct packet *first, struct packet *second)
{
    assert(first->payload_bytes == second->payload_bytes);
    assert(first->headers.psn == second->headers.psn &&
           first->headers.operation == second->headers.operation);
    assert(memcmp(first->payload, second->payload, first->payload_bytes) == 0);
    packet_free(first);
    packet_free(second);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct wire_ethernet ethernet;
    struct packet *first, *second;
    uint8_t again[WIRE_MAX_BYTES];

    if (wire_decode_ib(data, bytes, &first) == WIRE_OK) {
        enum wire_error error = wire_decode_ib(again, wire_encode_ib(first, again), &second);

        assert(error == WIRE_OK);
        expect_same(first, second);
    }
    if (wire_decode_roce(data, bytes, &ethernet, &first) == WIRE_OK) {
        enum wire_error error =
            wire_decode_roce(again, wire_encode_roce(first, &ethernet, again), &ethernet, &second);

        assert(error == WIRE_OK);
        expect_same(first, second);
    }
    return 0;
}
