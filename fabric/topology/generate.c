/* Generated topologies: "NAME:SIZE,SETTING=N...". Hosts take a leaf's first ports. */
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"

enum {
    DEFAULT_RADIX = 36,
    CLOS_RADIX = 16, /* The crossbar of Myrinet-2000. */
    MAX_DIMENSIONS = 3,
    MAX_SETTINGS = 3,
};

struct shape {
    uint32_t size[MAX_DIMENSIONS];
    uint32_t adapters, ports; /* Of a host; of an adapter. */
    uint32_t radix;
    uint32_t hosts, switches, global; /* Of a switch; of a group; of a switch. */
};

/* Nodes that were added one after another, or every `stride`th of them. */
struct row {
    uint32_t first, count, stride;
};

static uint32_t row_node(struct row row, uint32_t i)
{
    return row.first + i * row.stride;
}

static uint32_t divide_up(uint32_t a, uint32_t b)
{
    return (a + b - 1) / b;
}

static void cable(struct builder *builder, uint32_t a, uint32_t a_port, uint32_t b, uint32_t b_port)
{
    builder_connect(builder, (struct port_ref){a, a_port}, (struct port_ref){b, b_port}, RATE_UNSTATED);
}

static struct row add_switches(struct builder *builder, const char *prefix, uint64_t count, uint32_t ports)
{
    struct row row = {builder->nodes->len, 0, 1};
    char name[32];

    for (; row.count < count && !builder->error; row.count++) {
        g_snprintf(name, sizeof(name), "%s%u", prefix, row.count);
        builder_declare_ports(builder, builder_add_node(builder, TOPO_SWITCH, name), ports);
    }
    return row;
}

/* Returns their adapters. */
static struct row add_hosts(struct builder *builder, uint64_t count, const struct shape *shape)
{
    struct row row = {builder->nodes->len, 0, 1};
    char description[32];

    for (; row.count < count * shape->adapters && !builder->error; row.count++) {
        g_snprintf(description, sizeof(description), "node%u mlx5_%u", row.count / shape->adapters,
                   row.count % shape->adapters);
        builder_declare_ports(builder, builder_add_node(builder, TOPO_ADAPTER, description), shape->ports);
    }
    return row;
}

static void attach_hosts(struct builder *builder, struct row hosts, struct row leaves, uint32_t per_leaf)
{
    for (uint32_t i = 0; i < hosts.count; i++)
        cable(builder, row_node(hosts, i), 1, row_node(leaves, i / per_leaf), 1 + i % per_leaf);
}

static void generate_pair(struct builder *builder, const struct shape *shape)
{
    add_hosts(builder, 2, shape);
    for (uint32_t adapter = 0; adapter < shape->adapters && !builder->error; adapter++)
        for (uint32_t port = 1; port <= shape->ports; port++)
            cable(builder, adapter, port, shape->adapters + adapter, port);
}

static void generate_star(struct builder *builder, const struct shape *shape)
{
    uint64_t cables = (uint64_t)shape->size[0] * shape->adapters * shape->ports;

    if (cables > TOPO_MAX_NODE_PORTS) {
        (void)builder_fail(builder, "a switch has at most %d ports; use fat-tree", TOPO_MAX_NODE_PORTS);
        return;
    }
    add_hosts(builder, shape->size[0], shape);

    struct row leaf = add_switches(builder, "leaf", 1, MAX((uint32_t)cables, DEFAULT_RADIX));

    for (uint32_t i = 0; i < cables; i++)
        cable(builder, i / shape->ports, 1 + i % shape->ports, leaf.first, 1 + i);
}

/* The fewest switches, but two if possible, that take an equal share of each lower switch's uplinks. */
static uint32_t top_count(uint32_t lower_count, uint32_t half)
{
    uint32_t count = MIN(2, half);

    while (half % count || lower_count * (half / count) > 2 * half)
        count++;
    return count;
}

/* Spreads the upper half of the ports of each lower switch evenly over the upper switches. */
static void join(struct builder *builder, struct row lower, struct row upper, uint32_t half)
{
    uint32_t parallel = half / upper.count;

    for (uint32_t i = 0; i < lower.count; i++)
        for (uint32_t uplink = 0; uplink < half; uplink++)
            cable(builder, row_node(lower, i), half + 1 + uplink, row_node(upper, uplink / parallel),
                  1 + i * parallel + uplink % parallel);
}

/* Pods of `half` leaves and `half` spines. The spines in the same place of each pod share their cores. */
static void add_three_levels(struct builder *builder, struct row leaves, uint32_t half)
{
    uint32_t pods = divide_up(leaves.count, half), cores_per_place = top_count(pods, half);
    struct row spines = add_switches(builder, "spine", (uint64_t)pods * half, 2 * half);
    struct row cores = add_switches(builder, "core", (uint64_t)cores_per_place * half, 2 * half);

    for (uint32_t first = 0; first < leaves.count; first += half)
        join(builder, (struct row){leaves.first + first, MIN(half, leaves.count - first), 1},
             (struct row){spines.first + first, half, 1}, half);
    for (uint32_t place = 0; place < half; place++)
        join(builder, (struct row){spines.first + place, pods, half},
             (struct row){cores.first + place * cores_per_place, cores_per_place, 1}, half);
}

static void generate_fat_tree(struct builder *builder, const struct shape *shape)
{
    uint32_t count = shape->size[0], radix = shape->radix, half = radix / 2;

    if (radix % 2 || radix < 4 || radix > TOPO_MAX_NODE_PORTS) {
        (void)builder_fail(builder, "the radix must be even, from 4 to %d", TOPO_MAX_NODE_PORTS);
        return;
    }
    if (count > radix * half * half) {
        (void)builder_fail(builder,
                           "three levels of radix %u hold %u hosts; add a larger one, such as ,radix=64",
                           radix, radix * half * half);
        return;
    }

    /* Hosts that would fit on one leaf get two, so that there is a tree to cross. */
    uint32_t per_leaf = count > half ? half : divide_up(count, 2);
    struct row hosts = add_hosts(builder, count, shape);
    struct row leaves = add_switches(builder, "leaf", divide_up(count, per_leaf), radix);

    attach_hosts(builder, hosts, leaves, per_leaf);
    if (leaves.count > radix)
        add_three_levels(builder, leaves, half);
    else if (!builder->error) {
        struct row spines = add_switches(builder, "spine", top_count(leaves.count, half), radix);

        if (spines.count)
            join(builder, leaves, spines, half);
    }
}

/* After its hosts, a switch has a port up and a port down in each dimension. X varies fastest. */
static void generate_torus(struct builder *builder, const struct shape *shape)
{
    uint64_t count = (uint64_t)shape->size[0] * shape->size[1] * shape->size[2];
    struct row hosts = add_hosts(builder, count * shape->hosts, shape);
    struct row leaves = add_switches(builder, "leaf", count, shape->hosts + 2 * MAX_DIMENSIONS);
    uint32_t step = 1;

    attach_hosts(builder, hosts, leaves, shape->hosts);
    for (uint32_t dimension = 0; dimension < MAX_DIMENSIONS && !builder->error; dimension++) {
        uint32_t size = shape->size[dimension], up = shape->hosts + 1 + 2 * dimension;

        for (uint32_t i = 0; i < leaves.count && size > 1; i++) {
            uint32_t next = i / step % size == size - 1 ? i - (size - 1) * step : i + step;

            cable(builder, row_node(leaves, i), up, row_node(leaves, next), up + 1);
        }
        step *= size;
    }
}

/* A group's global ports are numbered across its switches. */
static struct port_ref global_port(const struct shape *shape, struct row leaves, uint32_t group,
                                   uint32_t slot)
{
    return (struct port_ref){row_node(leaves, group * shape->switches + slot / shape->global),
                             shape->hosts + shape->switches + slot % shape->global};
}

/* A switch has its hosts, a port to each other switch of its group, and its global ports. */
static void generate_dragonfly(struct builder *builder, const struct shape *shape)
{
    uint32_t groups = shape->size[0], others = groups - 1, slots = shape->switches * shape->global;

    if (others > slots) {
        (void)builder_fail(
            builder,
            "%u switches with %u global ports each reach %u other groups; raise switches= or global=",
            shape->switches, shape->global, slots);
        return;
    }

    uint64_t count = (uint64_t)groups * shape->switches;
    struct row hosts = add_hosts(builder, count * shape->hosts, shape);
    struct row leaves =
        add_switches(builder, "leaf", count, shape->hosts + shape->switches - 1 + shape->global);

    attach_hosts(builder, hosts, leaves, shape->hosts);
    for (uint32_t group = 0; group < groups && !builder->error; group++) {
        uint32_t first = row_node(leaves, group * shape->switches);

        for (uint32_t a = 0; a < shape->switches; a++)
            for (uint32_t b = a + 1; b < shape->switches; b++)
                cable(builder, first + a, shape->hosts + b, first + b, shape->hosts + 1 + a);
        /* Each two groups get the same number of cables. */
        for (uint32_t base = 0; others && base + others <= slots; base += others)
            for (uint32_t ahead = 1; group + ahead < groups; ahead++)
                builder_connect(builder, global_port(shape, leaves, group, base + ahead - 1),
                                global_port(shape, leaves, group + ahead, base + others - ahead),
                                RATE_UNSTATED);
    }
}

#define SETTING(name, fallback) {#name "=", offsetof(struct shape, name), fallback}

static const struct generator {
    const char *name, *usage;
    void (*generate)(struct builder *builder, const struct shape *shape);
    unsigned dimensions;
    struct setting {
        const char *key;
        size_t offset;
        uint32_t fallback;
    } settings[MAX_SETTINGS];
} generators[] = {
    {"pair", "[:adapters=1][,ports=1]", generate_pair, 0, {SETTING(adapters, 1), SETTING(ports, 1)}},
    {"star", ":HOSTS[,adapters=1][,ports=1]", generate_star, 1, {SETTING(adapters, 1), SETTING(ports, 1)}},
    {"fat-tree", ":HOSTS[,radix=36]", generate_fat_tree, 1, {SETTING(radix, DEFAULT_RADIX)}},
    {"clos", ":HOSTS[,radix=16]", generate_fat_tree, 1, {SETTING(radix, CLOS_RADIX)}},
    {"torus", ":XxYxZ[,hosts=1]", generate_torus, MAX_DIMENSIONS, {SETTING(hosts, 1)}},
    {"dragonfly",
     ":GROUPS[,switches=4][,hosts=2][,global=2]",
     generate_dragonfly,
     1,
     {SETTING(switches, 4), SETTING(hosts, 2), SETTING(global, 2)}},
};

static const struct generator *find_generator(const char *source)
{
    size_t length = strcspn(source, ":,");

    for (size_t i = 0; i < G_N_ELEMENTS(generators); i++)
        if (strncmp(source, generators[i].name, length) == 0 && !generators[i].name[length])
            return &generators[i];
    return nullptr;
}

bool is_generator(const char *source)
{
    return find_generator(source) != nullptr;
}

static uint32_t *setting_field(struct shape *shape, const struct setting *setting)
{
    return (uint32_t *)(void *)((char *)shape + setting->offset);
}

static bool scan_setting(char **at, const struct generator *generator, struct shape *shape)
{
    for (size_t i = 0; i < MAX_SETTINGS && generator->settings[i].key; i++) {
        uint32_t *field = setting_field(shape, &generator->settings[i]);

        if (scan_literal(at, generator->settings[i].key))
            return scan_number(at, field) && *field >= 1 && *field <= TOPO_MAX_NODE_PORTS;
    }
    return false;
}

static bool parse_shape(char *at, const struct generator *generator, struct shape *shape)
{
    for (unsigned i = 0; i < generator->dimensions; i++) {
        if (!scan_literal(&at, i ? "x" : ":")) {
            if (i == 0)
                return false;
            break;
        }
        if (!scan_number(&at, &shape->size[i]) || !shape->size[i])
            return false;
    }
    while (scan_literal(&at, ",") || scan_literal(&at, ":"))
        if (!scan_setting(&at, generator, shape))
            return false;
    return !*at;
}

void generate(struct builder *builder, const char *source)
{
    const struct generator *generator = find_generator(source);
    struct shape shape = {.size = {1, 1, 1}, .adapters = 1, .ports = 1};

    for (size_t i = 0; i < MAX_SETTINGS && generator->settings[i].key; i++)
        *setting_field(&shape, &generator->settings[i]) = generator->settings[i].fallback;
    if (!parse_shape((char *)source + strlen(generator->name), generator, &shape))
        (void)builder_fail(builder, "expected %s%s, with sizes from 1 and settings from 1 to %d",
                           generator->name, generator->usage, TOPO_MAX_NODE_PORTS);
    else if (builder_check_node_count(builder, MAX(shape.size[0], MAX(shape.size[1], shape.size[2]))))
        generator->generate(builder, &shape);
}
