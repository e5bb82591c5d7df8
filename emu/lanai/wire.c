/* The packet interface, where it meets the fabric. On Myrinet it guards each packet with a CRC-32 as well. */
#include "emu/lanai/board.h"
#include "emu/seeded/seeded.h"

#include "fabric/myrinet/myrinet.h"

#include <isa-l/crc.h>
#include <net/ethernet.h>
#include <string.h>

enum {
    CRC32_BYTES = 4,
    ADDRESSES_BYTES = 2 * ETHER_ADDR_LEN,
    /* Packets handed to the port at once. With two, the wire never idles. */
    TIMED_WIRE_DEPTH = 2,
    WIRE_DEPTH = 64,
    /* Arrivals at which the card says STOP, and at which, on Ethernet, it drops the next. */
    STOP_ARRIVALS = 16,
    MAX_ARRIVALS = 1024,
};

struct arrival {
    struct lanai_packet packet;
    uint8_t bytes[];
};

static bool on_ethernet(const struct board *board)
{
    return board->card->info.medium == LANAI_ETHERNET;
}

void board_say_stop(struct board *board, bool stop)
{
    struct trunk *trunk = board->lanais->emu->trunk;

    lan_stop(board->plane->lan, board->card->port, stop);
    if (trunk && board->says_stop != stop)
        trunk_share_stop(trunk, board->card->index, stop);
    board->says_stop = stop;
}

bool lanais_note_stop(struct lanais *lanais, unsigned part, uint32_t card, bool stop)
{
    if (card >= lanais->table->count || lanais->boards[card].part != part)
        return false;
    lan_stop(lanais->boards[card].plane->lan, lanais->boards[card].card->port, stop);
    return true;
}

unsigned lanais_count_stopping(const struct lanais *lanais)
{
    unsigned count = 0;

    for (uint32_t card = 0; card < lanais->table->count; card++)
        count += lanais->boards[card].says_stop;
    return count;
}

static struct lanai_packet *add_arrival(struct board *board, const uint8_t *bytes, uint32_t length,
                                        bool management)
{
    struct arrival *arrival = g_malloc(sizeof(*arrival) + length);

    arrival->packet = (struct lanai_packet){arrival->bytes, length, length, .management = management};
    memcpy(arrival->bytes, bytes, length);
    g_queue_push_tail(&board->arrivals, arrival);
    if (management && !board->management_arrivals++)
        board_note_management(board);
    if (board->arrivals.length >= STOP_ARRIVALS)
        board_say_stop(board, true);
    board_visit_in(board, 0);
    return &arrival->packet;
}

void board_receive(struct board *board, struct card_run *run)
{
    g_autofree struct arrival *arrival = g_queue_pop_head(&board->arrivals);

    board->management_arrivals -= arrival->packet.management;
    run->mcp->receive(&run->lanai, &arrival->packet);
    if (board->arrivals.length < STOP_ARRIVALS / 2)
        board_say_stop(board, false);
}

/* A crossbar knows the CRC-8 only, so a scout that it has filled in has no other guard. */
static bool is_crossbar_answer(const struct lan_packet *wire)
{
    const struct myrinet_scout *scout = myrinet_as_scout(wire->bytes, wire->length);

    return scout && scout->crossbar_ports;
}

static void receive_myrinet(struct board *board, const struct lan_packet *wire)
{
    uint32_t length = wire->length - MIN(wire->length, CRC32_BYTES), crc = 0;
    struct lanai_packet *packet = add_arrival(board, wire->bytes, length, wire->management);

    memcpy(&crc, wire->bytes + length, wire->length - length);
    if (wire->syndrome)
        packet->status = LANAI_PACKET_BAD_CRC8;
    else if (length && wire->bytes[0] & MYRINET_ROUTE_FLAG)
        packet->status = LANAI_PACKET_UNSTRIPPED_ROUTE;
    else if (GUINT32_FROM_LE(crc) != crc32_gzip_refl(0, wire->bytes, length) && !is_crossbar_answer(wire))
        packet->status = LANAI_PACKET_BAD_CRC32;
}

static bool is_addressed_to(const struct board *board, const struct lan_packet *wire)
{
    return !on_ethernet(board) || wire->bytes[0] & 1 ||
           memcmp(wire->bytes, board->card->info.mac, ETHER_ADDR_LEN) == 0;
}

static void receive_ethernet(struct board *board, const struct lan_packet *wire)
{
    const uint8_t *to = wire->bytes;

    if (!is_addressed_to(board, wire))
        return;
    struct lanai_packet *packet =
        add_arrival(board, wire->bytes + ADDRESSES_BYTES, wire->length - ADDRESSES_BYTES, wire->management);
    memcpy(packet->destination, to, ETHER_ADDR_LEN);
    memcpy(packet->source, to + ETHER_ADDR_LEN, ETHER_ADDR_LEN);
    if (wire->syndrome)
        packet->status = LANAI_PACKET_BAD_CRC32;
}

static struct board *board_at(struct lan_endpoint *endpoint, uint32_t port)
{
    struct plane *plane = container_of(endpoint, struct plane, endpoint);

    return &plane->lanais->boards[lan_wiring(plane->lan)[port].card];
}

static void on_receive(struct lan_endpoint *endpoint, uint32_t port, const struct lan_packet *wire)
{
    struct board *board = board_at(endpoint, port);

    if (!board_is_ours(board) && is_addressed_to(board, wire))
        trunk_send_frame(board->lanais->emu->trunk, board->part,
                         &(struct trunk_frame){board->card->index, wire->management, wire->syndrome},
                         wire->bytes, wire->length);
    if (!board->firmware)
        return;
    if (board->arrivals.length >= MAX_ARRIVALS)
        journal_add(board->lanais->emu->journal, JOURNAL_DROP, board->host, 0,
                    "%s board %u: packet dropped, as its receive buffer was full",
                    board->card->info.host_name, board->card->info.unit);
    else if (on_ethernet(board))
        receive_ethernet(board, wire);
    else
        receive_myrinet(board, wire);
}

bool lanais_receive(struct lanais *lanais, const struct trunk_frame *frame, const uint8_t *bytes,
                    size_t length)
{
    uint8_t copy[CARD_MAX_PACKET_BYTES + LANAI_MAX_ROUTE + CRC32_BYTES];
    struct board *board = frame->card < lanais->table->count ? &lanais->boards[frame->card] : nullptr;

    if (!board || !board_is_ours(board) || length > sizeof(copy) ||
        (on_ethernet(board) &&
         (length < ADDRESSES_BYTES || length > ADDRESSES_BYTES + CARD_MAX_PACKET_BYTES)))
        return false;
    memcpy(copy, bytes, length);
    on_receive(&board->plane->endpoint, board->card->port,
               &(struct lan_packet){copy, (uint32_t)length, .management = frame->management,
                                    .syndrome = (uint8_t)frame->syndrome});
    return true;
}

static void on_sent(struct lan_endpoint *endpoint, uint32_t port)
{
    struct board *board = board_at(endpoint, port);
    struct card_progress progress = card_progress(board->state);

    board->on_wire--;
    if (progress.outbox_head != progress.outbox_tail)
        board_visit_in(board, 0);
}

static void on_lost(struct lan_endpoint *endpoint, const struct lan_packet *packet, const char *cause)
{
    struct board *board = board_at(endpoint, packet->source_port);

    board->lanais->lost_packets++;
    g_free(board->last_loss);
    board->last_loss = g_strdup(cause);
}

void plane_init_endpoint(struct plane *plane)
{
    plane->endpoint = (struct lan_endpoint){on_receive, on_sent, on_lost};
}

static struct lan_packet *frame(const struct board *board, const struct lanai_route *route,
                                const uint8_t *bytes, uint32_t length)
{
    struct lan_packet *wire = lan_packet_new(board->plane->lan, ADDRESSES_BYTES + length);

    memcpy(wire->bytes, route->bytes, ETHER_ADDR_LEN);
    memcpy(wire->bytes + ETHER_ADDR_LEN, board->card->info.mac, ETHER_ADDR_LEN);
    memcpy(wire->bytes + ADDRESSES_BYTES, bytes, length);
    return wire;
}

static struct lan_packet *route_packet(const struct board *board, const struct lanai_route *route,
                                       const uint8_t *bytes, uint32_t length)
{
    uint32_t hops = MIN(route->length, LANAI_MAX_ROUTE);
    struct lan_packet *wire = lan_packet_new(board->plane->lan, hops + length + CRC32_BYTES);

    memcpy(wire->bytes, route->bytes, hops);
    memcpy(wire->bytes + hops, bytes, length);
    uint32_t crc = GUINT32_TO_LE(crc32_gzip_refl(0, wire->bytes + hops, length));
    memcpy(wire->bytes + hops + length, &crc, sizeof(crc));
    return wire;
}

bool board_to_wire(struct card_exits *exits, struct card_run *run, const struct outbox_slot *slot)
{
    struct board *board = container_of(exits, struct board, exits);
    uint64_t now_ns = clock_now_ns(board->lanais->emu->clock);
    struct lanai_route route = slot->route;
    uint32_t length = slot->packet.length;
    bool management = slot->packet.flags & LANAI_MANAGEMENT;

    if (run->timing && slot->ready_ns > now_ns) {
        board_visit_in(board, slot->ready_ns - now_ns);
        return false;
    }
    if (board->on_wire >= (run->timing ? TIMED_WIRE_DEPTH : WIRE_DEPTH))
        return false;
    /* A burst whose route has just stopped being clean is lost. Its sender tries again with packets. */
    if (length != slot->packet.present || length > CARD_MAX_PACKET_BYTES)
        return true;
    if (route.length == CARD_LOOPBACK ||
        (on_ethernet(board) && memcmp(route.bytes, board->card->info.mac, ETHER_ADDR_LEN) == 0)) {
        struct lanai_packet *packet = add_arrival(board, slot->packet.bytes, length, management);

        memcpy(packet->source, board->card->info.mac, ETHER_ADDR_LEN);
        memcpy(packet->destination, board->card->info.mac, ETHER_ADDR_LEN);
        return true;
    }
    struct lan_packet *wire =
        (on_ethernet(board) ? frame : route_packet)(board, &route, slot->packet.bytes, length);
    wire->payload_bytes = slot->payload_bytes;
    wire->management = management;
    board->on_wire++;
    seeded_note_frame(board->lanais->emu->seeded, board->card->port, wire->bytes, wire->length, management);
    lan_send(board->plane->lan, board->card->port, wire);
    return true;
}
