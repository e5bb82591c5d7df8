/* The agents, the MAD layer and the SA, by the MADs that they answer. */
#include "tests/management/subnet.h"

#include "emu/agents/bits.h"
#include "fabric/base/rng.h"

enum {
    NO_ANSWER = -1,
    TEST_CLASS = UMAD_CLASS_VENDOR_RANGE2_START,
};

static int set_up(void **state)
{
    *state = subnet_new("fat-tree:8,radix=4");
    return 0;
}

static int tear_down(void **state)
{
    subnet_free(*state);
    return 0;
}

/* Sends a MAD from node0, overwrites it with the response and returns its status. */
static int exchange(struct emu *emu, uint16_t lid, void *mad)
{
    g_autoptr(GBytes) response = subnet_ask(
        emu, (struct mad_address){port_named(emu, "node0/P1"), .lid = lid, .qpn = 1}, mad, MAD_BYTES);

    if (!response)
        return NO_ANSWER;
    memcpy(mad, g_bytes_get_data(response, nullptr), MIN(MAD_BYTES, g_bytes_get_size(response)));
    return be16toh(((struct umad_hdr *)mad)->status) & ~UMAD_SMP_DIRECTION;
}

static int port_info(struct emu *emu, const char *name, uint8_t method, uint64_t mkey, ib_port_info_t *info)
{
    struct umad_smp smp = {1,
                           UMAD_CLASS_SUBN_LID_ROUTED,
                           1,
                           method,
                           .attr_id = htobe16(UMAD_SM_ATTR_PORT_INFO),
                           .attr_mod = htobe32(fabric_port(&emu->arena, port_named(emu, name))->number),
                           .mkey = htobe64(mkey)};

    ib_port_info_set_state_no_change(info);
    memcpy(smp.data, info, sizeof(*info));
    int status = exchange(emu, lid_named(emu, name), &smp);
    memcpy(info, smp.data, sizeof(*info));
    return status;
}

static void the_mkey_protects_by_level_until_its_lease_ends(void **state)
{
    struct emu *emu = *state;
    ib_port_info_t info = {}, seen = {};

    assert_int_equal(port_info(emu, "node5/P1", UMAD_METHOD_GET, 0, &info), 0);
    info.m_key = htobe64(77);
    info.m_key_lease_period = htobe16(30);
    for (uint8_t level = 0; level < 3; level++) {
        ib_port_info_set_mpb(&info, level);
        assert_int_equal(port_info(emu, "node5/P1", UMAD_METHOD_SET, 77, &info), 0);
        assert_int_equal(port_info(emu, "node5/P1", UMAD_METHOD_GET, 5, &seen), level < 2 ? 0 : NO_ANSWER);
        assert_true(level == 2 || be64toh(seen.m_key) == (level ? 0 : 77));
        seen = info;
        assert_int_equal(port_info(emu, "node5/P1", UMAD_METHOD_SET, 5, &seen), NO_ANSWER);
        info.m_key_violations = UINT16_MAX;
    }
    subnet_run(emu, 30 * NS_PER_S);
    assert_int_equal(port_info(emu, "node5/P1", UMAD_METHOD_GET, 5, &seen), 0);
    assert_int_equal(be64toh(seen.m_key), 77);
    assert_int_equal(be16toh(seen.m_key_violations), 4);
}

static void a_bad_set_changes_nothing(void **state)
{
    struct emu *emu = *state;
    ib_port_info_t before = {};

    port_info(emu, "node5/P1", UMAD_METHOD_GET, 0, &before);
    ib_port_info_t wanted = before;
    wanted.base_lid = htobe16(99);
    wanted.link_width_enabled = IB_LINK_WIDTH_ACTIVE_12X;
    assert_int_equal(port_info(emu, "node5/P1", UMAD_METHOD_SET, 0, &wanted), UMAD_STATUS_INVALID_ATTR_VALUE);
    assert_int_equal(wanted.base_lid, before.base_lid);
}

/* Debian's diagnostics predate XDR. The offsets are those of libibmad's field table. */
static void xdr_shows_in_the_second_extended_speed_fields(void **state)
{
    struct emu *emu =
        subnet_new("Ca 1 \"node0\"\n[1] \"node1\"[1] # 4xXDR\n\nCa 1 \"node1\"\n[1] \"node0\"[1] # 4xXDR\n");
    ib_port_info_t info = {};

    assert_int_equal(port_info(emu, "node1/P1", UMAD_METHOD_GET, 0, &info), 0);
    assert_int_equal(get_bits(&info, 449, 2), 1);
    assert_int_equal(get_bits(&info, 451, 2), 1);
    assert_int_equal(get_bits(&info, 453, 3), 1);
    assert_int_equal(get_bits(&info, 496, 4), 8); /* To older tools it is NDR. */
    subnet_free(emu);
}

static void counters_saturate_and_reset_one_by_one(void **state)
{
    struct emu *emu = *state;
    uint64_t *counters = port_counters(&emu->arena, port_named(emu, "leaf3/P1"));
    ib_perfmgt_mad_t mad = {{1, UMAD_CLASS_PERF_MGMT, 1, UMAD_METHOD_GET, .attr_id = IB_MAD_ATTR_PORT_CNTRS},
                            .data = {0, 1}},
                     request = mad;
    ib_port_counters_t *basic = (void *)mad.data;
    ib_port_counters_ext_t *extended = (void *)mad.data;

    counters[COUNTER_XMIT_BYTES] = UINT64_C(1) << 40;
    counters[COUNTER_LINK_DOWNED] = 256;
    counters[COUNTER_SYMBOL_ERRORS] = 65534;
    counters[COUNTER_BUFFER_OVERRUNS] = 16;
    assert_int_equal(exchange(emu, lid_named(emu, "leaf3"), &mad), 0);
    assert_int_equal(basic->xmit_data, UINT32_MAX);
    assert_int_equal(basic->link_downed, 255);
    assert_int_equal(be16toh(basic->symbol_err_cnt), 65534);
    assert_int_equal(basic->link_int_buffer_overrun, 0x0f);

    mad = request;
    mad.header.method = UMAD_METHOD_SET;
    basic->counter_select = htobe16(1 << 2);
    assert_int_equal(exchange(emu, lid_named(emu, "leaf3"), &mad), 0);
    mad = request;
    mad.header.attr_id = IB_MAD_ATTR_PORT_CNTRS_EXT;
    assert_int_equal(exchange(emu, lid_named(emu, "leaf3"), &mad), 0);
    assert_int_equal(be64toh(extended->xmit_data), UINT64_C(1) << 38);
    assert_int_equal(extended->link_downed, 0);
    assert_int_equal(be64toh(extended->symbol_err_cnt), 65534);
}

struct listener {
    struct mad_agent agent;
    GArray *traps;
    GBytes *last;
};

static void on_report(struct mad_agent *agent, const struct mad *mad)
{
    struct umad_sa_packet packet = *(const struct umad_sa_packet *)mad->data;
    ib_mad_notice_attr_t notice;

    memcpy(&notice, packet.data, sizeof(notice));
    uint16_t trap = be16toh(notice.g_or_v.generic.trap_num);
    g_array_append_val(container_of(agent, struct listener, agent)->traps, trap);
    packet.mad_hdr.method = UMAD_METHOD_REPORT_RESP;
    mad_reply(agent, mad, &packet, sizeof(packet));
}

static struct umad_sa_packet sa_packet(uint8_t method, uint16_t attribute, __be64 components)
{
    return (struct umad_sa_packet){
        {1, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, method, .attr_id = htobe16(attribute)},
        .comp_mask = components};
}

static void subscribers_hear_each_trap_once(void **state)
{
    static const uint16_t expected[] = {UMAD_SM_LINK_STATE_CHANGED_TRAP, UMAD_SM_GID_OUT_OF_SERVICE_TRAP,
                                        UMAD_SM_LINK_STATE_CHANGED_TRAP, UMAD_SM_GID_IN_SERVICE_TRAP,
                                        UMAD_SM_BAD_PKEY_TRAP};
    struct emu *emu = *state;
    struct listener listener = {{port_named(emu, "node0/P1"), UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION,
                                 .methods = {1 << UMAD_METHOD_REPORT}, .receive = on_report},
                                g_array_new(false, false, sizeof(uint16_t))};
    struct umad_sa_packet packet = sa_packet(UMAD_METHOD_SET, UMAD_ATTR_INFORM_INFO, 0);

    *(ib_inform_info_t *)packet.data = (ib_inform_info_t){
        .lid_range_begin = 0xffff,
        .is_generic = 1,
        .subscribe = 1,
        .trap_type = 0xffff,
        .g_or_v.generic = {.trap_num = 0xffff, .node_type_msb = 0xff, .node_type_lsb = 0xffff}};
    assert_int_equal(mad_register(emu, &listener.agent), 0);
    assert_int_equal(exchange(emu, lid_named(emu, "spine1"), &packet), 0);
    subnet_break(emu, "link-down node7/P1 for 5s");
    subnet_run(emu, 10 * NS_PER_S);
    for (int i = 0; i < 100; i++)
        fabric_count_pkey_violation(emu->fabric, port_named(emu, "node3/P1"), &(struct headers){.pkey = 5});
    subnet_run(emu, 10 * NS_PER_S);
    assert_int_equal(listener.traps->len, G_N_ELEMENTS(expected));
    assert_memory_equal(listener.traps->data, expected, sizeof(expected));
    mad_unregister(&listener.agent);
    g_array_unref(listener.traps);
}

static void a_path_is_as_good_as_its_worst_link(void **state)
{
    struct emu *emu = *state;
    struct umad_sa_packet request = sa_packet(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC,
                                              IB_PR_COMPMASK_SLID | IB_PR_COMPMASK_DLID),
                          packet;
    const ib_path_rec_t *path = (void *)packet.data;

    subnet_break(emu, "degrade node7/P1 to 1xQDR");
    subnet_run(emu, NS_PER_S);
    *(ib_path_rec_t *)request.data = (ib_path_rec_t){.slid = htobe16(1), .dlid = htobe16(8)};
    packet = request;
    assert_int_equal(exchange(emu, lid_named(emu, "spine1"), &packet), 0);
    assert_int_equal(ib_path_rec_rate(path), IB_PATH_RECORD_RATE_10_GBS);
    assert_int_equal(ib_path_rec_mtu(path), IB_MTU_LEN_4096);

    request.comp_mask |= IB_PR_COMPMASK_RATESELEC | IB_PR_COMPMASK_RATE;
    ((ib_path_rec_t *)request.data)->rate =
        umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_LESS_THAN, IB_PATH_RECORD_RATE_10_GBS);
    packet = request;
    assert_int_equal(exchange(emu, lid_named(emu, "spine1"), &packet), 0);
    assert_int_equal(ib_path_rec_rate(path), IB_PATH_RECORD_RATE_5_GBS);

    ((ib_path_rec_t *)request.data)->rate =
        umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_GREATER_THAN, IB_PATH_RECORD_RATE_10_GBS);
    assert_int_equal(exchange(emu, lid_named(emu, "spine1"), &request), be16toh(IB_SA_MAD_STATUS_NO_RECORDS));
}

static void on_message(struct mad_agent *agent, const struct mad *mad)
{
    struct listener *listener = container_of(agent, struct listener, agent);

    assert_null(listener->last);
    listener->last = g_bytes_new(mad->data, mad->bytes);
}

static void rmpp_delivers_any_length_once_over_a_lossy_link(void **state)
{
    enum {
        HEADER = offsetof(struct umad_vendor_packet, data),
        SEGMENT = UMAD_LEN_VENDOR_DATA
    };
    static const size_t lengths[] = {0, 1, SEGMENT, SEGMENT + 1, 65 * SEGMENT, 65 * SEGMENT + 1, 40000};
    struct emu *emu = *state;
    struct mad_agent sender = {port_named(emu, "node0/P1"), .rmpp = true};
    struct listener receiver = {{port_named(emu, "node7/P1"),
                                 TEST_CLASS,
                                 1,
                                 1,
                                 {1 << UMAD_METHOD_SEND},
                                 .rmpp = true,
                                 .receive = on_message}};
    struct rng rng = {1};

    mad_register(emu, &sender);
    mad_register(emu, &receiver.agent);
    subnet_break(emu, "drop 10% on node7/P1");
    for (size_t i = 0; i < 4 * G_N_ELEMENTS(lengths); i++) {
        size_t length = lengths[i % G_N_ELEMENTS(lengths)];
        g_autofree uint8_t *message = g_malloc(MAD_BYTES + length);
        struct mad_request request = {NS_PER_MS, 20};

        *(struct umad_vendor_packet *)message =
            (struct umad_vendor_packet){{1, TEST_CLASS, 1, UMAD_METHOD_SEND, .tid = mad_new_tid(&sender)},
                                        {.rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE},
                                        .oui = {0, 0, 1}};
        for (size_t byte = 0; byte < length; byte++)
            message[HEADER + byte] = (uint8_t)rng_next(&rng);
        mad_send(&sender, &(struct mad){{sender.port, .lid = 8, .qpn = 1}, message, HEADER + length},
                 &request);
        subnet_run(emu, NS_PER_S);
        assert_null(request.transfer);
        assert_non_null(receiver.last);
        assert_int_equal(g_bytes_get_size(receiver.last), HEADER + length);
        assert_memory_equal((const char *)g_bytes_get_data(receiver.last, nullptr) + HEADER, message + HEADER,
                            length);
        g_clear_pointer(&receiver.last, g_bytes_unref);
    }
    assert_true(fabric_totals(emu->fabric).lost_packets > 0);
    mad_unregister(&sender);
    mad_unregister(&receiver.agent);
}

#define on_subnet(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        on_subnet(the_mkey_protects_by_level_until_its_lease_ends),
        on_subnet(a_bad_set_changes_nothing),
        cmocka_unit_test(xdr_shows_in_the_second_extended_speed_fields),
        on_subnet(counters_saturate_and_reset_one_by_one),
        on_subnet(subscribers_hear_each_trap_once),
        on_subnet(a_path_is_as_good_as_its_worst_link),
        on_subnet(rmpp_delivers_any_length_once_over_a_lossy_link),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
