/*
 * A loaded fabric holds hundreds of thousands of packets with no payload. They come from a pool, which keeps
 * all that a switch reads of each in one cache line. Those with a small or a full payload have others, as
 * malloc would cost more than forwarding them does. The pools are the process's, and never shrink.
 */
#include "fabric/ib/packet.h"

#include "fabric/base/huge_pages.h"
#include "fabric/ib/wire.h"

#include <glib.h>
#include <valgrind/memcheck.h>

enum {
    SLOT_BYTES = (sizeof(struct packet) + 63) / 64 * 64,
    SMALL_PAYLOAD_BYTES = 128,
    FIRST_BLOCK_BYTES = 64 * 1024,
};

static struct pool {
    GSList *blocks;
    char *unused, *end;
    struct packet *spare;
    size_t slot_bytes;
} bare_pool = {.slot_bytes = SLOT_BYTES}, small_pool = {.slot_bytes = SLOT_BYTES + SMALL_PAYLOAD_BYTES},
  full_pool = {.slot_bytes = SLOT_BYTES + WIRE_MAX_PAYLOAD_BYTES};

/* Returns nullptr for the sizes that malloc serves. */
static inline struct pool *pool_for(uint32_t payload_bytes, bool with_payload)
{
    if (!with_payload)
        return &bare_pool;
    if (payload_bytes <= SMALL_PAYLOAD_BYTES)
        return &small_pool;
    return payload_bytes == WIRE_MAX_PAYLOAD_BYTES ? &full_pool : nullptr;
}

static inline struct packet *take_from(struct pool *pool)
{
    struct packet *packet = pool->spare;
    size_t slot_bytes = pool->slot_bytes;

    if (packet) {
        pool->spare = packet->next;
        for (size_t at = 0; pool->spare && at < SLOT_BYTES; at += 64)
            __builtin_prefetch((char *)pool->spare + at, 1);
        return packet;
    }
    if ((size_t)(pool->end - pool->unused) < slot_bytes) {
        size_t bytes = pool->blocks ? HUGE_PAGE_BYTES : FIRST_BLOCK_BYTES;

        pool->unused = huge_pages_alloc(bytes);
        pool->end = pool->unused + bytes;
        pool->blocks = g_slist_prepend(pool->blocks, pool->unused);
    }
    packet = (void *)pool->unused;
    pool->unused += slot_bytes;
    VALGRIND_MAKE_MEM_NOACCESS(packet, slot_bytes);
    return packet;
}

struct packet *packet_new(uint32_t payload_bytes, bool with_payload)
{
    size_t bytes = sizeof(struct packet) + (with_payload ? payload_bytes : 0);
    struct pool *pool = pool_for(payload_bytes, with_payload);
    struct packet *packet = pool ? take_from(pool) : g_malloc(bytes);
    static const struct packet empty;

    VALGRIND_MAKE_MEM_UNDEFINED(packet, bytes);
    *packet = empty;
    packet->payload_bytes = payload_bytes;
    if (with_payload)
        packet->payload = (uint8_t *)(packet + 1);
    return packet;
}

struct packet *packet_copy(const struct packet *packet)
{
    struct packet *copy = packet_new(packet->payload_bytes, packet->payload != nullptr);

    copy->source_port = packet->source_port;
    copy->transit = packet->transit;
    copy->headers = packet->headers;
    if (packet->payload)
        memcpy(copy->payload, packet->payload, packet->payload_bytes);
    return copy;
}

void packet_free(struct packet *packet)
{
    struct pool *pool = packet ? pool_for(packet->payload_bytes, packet->payload) : nullptr;

    if (!pool) {
        g_free(packet);
        return;
    }
    size_t bytes = sizeof(*packet) + (packet->payload ? packet->payload_bytes : 0);

    packet->next = pool->spare;
    pool->spare = packet;
    VALGRIND_MAKE_MEM_NOACCESS(&packet->next + 1, bytes - sizeof(packet->next));
}
