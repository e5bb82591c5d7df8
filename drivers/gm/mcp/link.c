#include "drivers/gm/mcp/state.h"

#include <string.h>

enum {
    SELF = MAPPER_SELF + 1
};

static uint16_t packet_type(const struct lanai *card)
{
    return card->info->medium == LANAI_ETHERNET ? GM_ETHER_TYPE : GM_MYRINET_TYPE;
}

static bool is_one_sided(unsigned subtype)
{
    return subtype == SUBTYPE_PUT || subtype == SUBTYPE_GET || subtype == SUBTYPE_GOT;
}

static void transmit(struct lanai *card, unsigned node, struct header header, const void *more,
                     uint32_t more_bytes, struct lanai_dma payload)
{
    const struct mapper_peer *peer = mapper_peer(mapper_of(card), node - 1);
    unsigned flags = (is_one_sided(header.subtype) ? LANAI_URGENT : 0) | (node == SELF ? LANAI_LOOPBACK : 0);
    struct {
        struct header header;
        uint8_t more[sizeof(struct extension)];
    } head;

    header.type = packet_type(card);
    header.target_global_id = gm_global_id_of(peer->mac);
    header.sender_global_id = gm_global_id_of(card->info->mac);
    header.sender_at_target = connection_of(card, node)->receiver.id_there;
    header.target_at_sender = (uint16_t)node;
    head.header = header_swapped(header);
    if (more_bytes)
        memcpy(head.more, more, more_bytes);
    /* Registered memory that cannot be read is that of a dying process. The packet then counts as lost. */
    bool unreadable;
    if (lanai_send(card, &(struct lanai_send){&peer->route, &head, (uint32_t)sizeof(header) + more_bytes,
                                              payload, flags, payload.address ? &unreadable : nullptr}))
        COUNT(card, netsend_cnt);
}

void link_send(struct lanai *card, unsigned node, struct header header, const struct extension *extension,
               struct lanai_dma payload)
{
    struct extension swapped = extension ? extension_swapped(*extension) : (struct extension){};

    header.length = payload.bytes > GM_MTU ? 0 : (uint16_t)payload.bytes;
    transmit(card, node, header, &swapped, extension ? sizeof(swapped) : 0, payload);
}

void link_send_inline(struct lanai *card, unsigned node, struct header header, const void *data,
                      uint32_t length)
{
    header.length = (uint16_t)length;
    transmit(card, node, header, data, length, (struct lanai_dma){});
}

uint32_t link_max_payload(struct lanai *card, unsigned node)
{
    return lanai_max_payload(card, node == SELF ? nullptr : &mapper_peer(mapper_of(card), node - 1)->route);
}

#define DROP(card, reason) (COUNT(card, drop_cnt), COUNT(card, drop_cnt__##reason), false)

static bool is_intact(struct lanai *card, const struct lanai_packet *packet)
{
    switch (packet->status) {
    case LANAI_PACKET_GOOD:
        return true;
    case LANAI_PACKET_BAD_CRC8:
        COUNT(card, badcrc__invalid_crc8_cnt);
        break;
    case LANAI_PACKET_BAD_CRC32:
        COUNT(card, badcrc__invalid_crc32_cnt);
        break;
    case LANAI_PACKET_UNSTRIPPED_ROUTE:
        COUNT(card, badcrc__unstripped_route_cnt);
        break;
    }
    COUNT(card, badcrc_cnt);
    return DROP(card, badcrc);
}

static unsigned find_sender(struct lanai *card, const struct header *header)
{
    const struct mapper *mapper = mapper_of(card);
    unsigned hint = header->sender_at_target;

    if (hint - 1 < mapper->peer_count &&
        gm_global_id_of(mapper_peer(mapper, hint - 1)->mac) == header->sender_global_id)
        return hint;
    return gm_find_global_id(mapper, header->sender_global_id) + 1;
}

bool link_decode(struct lanai *card, const struct lanai_packet *packet, struct arrival *arrival)
{
    struct header *header = &arrival->header;

    if (!is_intact(card, packet))
        return false;
    if (packet->present < sizeof(*header))
        return DROP(card, short_packet);
    memcpy(header, packet->bytes, sizeof(*header));
    *header = header_swapped(*header);
    if (header->type != packet_type(card))
        return mapper_receive(card, mapper_of(card), packet) ? false : DROP(card, bad_type);
    COUNT(card, netrecv_cnt);
    if (header->target_global_id != gm_global_id_of(card->info->mac))
        return DROP(card, misrouted);

    arrival->packet = packet;
    arrival->offset = sizeof(*header) + (is_one_sided(header->subtype) ? sizeof(struct extension) : 0);
    arrival->length = packet->present < packet->length ? packet->length - packet->present : header->length;
    if (packet->present < arrival->offset + header->length || header->length > GM_MTU)
        return DROP(card, bad_length);
    if (is_one_sided(header->subtype)) {
        memcpy(&arrival->extension, packet->bytes + sizeof(*header), sizeof(arrival->extension));
        arrival->extension = extension_swapped(arrival->extension);
    }
    arrival->node = find_sender(card, header);
    if (!arrival->node) {
        mapper_refresh(card, mapper_of(card));
        return DROP(card, unknown_sender);
    }
    const uint16_t *id_there = &connection_of(card, arrival->node)->receiver.id_there;
    if (*id_there != header->target_at_sender)
        *LANAI_CHANGE(card, uint16_t, id_there) = header->target_at_sender;
    return true;
}
