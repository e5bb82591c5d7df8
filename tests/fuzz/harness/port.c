/* In place of emu/trunk/poller.c: a port that leads to the fuzz target, and nowhere else. */
#include "emu/trunk/poller.h"
#include "tests/fuzz/harness/machine.h"

enum {
    MAX_FRAME_BYTES = 1514
};

static struct poller *owner;
static struct input waiting;
static uint8_t *sent;

static uint8_t *queue(size_t bytes)
{
    assert(bytes <= MAX_FRAME_BYTES);
    g_free(sent);
    return sent = g_malloc(bytes);
}

static bool tend(void)
{
    return true;
}

static void flush(void)
{
}

bool poller_open(struct poller *poller, struct emu *emu, const char *device, GError **error)
{
    static const struct dpdk_port port = {.tend = tend, .queue = queue, .flush = flush};

    owner = poller;
    poller->port = &port;
    poller->facts = (struct dpdk_port_facts){
        {2, 0, 0, 0, 0, 1}, .max_frame_bytes = MAX_FRAME_BYTES, .max_jumbo_bytes = MAX_FRAME_BYTES};
    return true;
}

void poller_close(struct poller *poller)
{
    owner = nullptr;
}

void poller_note_data(struct poller *poller)
{
}

bool poller_receive(struct poller *poller, void (*take)(void *context, const uint8_t *frame, size_t length),
                    void *context)
{
    size_t bytes = waiting.bytes;
    g_autofree uint8_t *frame = g_memdup2(waiting.data, bytes);

    waiting.bytes = 0;
    if (bytes)
        take(context, frame, bytes);
    return bytes;
}

void port_receive(const uint8_t *frame, size_t bytes)
{
    waiting = (struct input){frame, bytes};
    owner->turn(owner);
}

const uint8_t *port_last_sent(void)
{
    return sent;
}
