/* The reader of partitions.conf. */
#include "emu/sm/partitions.h"

#include "tests/management/subnet.h"

#define NODE(number) (UINT64_C(0x0002c90300000101) + UINT64_C(0x100) * (number))

static struct partitions *parse(const char *text, GError **error)
{
    struct text_file file;

    assert_true(text_file_from_bytes(&file, "conf", text, strlen(text), nullptr));
    struct partitions *partitions = partitions_parse(&file, error);
    text_file_clear(&file);
    return partitions;
}

static void assert_pkeys(const struct partitions *partitions, uint64_t guid, enum topo_kind kind,
                         const char *wanted)
{
    g_autoptr(GString) seen = g_string_new(nullptr);
    uint16_t pkeys[8];

    for (unsigned i = 0, count = partitions_of_port(partitions, guid, kind, false, pkeys, 8); i < count; i++)
        g_string_append_printf(seen, "%s%04x", i ? " " : "", pkeys[i]);
    assert_string_equal(seen->str, wanted);
}

static void a_sites_file_gives_each_port_its_keys(void **state)
{
    struct partitions *partitions = partitions_load(SAMPLE, nullptr);

    assert_pkeys(partitions, NODE(0), TOPO_ADAPTER, "8020 7fff 8010");
    assert_pkeys(partitions, NODE(1), TOPO_ADAPTER, "7fff 8010");
    assert_pkeys(partitions, NODE(2), TOPO_ADAPTER, "8020 7fff 0010");
    assert_pkeys(partitions, NODE(3), TOPO_ADAPTER, "0020 7fff 0010");
    assert_pkeys(partitions, 1, TOPO_SWITCH, "ffff");

    const struct umad_sa_mcmember_record *groups = (void *)partitions->groups->data;
    assert_int_equal(partitions->groups->len, 3);
    assert_int_equal(groups[0].mtu, 5);
    assert_int_equal(groups[0].rate, 16);
    assert_int_equal(be32toh(groups[1].sl_flow_hop) >> 28, 1);
    assert_memory_equal(groups[2].mgid, ((uint8_t[16]){0xff, 0x12, 0x40, 0x1b, 0x80, 0x10, [15] = 0x16}), 16);
    assert_int_equal(be32toh(groups[2].qkey), 0x77);
    partitions_free(partitions);
}

static void with_no_rule_for_it_the_default_partition_is_limited(void **state)
{
    struct partitions *partitions = parse("a : ALL_CAS=full; 0x300:\u00a0ALL;b:5;\n", nullptr);

    assert_pkeys(partitions, 5, TOPO_ADAPTER, "7fff 8001 0300 0002");
    assert_pkeys(partitions, 6, TOPO_SWITCH, "7fff 0300");
    partitions_free(partitions);
}

static void mistakes_get_their_line_and_cause(void **state)
{
    static const char *const cases[][2] = {
        {"a=0x10000 : ALL;", "conf:1: '0x10000' is not a valid P_Key"},
        {"\n\na, mtu=6 : ALL;", "conf:3: '6' is not a valid mtu"},
        {"a, ipoob : ALL;", "conf:1: unknown partition flag 'ipoob'"},
        {"a :\nALL=fool;", "conf:2: membership is full, limited or both, not 'fool'"},
        {"a=1;", "conf:1: partition 0x1 needs a ':' before its members"},
        {"a=1 : ALL\nb=2 : ALL;", "conf:2: 'b' is neither a port GUID nor a keyword: is a ';' missing?"},
        {"a=1 : mgid=fe80::1;", "conf:1: 'fe80::1' is not a multicast GID"},
        {"a=1 : mgid=ff12:401b:8002::1;", "conf:1: ff12:401b:8002::1 is not in partition 0x1"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = nullptr;
        assert_null(parse(cases[i][0], &error));
        assert_string_equal(error->message, cases[i][1]);
    }
}

static void a_file_past_the_limits_is_refused(void **state)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    g_autoptr(GError) error = nullptr;

    for (int i = 1; i < 4096; i++)
        g_string_append_printf(text, "p%d : ALL;\n", i);
    partitions_free(parse(text->str, nullptr));
    assert_null(parse(g_string_append(text, "last : ALL;")->str, &error));
    assert_string_equal(error->message, "conf:4096: more than 4096 partitions");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sites_file_gives_each_port_its_keys),
        cmocka_unit_test(with_no_rule_for_it_the_default_partition_is_limited),
        cmocka_unit_test(mistakes_get_their_line_and_cause),
        cmocka_unit_test(a_file_past_the_limits_is_refused),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
