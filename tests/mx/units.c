/* MX's packet layouts, sequence numbers and match table. */
#include "drivers/mx/match.h"
#include "drivers/mx/wire.h"
#include "fabric/base/rng.h"
#include "tests/mx/check.h"

#include <stdio.h>
#include <stdlib.h>

static const struct wire_header sample = {.match = 0x1011121314151617,
                                          .session = 0x20212223,
                                          .src_session = 0x24252627,
                                          .key = 0x28292a2b,
                                          .acknum = 0x2c2d2e2f,
                                          .total_length = 0x30313233,
                                          .pull_handle = 0x34353637,
                                          .magic = 0x38393a3b,
                                          .frame_index = 0x3c3d3e3f,
                                          .offset = 0x40414243,
                                          .length = 0x0045,
                                          .seqnum = 0x4647,
                                          .piggyack = 0x4849,
                                          .peer_index = 0x4a4b,
                                          .frame_length = 0x004d,
                                          .first_frame_offset = 0x4e4f,
                                          .rdma_offset = 0x5051,
                                          .dst_endpoint = 1,
                                          .src_endpoint = 2,
                                          .src_generation = 3,
                                          .short_length = 16,
                                          .frame_seqnum = 5,
                                          .fragment_log = 12,
                                          .rdma_id = 6,
                                          .rdma_seqnum = 7,
                                          .is_reply = 1,
                                          .connect_seqnum = 9,
                                          .status = 11,
                                          .truc_kind = 0x55,
                                          .wish = 1};

/* Written out from MXoE's layout, four bytes to a group. */
static void bodies_have_the_mxoe_layout(void **state)
{
    static const struct {
        uint8_t type;
        const char *bytes;
    } layouts[] = {
        {37, "25010203 00450000 46474849 10111213 14151617 20212223"},
        {38, "26010203 00450000 46474849 10111213 14151617 20212223"},
        {39, "27010203 00450000 46474849 10111213 14151617 20212223 004d050c 00000000"},
        {40, "28010203 00450000 46474849 10111213 14151617 20212223 30313233 06075051"},
        {41, "29010203 20212223 30313233 06075051 34353637 38393a3b 4e4f004d 3c3d3e3f"},
        {42, "2a05004d 40414243 34353637 38393a3b"},
        {43, "2b010203 20212223 30313233 06070000 00004647 48490000"},
        {36, "24010203 10000000 46474a4b 00000000 24252627 28292a2b 48490109 0b000000"},
        {35, "23010203 10000000 20212223 55004849 24252627 2c2d2e2f 46470100"},
        {44, "2c02030b 00000000 00014a4b 46470000"},
        {45, "2d02030b 00000000 34353637 38393a3b"},
        {4, "04104a4b 00000000 38393a3b 00000000"},
    };

    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++) {
        struct wire_header header = sample;
        uint8_t body[WIRE_MAX_HEADER_BYTES];
        char text[80], *end = text;

        header.type = layouts[i].type;
        for (unsigned at = 0, bytes = wire_encode(&header, body); at < bytes; at++)
            end += sprintf(end, "%s%02x", at && at % 4 == 0 ? " " : "", body[at]);
        assert_string_equal(text, layouts[i].bytes);
    }
}

static void any_bytes_decode_within_bounds_and_encode_back(void **state)
{
    struct rng rng = rng_stream(1, "mx wire", 0);
    unsigned accepted = 0;

    for (unsigned round = 0; round < 20000; round++) {
        uint32_t length = rng_below(&rng, 80);
        uint8_t *body = malloc(length + 1), again[WIRE_MAX_HEADER_BYTES];
        struct wire_header header;

        for (uint32_t i = 0; i < length; i++)
            body[i] = !i ? rng_below(&rng, 48) : rng_below(&rng, 2) ? 0 : rng_below(&rng, 256);
        unsigned bytes = wire_decode(&header, body, length);

        if (bytes) {
            accepted++;
            assert_true(bytes + wire_data_bytes(&header) <= length);
            assert_int_equal(wire_encode(&header, again), bytes);
            for (unsigned i = 0; i < bytes; i++)
                assert_true(again[i] == body[i] || !again[i]);
        }
        free(body);
    }
    assert_in_range(accepted, 1000, 10000);
}

static void sequence_numbers_wrap_within_their_generation(void **state)
{
    uint16_t last = seq_first(2) | SEQ_COUNT_MASK;

    assert_int_equal(seq_next(last), seq_first(2));
    assert_int_equal(seq_ahead(seq_next(last), last), 1);
    assert_int_equal(seq_ahead(last, seq_next(last)), -1);
    assert_int_equal(seq_ahead(8191, 0), 8191);
    assert_int_equal(seq_ahead(8192, 0), -8192);
}

static void the_table_finds_what_a_linear_search_would(void **state)
{
    enum {
        ROUNDS = 3000
    };
    static struct match_entry entries[ROUNDS];
    static bool present[ROUNDS];
    struct rng rng = rng_stream(1, "mx match", 0);
    struct match_table table = {};

    for (unsigned count = 0; count < ROUNDS; count++) {
        uint64_t value = rng_below(&rng, 1024);
        unsigned first = 0;

        entries[count].mask = rng_below(&rng, 8) ? UINT64_MAX : rng_below(&rng, 32) << 5;
        entries[count].bits = rng_below(&rng, 1024) & entries[count].mask;
        match_insert(&table, &entries[count]);
        present[count] = true;
        while (first <= count && !(present[first] && (value & entries[first].mask) == entries[first].bits))
            first++;
        assert_ptr_equal(match_find(&table, value), first <= count ? &entries[first] : nullptr);
        if (first <= count && rng_below(&rng, 2)) {
            match_remove(&table, &entries[first]);
            present[first] = false;
        }
    }
    match_destroy(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bodies_have_the_mxoe_layout),
        cmocka_unit_test(any_bytes_decode_within_bounds_and_encode_back),
        cmocka_unit_test(sequence_numbers_wrap_within_their_generation),
        cmocka_unit_test(the_table_finds_what_a_linear_search_would),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
