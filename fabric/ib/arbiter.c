/* VL arbitration: VL15 first, then weighted round robin over the high table and the low one. */
#include "fabric/ib/timed.h"

enum {
    HIGH_LIMIT_UNIT_BYTES = 4096,
    HIGH_LIMIT_NONE = 255
};

/* An entry keeps its turn while it has any weight left, so even a weight of 1 sends a whole packet. */
static unsigned take_turn(struct timed *timed, uint32_t port, struct arbiter_table *table,
                          const struct vl_weight *entries, unsigned ready)
{
    for (unsigned tries = 0; tries <= VL_ARBITRATION_ENTRIES; tries++) {
        unsigned vl = entries[table->entry].vl;

        if (table->weight_left > 0 && vl < DATA_VLS && ready & 1U << vl) {
            table->weight_left -= (int)packet_blocks(wire_lane(timed, port, vl)->queue.head);
            return vl;
        }
        table->entry = (table->entry + 1) % VL_ARBITRATION_ENTRIES;
        table->weight_left = entries[table->entry].weight;
    }
    return LANES;
}

static bool lists_any(const struct vl_weight *entries, unsigned ready)
{
    for (unsigned i = 0; i < VL_ARBITRATION_ENTRIES; i++)
        if (entries[i].weight && entries[i].vl < DATA_VLS && ready & 1U << entries[i].vl)
            return true;
    return false;
}

unsigned arbitrate(struct timed *timed, uint32_t port)
{
    const struct vl_arbitration *tables = port_vl_arbitration(timed->fabric->arena, port);
    unsigned limit = timed->fabric->ports[port].vl_high_limit, ready = 0;
    struct wire_extras *extras = wire_extras(timed, port);

    if (timed->wires[port].backlog & 1U << LANE_MANAGEMENT)
        return LANE_MANAGEMENT;
    for (unsigned vl = 0; vl < DATA_VLS; vl++)
        ready |= (unsigned)lane_can_send(wire_lane(timed, port, vl)) << vl;

    bool high = lists_any(tables->high, ready), low = lists_any(tables->low, ready);
    bool within_limit =
        limit == HIGH_LIMIT_NONE || extras->high_bytes < MAX(limit * HIGH_LIMIT_UNIT_BYTES, 1);
    if (high && (within_limit || !low)) {
        unsigned vl = take_turn(timed, port, &extras->high, tables->high, ready);

        if (within_limit)
            extras->high_bytes += wire_lane(timed, port, vl)->queue.head->transit.wire_bytes;
        return vl;
    }
    if (low) {
        extras->high_bytes = 0;
        return take_turn(timed, port, &extras->low, tables->low, ready);
    }
    /* A VL that has no weight gets what the others leave. */
    return ready ? (unsigned)__builtin_ctz(ready) : LANES;
}
