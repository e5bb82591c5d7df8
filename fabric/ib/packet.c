/*
 * A loaded fabric holds hundreds of thousands of packets with no payload. They come from a pool, which keeps
 * all that a switch reads of each in one cache line. The pool is the process's, and never shrinks.
 */
#include "fabric/ib/packet.h"

#include "fabric/base/huge_pages.h"

#include <glib.h>
#include <valgrind/memcheck.h>

enum {
    SLOT_BYTES = (sizeof(struct packet) + 63) / 64 * 64,
    FIRST_BLOCK_BYTES = 64 * 1024,
};

static struct {
    GSList *blocks;
    char *unused, *end;
    struct packet *spare;
} pool;

static struct packet *take_from_pool(void)
{
    struct packet *packet = pool.spare;

    if (packet) {
        pool.spare = packet->next;
        for (size_t at = 0; pool.spare && at < SLOT_BYTES; at += 64)
            __builtin_prefetch((char *)pool.spare + at, 1);
        return packet;
    }
    if (pool.end - pool.unused < SLOT_BYTES) {
        size_t bytes = pool.blocks ? HUGE_PAGE_BYTES : FIRST_BLOCK_BYTES;

        pool.unused = huge_pages_alloc(bytes);
        pool.end = pool.unused + bytes;
        pool.blocks = g_slist_prepend(pool.blocks, pool.unused);
    }
    pool.unused += SLOT_BYTES;
    return (void *)(pool.unused - SLOT_BYTES);
}

struct packet *packet_new(uint32_t payload_bytes, bool with_payload)
{
    struct packet *packet = with_payload ? g_malloc(sizeof(*packet) + payload_bytes) : take_from_pool();
    static const struct packet empty;

    VALGRIND_MAKE_MEM_UNDEFINED(packet, sizeof(*packet));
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
    if (!packet || packet->payload) {
        g_free(packet);
        return;
    }
    packet->next = pool.spare;
    pool.spare = packet;
    VALGRIND_MAKE_MEM_NOACCESS(&packet->next + 1, sizeof(*packet) - sizeof(packet->next));
}
