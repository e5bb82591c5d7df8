#include "fabric/ib/packet.h"

#include <glib.h>

struct packet *packet_new(uint32_t payload_bytes, bool with_payload)
{
    struct packet *packet = g_malloc(sizeof(*packet) + (with_payload ? payload_bytes : 0));
    static const struct packet empty;

    *packet = empty;
    packet->payload_bytes = payload_bytes;
    if (with_payload)
        packet->payload = (uint8_t *)(packet + 1);
    return packet;
}

struct packet *packet_copy(const struct packet *packet)
{
    struct packet *copy = packet_new(packet->payload_bytes, packet->payload != NULL);

    copy->source_port = packet->source_port;
    copy->transit = packet->transit;
    copy->headers = packet->headers;
    if (packet->payload)
        memcpy(copy->payload, packet->payload, packet->payload_bytes);
    return copy;
}

void packet_free(struct packet *packet)
{
    g_free(packet);
}
