/* Properties of the CM codec. capture.sh has Wireshark check where the fields lie. */
#include "tests/cm/harness.h"

#include "emu/cm/message.h"
#include "fabric/base/rng.h"

#include <string.h>

static void decoding_keeps_all_that_encoding_writes(void **state)
{
    struct rng rng = rng_stream(1, "messages", 0);

    for (unsigned round = 0; round < 2000; round++) {
        struct cm_message noise, first, second;
        struct umad_packet mad, again;

        for (size_t i = 0; i < sizeof(noise); i++)
            ((uint8_t *)&noise)[i] = (uint8_t)rng_next(&rng);
        noise.attribute = UMAD_CM_ATTR_REQ + round % (UMAD_CM_ATTR_LAP - UMAD_CM_ATTR_REQ);
        cm_message_encode(&noise, &mad);
        assert_true(cm_message_decode(&mad, &first));
        assert_int_equal(first.tid, noise.tid);
        assert_int_equal(first.qpn, first.qpn ? noise.qpn & 0xffffff : 0);
        assert_int_equal(first.vendor_id, first.vendor_id ? noise.vendor_id & 0xffffff : 0);
        assert_memory_equal(first.private_data, noise.private_data, cm_private_bytes(noise.attribute));
        cm_message_encode(&first, &again);
        assert_memory_equal(&mad, &again, sizeof(mad));

        mad.mad_hdr.attr_id = htobe16((uint16_t)(UMAD_CM_ATTR_LAP + round));
        assert_false(cm_message_decode(&mad, &second));
    }
}

/* No field may spill into its neighbour: a lone member that is all ones comes back alone. */
static void fields_do_not_overlap(void **state)
{
    for (unsigned attribute = UMAD_CM_ATTR_REQ; attribute < UMAD_CM_ATTR_LAP; attribute++)
        for (size_t at = offsetof(struct cm_message, local_id);
             at < offsetof(struct cm_message, private_data); at += sizeof(uint32_t)) {
            struct cm_message lone = {.attribute = attribute}, decoded, blank = lone;
            struct umad_packet mad;

            memset((char *)&lone + at, 0xff, sizeof(uint32_t));
            cm_message_encode(&lone, &mad);
            assert_true(cm_message_decode(&mad, &decoded));
            memset((char *)&decoded + at, 0, sizeof(uint32_t));
            assert_memory_equal(&decoded, &blank,
                                offsetof(struct cm_message, private_data) + CM_MAX_PRIVATE_BYTES);
        }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(decoding_keeps_all_that_encoding_writes),
        cmocka_unit_test(fields_do_not_overlap),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
