/*
 * Credits on a timed cable between two parts. As in InfiniBand's link flow control, the ends exchange running
 * totals of blocks and never differences, so whatever went missing before is made good by the next exchange.
 */
#include "fabric/ib/timed.h"

/* Of a wire that leaves its part. Ours is the sending end unless the port is foreign. */
static struct border_lane *border_lane(struct timed *timed, uint32_t port, unsigned vl)
{
    return &wire_extras(timed, port)->border_lanes[vl];
}

static void tell(struct timed *timed, uint32_t listener, struct border_credits credits)
{
    struct fabric *fabric = timed->fabric;

    fabric->border->credits(fabric->border, border_part_of(fabric, listener), &credits);
}

static void advertise(struct timed *timed, uint32_t port, unsigned vl)
{
    const struct border_lane *lane = border_lane(timed, port, vl);

    tell(timed, port, (struct border_credits){port, vl, lane->total_blocks - lane->held_blocks});
}

static void set_held(struct timed *timed, uint32_t port, unsigned vl, uint32_t blocks)
{
    struct border_lane *lane = border_lane(timed, port, vl);

    wire_lane(timed, port, vl)->blocks_owed += blocks - lane->held_blocks;
    lane->held_blocks = blocks;
}

void border_credits_spend(struct timed *timed, uint32_t port, const struct packet *packet)
{
    if (packet->headers.vl == VL_MANAGEMENT)
        return;

    struct border_lane *lane = border_lane(timed, port, packet->headers.vl);
    lane->total_blocks += packet_blocks(packet);
    if (timed->wires[port].to_switch)
        set_held(timed, port, packet->headers.vl, lane->held_blocks + packet_blocks(packet));
}

struct event border_credits_hold(struct timed *timed, uint32_t port, const struct packet *packet)
{
    if (packet->headers.vl == VL_MANAGEMENT)
        return (struct event){.port = IB_NONE};

    struct border_lane *lane = border_lane(timed, port, packet->headers.vl);
    lane->total_blocks += packet_blocks(packet);
    lane->held_blocks += packet_blocks(packet);
    return (struct event){nullptr, port, EVENT_CREDIT, packet->headers.vl, (uint16_t)packet_blocks(packet)};
}

void border_credits_release(struct timed *timed, const struct event *credit)
{
    border_lane(timed, credit->port, credit->lane)->held_blocks -= credit->amount;
    advertise(timed, credit->port, credit->lane);
}

void border_credits_link_changed(struct timed *timed, uint32_t port)
{
    const struct wire *wire = &timed->wires[port];
    const struct fabric *fabric = timed->fabric;

    for (unsigned vl = 0; timed->extras[port] && vl < DATA_VLS; vl++) {
        struct border_lane *lane = border_lane(timed, port, vl);

        if (wire->foreign) {
            /* An instance that starts again counts from nothing. */
            if (fabric->absent_parts[border_part_of(fabric, port)])
                lane->total_blocks = 0;
        } else if (wire->down || !fabric->ports[wire->peer].foreign) {
            set_held(timed, port, vl, 0);
        } else if (lane->total_blocks) {
            tell(timed, wire->peer, (struct border_credits){port, vl, lane->total_blocks});
        }
    }
}

bool border_receive_credits(struct fabric *fabric, unsigned part, const struct border_credits *credits)
{
    struct timed *timed = fabric->timed;
    uint32_t port = credits->port;

    if (!timed || port >= fabric->state->port_count || credits->vl >= DATA_VLS)
        return false;

    const struct wire *wire = &timed->wires[port];
    struct border_lane *lane = border_lane(timed, port, credits->vl);
    if (border_part_of(fabric, port) == part) {
        lane->total_blocks = credits->total_blocks;
        advertise(timed, port, credits->vl);
    } else if (wire->foreign) {
        return false;
    } else if (!wire->down && wire->to_switch && border_part_of(fabric, wire->peer) == part) {
        set_held(timed, port, credits->vl, MIN(lane->total_blocks - credits->total_blocks, BUFFER_BLOCKS));
        timed_serve_soon(timed, port);
    }
    return true;
}
