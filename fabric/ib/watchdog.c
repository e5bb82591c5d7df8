/* Looks at outputs that wait for credits. The VLStalled state, after repeated discards, is not modelled. */
#include "fabric/ib/timed.h"

enum {
    STALL_NS = 100 * NS_PER_US, /* A lane that has not moved for this long may be part of a loop. */
    HOQ_UNIT_NS = 4096,
    HOQ_LIFE_MAX = 19, /* Any above it is infinite. */
    MAX_LOOP_LANES = 1024,
};

struct place {
    uint32_t port;
    unsigned lane;
};

static uint64_t lifetime_ns(const struct fabric *fabric, uint32_t port)
{
    unsigned life = fabric->ports[port].hoq_life;

    return node_of(fabric, port)->is_switch && life <= HOQ_LIFE_MAX ? (uint64_t)HOQ_UNIT_NS << life
                                                                    : CLOCK_NEVER;
}

static uint64_t stalled_ns(struct timed *timed, struct place place)
{
    const struct lane *lane = wire_lane(timed, place.port, place.lane);
    uint64_t now_ns = MIN(clock_now_ns(timed->fabric->clock), timed->next_ns);

    return lane->queue.head && !lane_can_send(lane) ? (uint32_t)((uint32_t)now_ns - lane->head_since_ns) : 0;
}

/* A stalled lane of the next switch that holds credits of this one. */
static bool find_debtor(struct timed *timed, struct place *place)
{
    uint32_t peer = timed->wires[place->port].peer;

    if (peer == IB_NONE)
        return false;

    const struct node_info *node = node_of(timed->fabric, peer);
    for (uint32_t port = node->first_port + 1; port <= node->first_port + node->port_count; port++) {
        for (unsigned lane = 0; lane < DATA_VLS; lane++) {
            struct place next = {port, lane};

            if (!(timed->wires[port].backlog & 1U << lane) || stalled_ns(timed, next) < STALL_NS)
                continue;
            for (const struct packet *packet = wire_lane(timed, port, lane)->queue.head; packet;
                 packet = packet->next) {
                if (packet->transit.port == place->port && packet->transit.vl == place->lane) {
                    *place = next;
                    return true;
                }
            }
        }
    }
    return false;
}

/* Only the loop's lowest port reports it, so that it always reads the same. */
static void look_for_loop(struct timed *timed, struct place start)
{
    struct fabric *fabric = timed->fabric;
    struct place place = start, loop[MAX_LOOP_LANES];
    unsigned length = 0;

    do {
        loop[length++] = place;
        if (length == MAX_LOOP_LANES || !find_debtor(timed, &place) || place.port < start.port)
            return;
    } while (place.port != start.port || place.lane != start.lane);

    g_autoptr(GString) ports = g_string_new(nullptr);
    for (unsigned i = 0; i < length; i++) {
        g_autofree char *name = topology_port_name(fabric->topology, loop[i].port);

        g_string_append_printf(ports, "%s%s", i ? ", " : "", name);
    }
    fabric->totals.credit_loops++;
    journal_add(fabric->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0,
                "deadlock: a credit loop on VL%u, in which each of %s waits for the next", start.lane,
                ports->str);
}

static void inspect(struct timer *timer)
{
    struct wire_extras *extras = container_of(timer, struct wire_extras, watchdog);
    struct timed *timed = extras->timed;
    uint64_t life_ns = lifetime_ns(timed->fabric, extras->port), next_ns = CLOCK_NEVER;

    for (unsigned lane = 0; lane < DATA_VLS; lane++) {
        struct place place = {extras->port, lane};
        uint64_t age_ns = stalled_ns(timed, place);

        if (age_ns >= STALL_NS)
            look_for_loop(timed, place);
        if (age_ns >= life_ns) {
            timed_discard_head(timed, place.port, lane, LOSS_HOQ_LIFETIME);
            age_ns = 0;
        }
        /* Ever more seldom while nothing moves, and not at all once nothing can come of it. */
        if (wire_lane(timed, place.port, lane)->queue.head && (life_ns != CLOCK_NEVER || age_ns < NS_PER_S))
            next_ns = MIN(next_ns, MIN(MAX(age_ns, STALL_NS), life_ns - age_ns));
    }
    timed->wires[extras->port].watchdog_running = next_ns != CLOCK_NEVER;
    if (next_ns != CLOCK_NEVER)
        timer_start(timed->fabric->clock, timer, next_ns);
}

void watchdog_start(struct timed *timed, uint32_t port)
{
    timed->wires[port].watchdog_running = true;
    /* An adapter discards nothing, and no loop can pass through it. */
    if (!node_of(timed->fabric, port)->is_switch)
        return;

    struct timer *timer = &wire_extras(timed, port)->watchdog;
    timer->fire = inspect;
    timer_start(timed->fabric->clock, timer, MIN(STALL_NS, lifetime_ns(timed->fabric, port)));
}
