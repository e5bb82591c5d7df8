#include "tests/gm/rig.h"

static void a_size_holds_eight_bytes_less_than_its_power_of_two(void **state)
{
    static const unsigned sizes[][2] = {{0, 3},  {1, 4},  {8, 4},     {9, 5},    {24, 5},
                                        {56, 6}, {57, 7}, {4088, 12}, {4089, 13}};

    for (size_t i = 0; i < sizeof(sizes) / sizeof(*sizes); i++)
        assert_int_equal(gm_min_size_for_length(sizes[i][0]), sizes[i][1]);
    for (unsigned size = gm_min_message_size(a->port); size < 32; size++) {
        assert_int_equal(gm_min_size_for_length(gm_max_length_for_size(size)), size);
        assert_int_equal(gm_min_size_for_length(gm_max_length_for_size(size) + 1), size + 1);
    }
}

static void reserved_taken_and_missing_ports_are_refused(void **state)
{
    struct gm_port *port;

    for (unsigned id = 0; id <= 3; id++)
        assert_int_equal(gm_open(&port, 0, id, "test", GM_API_VERSION_1_1), GM_BUSY);
    assert_int_equal(gm_open(&port, 0, gm_num_ports(a->port), "test", GM_API_VERSION_1_3),
                     GM_INVALID_PORT_NUMBER);
    assert_int_equal(gm_open(&port, 3, 2, "test", GM_API_VERSION), GM_NO_SUCH_DEVICE);
    end_close(a);
    assert_int_equal(gm_get_port_id(end_open(0, 2)->port), 2);
}

static void ids_names_and_addresses_agree(void **state)
{
    char address[6], seen[6], name[GM_MAX_HOST_NAME_LEN + 1], route[32];
    unsigned self, global, node, length;

    gm_get_node_id(b->port, &self);
    assert_int_equal(self, 1);
    gm_node_id_to_global_id(b->port, self, &global);
    assert_int_equal(gm_global_id_to_node_id(a->port, global, &node), GM_SUCCESS);
    assert_int_equal(node, node_of(a, 1));
    gm_get_unique_board_id(b->port, address);
    assert_memory_equal(address, "\x00\x60\xdd", 3);
    gm_node_id_to_unique_id(a->port, node, seen);
    assert_memory_equal(seen, address, 6);
    assert_int_equal(gm_unique_id_to_node_id(b->port, address, &self), GM_SUCCESS);
    assert_int_equal(self, 1);
    gm_get_mapper_unique_id(a->port, address);
    gm_get_mapper_unique_id(b->port, seen);
    assert_memory_equal(seen, address, 6);

    gm_get_host_name(a->port, name);
    assert_string_equal(name, "node0");
    assert_int_equal(gm_node_id_to_host_name_ex(a->port, 0, node, &name), GM_SUCCESS);
    assert_string_equal(name, "node0:1");
    assert_string_equal(gm_node_id_to_host_name(a->port, node), "node0:1");
    assert_int_equal(_gm_get_route(a->port, node, route, &length), GM_SUCCESS);
    assert_true(length == 1 ? route[0] == (char)0x81 : length == 6);

    gm_max_node_id_in_use(a->port, &node);
    assert_int_equal(node, 3);
    assert_null(gm_node_id_to_host_name(a->port, 4));
    assert_int_equal(gm_host_name_to_node_id(a->port, "node0:"), GM_NO_SUCH_NODE_ID);
    assert_int_equal(gm_global_id_to_node_id(a->port, 7, &node), GM_NO_MATCH);
}

static void reopen_as_gm_1(struct end *end)
{
    gm_close(end->port);
    assert_int_equal(gm_open(&end->port, end->board, end->id, "test", GM_API_VERSION_1_6), GM_SUCCESS);
}

static void gm_1_gives_a_node_one_id_everywhere(void **state)
{
    unsigned own_a, own_b, global, node;
    char address[6], name[GM_MAX_HOST_NAME_LEN];

    reopen_as_gm_1(a);
    reopen_as_gm_1(b);
    gm_get_node_id(a->port, &own_a);
    gm_get_node_id(b->port, &own_b);
    assert_int_not_equal(own_a, own_b);
    assert_int_equal(node_of(a, 1), own_b);
    assert_int_equal(node_of(b, 0), own_a);
    assert_int_equal(node_of(a, 2), node_of(b, 2));

    provide(a, 8, LOW);
    assert_int_equal(await(send_to(b, a, 8, LOW, 1)), GM_SUCCESS);
    assert_int_equal(gm_ntoh_u16(await_event(a, 0)->sender_node_id), own_b);

    gm_node_id_to_global_id(b->port, own_b, &global);
    gm_global_id_to_node_id(a->port, global, &node);
    assert_int_equal(node, own_b);
    gm_get_unique_board_id(b->port, address);
    gm_unique_id_to_node_id(a->port, address, &node);
    assert_int_equal(node, own_b);
    gm_get_host_name(b->port, name);
    assert_string_equal(gm_node_id_to_host_name(a->port, own_b), name);

    gm_max_node_id_in_use(b->port, &node);
    assert_int_equal(node, node_of(a, 2));
    assert_null(gm_node_id_to_host_name(b->port, node + 1));
    assert_null(gm_node_id_to_host_name(b->port, own_a + 0x10000));
}

static void counted_tokens_start_empty(void **state)
{
    assert_false(gm_alloc_send_token(a->port, LOW));
    gm_free_send_tokens(a->port, LOW, 2);
    gm_free_send_token(a->port, HIGH);
    assert_true(gm_alloc_send_token(a->port, LOW) && gm_alloc_send_token(a->port, LOW));
    assert_false(gm_send_token_available(a->port, LOW));
    assert_true(gm_send_token_available(a->port, HIGH));
}

static unsigned rung;

static void ring(void *digit)
{
    rung = rung * 10 + (unsigned)(uintptr_t)digit;
}

static void alarms_ring_in_order_and_wake_a_sleeper(void **state)
{
    gm_u64_t began = gm_ticks(a->port);
    gm_alarm_t alarms[4];

    for (uintptr_t i = 0; i < 4; i++) {
        gm_initialize_alarm(&alarms[i]);
        gm_set_alarm(a->port, &alarms[i], i ? 2000 * i : UINT64_MAX, ring, (void *)i);
    }
    gm_cancel_alarm(&alarms[2]);
    gm_set_alarm(a->port, &alarms[1], 8000, ring, (void *)1);
    while (rung < 10) {
        gm_recv_event_t *event = gm_blocking_receive_no_spin(a->port);

        assert_int_equal(GM_RECV_EVENT_TYPE(event), GM_ALARM_EVENT);
        gm_unknown(a->port, event);
    }
    assert_int_equal(rung, 31);
    assert_true(gm_ticks(a->port) - began >= 16000);
    gm_flush_alarm(a->port);
    assert_int_equal(GM_RECV_EVENT_TYPE(gm_blocking_receive(a->port)), _GM_FLUSHED_ALARM_EVENT);
    assert_int_equal(GM_RECV_EVENT_TYPE(gm_receive(a->port)), GM_NO_RECV_EVENT);
}

static void every_status_has_its_own_words(void **state)
{
    for (int i = 0; i < GM_NUM_STATUS_CODES; i++)
        for (int j = i + 1; j <= GM_NUM_STATUS_CODES; j++)
            assert_string_not_equal(gm_strerror((gm_status_t)i), gm_strerror((gm_status_t)j));
}

int test_library(void)
{
    const struct CMUnitTest library[] = {
        GM_TEST(a_size_holds_eight_bytes_less_than_its_power_of_two),
        GM_TEST(reserved_taken_and_missing_ports_are_refused),
        GM_TEST(ids_names_and_addresses_agree),
        GM_TEST(gm_1_gives_a_node_one_id_everywhere),
        GM_TEST(counted_tokens_start_empty),
        GM_TEST(alarms_ring_in_order_and_wake_a_sleeper),
        GM_TEST(every_status_has_its_own_words),
    };

    return cmocka_run_group_tests(library, nullptr, nullptr);
}
