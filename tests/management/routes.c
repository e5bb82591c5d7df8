/* The built-in manager's LIDs and routes, read back from the switches' tables. */
#include "tests/management/subnet.h"

#include "emu/kernel/mad_sa.h"
#include "fabric/base/rng.h"

enum {
    MAX_PORTS = 64
};

static bool is_up(const struct emu *emu, uint32_t index)
{
    const struct port_info *port = fabric_port(&emu->arena, index);

    return end_port_of(&emu->arena, index) == index && port->state == PORT_ACTIVE && port->sm_lid;
}

static uint32_t host_port_at(const struct emu *emu, uint32_t host)
{
    return emu->topology->nodes[emu->topology->hosts[host].adapters[0]].first_port + 1;
}

/* Labels each node with the lowest that live cables join it to. */
static uint32_t *find_islands(const struct emu *emu)
{
    uint32_t *island = g_new(uint32_t, emu->topology->node_count);

    for (uint32_t node = 0; node < emu->topology->node_count; node++)
        island[node] = node;
    for (bool changed = true; changed;) {
        changed = false;
        for (uint32_t index = 0; index < emu->topology->port_count; index++) {
            const struct port_info *port = fabric_port(&emu->arena, index);
            if (port->peer == IB_NONE || port->state == PORT_DOWN)
                continue;
            assert_int_equal(port->state, PORT_ACTIVE);
            uint32_t far = island[fabric_port(&emu->arena, port->peer)->node];
            changed |= far < island[port->node];
            island[port->node] = MIN(island[port->node], far);
        }
    }
    return island;
}

/* `waits[p]` has a bit for each port of the next switch that packets which left by p may wait for. */
static void assert_no_loop_from(const struct emu *emu, const uint64_t *waits, uint8_t *marks, uint32_t index)
{
    enum {
        ON_PATH = 1,
        DONE
    };

    assert_int_not_equal(marks[index], ON_PATH);
    if (marks[index] == DONE || !waits[index])
        return;
    marks[index] = ON_PATH;
    uint32_t next_switch = end_port_of(&emu->arena, fabric_port(&emu->arena, index)->peer);
    for (unsigned number = 0; number < MAX_PORTS; number++)
        if (waits[index] >> number & 1)
            assert_no_loop_from(emu, waits, marks, next_switch + number);
    marks[index] = DONE;
}

static void assert_routes_sound(const struct emu *emu)
{
    uint32_t count = emu->topology->port_count;
    g_autofree uint32_t *island = find_islands(emu);
    g_autofree uint64_t *waits = g_new0(uint64_t, count);
    g_autofree uint8_t *marks = g_new0(uint8_t, count);
    struct lid_route route;

    for (uint32_t from = 0; from < count; from++) {
        for (uint32_t to = 0; is_up(emu, from) && to < count; to++) {
            const struct port_info *target = fabric_port(&emu->arena, to);
            if (!is_up(emu, to) || island[target->node] != island[fabric_port(&emu->arena, from)->node])
                continue;
            for (unsigned offset = 0; offset < 1U << target->lmc; offset++) {
                uint32_t arrival = follow_lid(&emu->arena, from, (uint16_t)(target->lid + offset), &route);
                assert_int_not_equal(arrival, IB_NONE);
                assert_int_equal(end_port_of(&emu->arena, arrival), to);
                for (unsigned hop = 1; hop < route.hop_count; hop++)
                    waits[route.hops[hop - 1]] |= UINT64_C(1)
                                                  << fabric_port(&emu->arena, route.hops[hop])->number;
            }
        }
    }
    for (uint32_t index = 0; index < count; index++)
        assert_no_loop_from(emu, waits, marks, index);
}

static void generated_fabrics_are_routed_without_credit_loops(void **state)
{
    static const char *const sources[] = {"pair",      "star:5",      "fat-tree:50,radix=8", "fat-tree:40",
                                          "torus:5x5", "torus:3x4x2", "dragonfly:5"};

    for (size_t i = 0; i < G_N_ELEMENTS(sources); i++) {
        struct emu *emu = subnet_new(sources[i]);
        for (uint32_t host = 0; host < emu->topology->host_count; host++)
            assert_true(is_up(emu, host_port_at(emu, host)));
        assert_routes_sound(emu);
        subnet_free(emu);
    }
}

/* Switches cabled at random, to themselves too, and not always in one piece. */
static char *random_fabric(struct rng *rng)
{
    enum {
        PORTS = 6
    };
    unsigned count = 2 + (unsigned)rng_below(rng, 14), ends = count * PORTS, hosts = 0;
    g_autofree unsigned *peers = g_new0(unsigned, ends);
    GString *text = g_string_new(nullptr), *adapters = g_string_new(nullptr);

    for (unsigned tries = count + (unsigned)rng_below(rng, 2 * count); tries; tries--) {
        unsigned one = (unsigned)rng_below(rng, ends), other = (unsigned)rng_below(rng, ends);
        if (one != other && one % PORTS && other % PORTS && !peers[one] && !peers[other]) {
            peers[one] = other;
            peers[other] = one;
        }
    }
    for (unsigned end = 0; end < ends; end++) {
        if (end % PORTS == 0)
            g_string_append_printf(text, "\nSwitch %d \"s%u\"\n", PORTS, end / PORTS);
        if (peers[end]) {
            g_string_append_printf(text, "[%u] \"s%u\"[%u]\n", end % PORTS + 1, peers[end] / PORTS,
                                   peers[end] % PORTS + 1);
        } else if (end == 0 || rng_below(rng, 4) == 0) {
            g_string_append_printf(text, "[%u] \"h%u\"[1]\n", end % PORTS + 1, hosts);
            g_string_append_printf(adapters, "\nHca 1 \"h%u\"\n[1] \"s%u\"[%u]\n", hosts++, end / PORTS,
                                   end % PORTS + 1);
        }
    }
    g_string_append(text, adapters->str);
    g_string_free(adapters, true);
    return g_string_free(text, false);
}

static void any_graph_stays_routed_as_cables_come_and_go(void **state)
{
    for (uint64_t seed = 0; seed < 40; seed++) {
        struct rng rng = rng_stream(seed, "routes", 0);
        g_autofree char *text = random_fabric(&rng);
        struct emu *emu = subnet_new(text);
        for (int change = 0; change < 8; change++) {
            assert_routes_sound(emu);
            uint32_t port = (uint32_t)rng_below(&rng, emu->topology->port_count);
            (change % 4 == 3 ? fabric_retrain_link : fabric_disable_link)(emu->fabric, port);
            subnet_run(emu, NS_PER_S);
        }
        subnet_free(emu);
    }
}

/* The most flows that share a cable when each host sends to the one `shift` further on. */
static unsigned worst_sharing(const struct emu *emu, uint32_t shift, unsigned longest)
{
    g_autofree unsigned *flows = g_new0(unsigned, emu->topology->port_count);
    uint32_t count = emu->topology->host_count;
    struct lid_route route;
    unsigned worst = 0;

    for (uint32_t host = 0; host < count; host++) {
        uint32_t to = host_port_at(emu, (host + shift) % count);
        assert_int_equal(
            follow_lid(&emu->arena, host_port_at(emu, host), fabric_port(&emu->arena, to)->lid, &route), to);
        assert_in_range(route.hop_count, 2, longest);
        for (unsigned hop = 0; hop < route.hop_count; hop++) {
            flows[route.hops[hop]]++;
            worst = MAX(worst, flows[route.hops[hop]]);
        }
    }
    return worst;
}

static void a_fat_tree_carries_every_shift_without_sharing_a_cable(void **state)
{
    static const struct {
        const char *source;
        unsigned longest;
    } trees[] = {{"fat-tree:32,radix=8", 4},
                 {"fat-tree:16,radix=8", 4},
                 {"fat-tree:128,radix=8", 6},
                 {"fat-tree:64,radix=8", 6}};

    for (size_t i = 0; i < G_N_ELEMENTS(trees); i++) {
        struct emu *emu = subnet_new(trees[i].source);
        for (uint32_t shift = 1; shift < emu->topology->host_count; shift++)
            assert_int_equal(worst_sharing(emu, shift, trees[i].longest), 1);
        subnet_free(emu);
    }
}

static void a_lost_cable_costs_only_its_own_leaf(void **state)
{
    struct emu *emu = subnet_new("fat-tree:32,radix=8");
    struct lid_route route;
    uint64_t uplinks = 0;

    subnet_break(emu, "link-down leaf0/P5");
    subnet_run(emu, NS_PER_S);
    assert_in_range(worst_sharing(emu, 4, 4), 1, 2);
    for (uint32_t host = 8; host < 12; host++) {
        follow_lid(&emu->arena, port_named(emu, "node4/P1"),
                   fabric_port(&emu->arena, host_port_at(emu, host))->lid, &route);
        uplinks |= UINT64_C(1) << fabric_port(&emu->arena, route.hops[1])->number;
    }
    assert_int_equal(__builtin_popcountll(uplinks), 4);
    subnet_free(emu);
}

static void a_files_lids_are_kept_where_they_are_valid(void **state)
{
    struct emu *emu =
        subnet_new("Switch 8 \"one\" # \"one\" base port 0 lid 300 lmc 0\n"
                   "[1] \"a\"[1]\n[2] \"b\"[1]\n[3] \"c\"[1]\n[7] \"two\"[7]\n[8] \"two\"[8]\n\n"
                   "Switch 8 \"two\"\n[1] \"d\"[1]\n[7] \"one\"[7]\n[8] \"one\"[8]\n\n"
                   "Ca 1 \"a\"\n[1] \"one\"[1] # lid 40 lmc 1\n\n"
                   "Ca 1 \"b\"\n[1] \"one\"[2] # lid 41 lmc 0\n\n"
                   "Ca 1 \"c\"\n[1] \"one\"[3] # lid 7 lmc 2\n\n"
                   "Ca 1 \"d\"\n[1] \"two\"[1] # lid 1 lmc 0\n");
    struct lid_route first, second;

    assert_int_equal(lid_named(emu, "one"), 300);
    assert_int_equal(lid_named(emu, "a/P1"), 40);
    assert_int_equal(lid_named(emu, "d/P1"), 1);
    assert_int_equal(lid_named(emu, "b/P1"), 2); /* Its own is one of a's. */
    assert_int_equal(lid_named(emu, "c/P1"), 4); /* Its own is not aligned. */
    assert_routes_sound(emu);
    follow_lid(&emu->arena, port_named(emu, "d/P1"), 40, &first);
    follow_lid(&emu->arena, port_named(emu, "d/P1"), 41, &second);
    assert_int_not_equal(first.hops[1], second.hops[1]);
    subnet_free(emu);
}

static void the_manager_outlives_its_switch(void **state)
{
    struct emu *emu = subnet_new("fat-tree:8,radix=4");
    const struct port_info *port = fabric_port(&emu->arena, port_named(emu, "node0/P1"));

    assert_int_equal(port->sm_lid, lid_named(emu, "spine1"));
    subnet_break(emu, "switch-down spine1");
    subnet_run(emu, NS_PER_S);
    assert_int_equal(port->sm_lid, lid_named(emu, "spine0"));
    assert_int_equal(port->lid, 1);
    assert_routes_sound(emu);
    subnet_free(emu);
}

/* Counts the copies that each adapter port would get. */
static void flood(const struct emu *emu, uint32_t out, uint16_t lid, unsigned depth, unsigned *copies)
{
    const struct port_info *in = fabric_port(&emu->arena, fabric_port(&emu->arena, out)->peer);
    const struct node_info *node = fabric_node(&emu->arena, in->node);

    assert_in_range(depth, 0, UMAD_SMP_MAX_HOPS);
    assert_int_equal(in->state, PORT_ACTIVE);
    copies[node->first_port + in->number] += !node->is_switch;
    for (unsigned number = 1; node->is_switch && number <= node->port_count; number++)
        if (number != in->number &&
            switch_multicast_mask(&emu->arena, node, lid, number / 16) >> number % 16 & 1)
            flood(emu, node->first_port + number, lid, depth + 1, copies);
}

static void on_joined(struct sa_member *member, int error)
{
    assert_int_equal(error, 0);
}

static void multicast_reaches_each_member_once(void **state)
{
    enum {
        HOSTS = 16
    };
    struct emu *emu = subnet_new("torus:4x4");
    struct sa_member members[HOSTS] = {};
    struct rng rng = {1};

    for (int round = 0; round < 60; round++) {
        uint32_t host = (uint32_t)rng_below(&rng, HOSTS), port = host_port_at(emu, host);
        struct sa_member *member = &members[host];
        g_autofree unsigned *copies = g_new0(unsigned, emu->topology->port_count);

        if (member->group) {
            sa_leave(member);
            subnet_run(emu, NS_PER_S);
            continue;
        }
        *member = (struct sa_member){on_joined,
                                     {.scope_state = UMAD_SA_MCM_JOIN_STATE_FULL_MEMBER},
                                     UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
                                         UMAD_SA_MCM_COMP_MASK_JOIN_STATE};
        sa_broadcast_mgid(0xffff, member->record.mgid);
        port_gid(&emu->arena, port, 0, member->record.portgid);
        sa_join(emu, port, member);
        subnet_run(emu, NS_PER_S);
        if (round % 20 == 10) {
            fabric_disable_link(emu->fabric, fabric_port(&emu->arena, port)->peer + 1);
            subnet_run(emu, NS_PER_S);
        }
        flood(emu, port, be16toh(member->record.mlid), 0, copies);
        for (uint32_t other = 0; other < HOSTS; other++)
            assert_int_equal(copies[host_port_at(emu, other)], other != host && members[other].group);
    }
    for (uint32_t host = 0; host < HOSTS; host++)
        sa_leave(&members[host]);
    subnet_free(emu);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(generated_fabrics_are_routed_without_credit_loops),
        cmocka_unit_test(any_graph_stays_routed_as_cables_come_and_go),
        cmocka_unit_test(a_fat_tree_carries_every_shift_without_sharing_a_cable),
        cmocka_unit_test(a_lost_cable_costs_only_its_own_leaf),
        cmocka_unit_test(a_files_lids_are_kept_where_they_are_valid),
        cmocka_unit_test(the_manager_outlives_its_switch),
        cmocka_unit_test(multicast_reaches_each_member_once),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
