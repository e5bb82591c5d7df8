/* Puts a partner's packets in order, drops repeats, and asks for what is missing. */
#include "drivers/mx/endpoint.h"

#include <stdlib.h>

/* The resend, or our request for it, may be lost as well. */
enum {
    PACKETS_PER_GAP_REPORT = 16
};

static int compare(const struct wire_header *header, uint16_t seqnum, uint8_t fragment)
{
    int ahead = seq_ahead(header->seqnum, seqnum);

    return ahead ? ahead : header->frame_seqnum - fragment;
}

static int turns_away(const struct partner *partner, const struct wire_header *header)
{
    return compare(header, partner->expected_seqnum, partner->expected_fragment);
}

static bool is_last_fragment(const struct wire_header *header)
{
    return header->type != WIRE_MEDIUM || (header->frame_seqnum + 1) * WIRE_FRAGMENT_BYTES >= header->length;
}

static bool is_well_formed(const struct wire_header *header)
{
    uint32_t offset = header->frame_seqnum * WIRE_FRAGMENT_BYTES;

    return header->type != WIRE_MEDIUM ||
           (header->length <= WIRE_MEDIUM_MAX && offset < header->length &&
            header->frame_length == MIN(header->length - offset, WIRE_FRAGMENT_BYTES));
}

static bool can_take(struct partner *partner, const struct wire_header *header)
{
    return !turns_away(partner, header) &&
           (header->frame_seqnum || receive_has_room(partner->endpoint, header));
}

/* It counts as received first, so that whatever the handler sends acknowledges it. */
static void take(struct partner *partner, const struct wire_header *header, uint8_t *data)
{
    bool last = is_last_fragment(header);

    partner->expected_fragment = last ? 0 : partner->expected_fragment + 1;
    if (last)
        partner->expected_seqnum = seq_next(partner->expected_seqnum);
    partner->packets_to_ack++;
    partner->packets_since_gap = 0;
    receive_deliver(partner, header, data);
    if (partner->packets_to_ack >= (settings.immediate_acks ? 1 : PACKETS_PER_ACK) && last)
        partner_send_ack(partner, WIRE_WISH_NOTHING, 0);
    partner_watch(partner);
}

static void keep(struct partner *partner, const struct wire_header *header, const uint8_t *data)
{
    struct early_packet *before = TAILQ_LAST(&partner->early, early_list);
    int order = 1;

    while (before && (order = compare(header, before->header.seqnum, before->header.frame_seqnum)) < 0)
        before = TAILQ_PREV(before, early_list, link);
    if (!order)
        return;
    struct early_packet *packet = allocate_unset(sizeof *packet + wire_data_bytes(header));

    packet->header = *header;
    memcpy(packet->data, data, wire_data_bytes(header));
    if (before)
        TAILQ_INSERT_AFTER(&partner->early, before, packet, link);
    else
        TAILQ_INSERT_HEAD(&partner->early, packet, link);
    partner_watch(partner);
}

static void report_gap(struct partner *partner)
{
    const struct early_packet *first = TAILQ_FIRST(&partner->early);

    if (first && turns_away(partner, &first->header) &&
        partner->packets_since_gap++ % PACKETS_PER_GAP_REPORT == 0)
        partner_send_ack(partner, WIRE_WISH_RESEND, 0);
}

void order_drain(struct partner *partner)
{
    for (struct early_packet *packet; (packet = TAILQ_FIRST(&partner->early));) {
        bool stale = turns_away(partner, &packet->header) < 0;

        if (!stale && !can_take(partner, &packet->header))
            break;
        TAILQ_REMOVE(&partner->early, packet, link);
        if (!stale)
            take(partner, &packet->header, packet->data);
        free(packet);
    }
    report_gap(partner);
}

void order_take(struct partner *partner, const struct wire_header *header, uint8_t *data)
{
    if (!is_well_formed(header) || seq_ahead(header->seqnum, partner->expected_seqnum) > WINDOW_PACKETS)
        return;
    if (turns_away(partner, header) < 0) {
        /* A repeat: our acknowledgement has not got through. */
        if (is_last_fragment(header))
            partner_send_ack(partner, WIRE_WISH_NOTHING, 0);
        return;
    }
    if (can_take(partner, header))
        take(partner, header, data);
    else
        keep(partner, header, data);
    order_drain(partner);
}
