/* Messages in and out of a channel's rings. */
#include "emu/trunk/private.h"

#include <assert.h>

enum {
    BACKLOG_MAX_BYTES = 64 * 1024 * 1024,
    /* A peer that takes nothing for so long, being stopped, no longer holds back traffic to the others. */
    STALL_MS = 1000,
    /* The replies to so much go out before more is read. */
    READ_BATCH_BYTES = RING_BYTES / 4,
    /* Small messages would each wait for a line from the other processor's cache. */
    SMALL_MESSAGE_BYTES = 512,
    PREFETCH_AHEAD_BYTES = 2048,
    CACHE_LINE_BYTES = 64,
};

struct message_header {
    uint32_t kind, length;
};

static size_t padded_bytes(size_t length)
{
    return sizeof(struct message_header) + (length + 7) / 8 * 8;
}

char *message_text(const struct message *message)
{
    g_autofree char *copy = g_strndup((const char *)message->bytes, message->length);
    char *text = g_utf8_make_valid(copy, -1);

    for (char *at = text; *at; at++)
        if (g_ascii_iscntrl(*at))
            *at = ' ';
    return text;
}

static size_t room(const struct channel *channel)
{
    /* Pairs with the reader's store of the tail. */
    uint64_t used = channel->written - atomic_load(&channel->out.header->tail);

    return used < RING_BYTES ? RING_BYTES - used : 0;
}

static uint64_t now_ms(const struct trunk *trunk)
{
    return uv_now(server_loop(trunk->emu->server));
}

static void soon(struct trunk *trunk, struct timer *timer)
{
    if (!timer_running(timer))
        timer_start(trunk->emu->clock, timer, 0);
}

static uint8_t *reserve(struct trunk *trunk, struct channel *channel, size_t bytes)
{
    size_t free_bytes = channel->backlog->len ? 0 : room(channel);

    if (free_bytes >= bytes) {
        if (bytes < SMALL_MESSAGE_BYTES && free_bytes > PREFETCH_AHEAD_BYTES + bytes)
            for (size_t line = 0; line < bytes; line += CACHE_LINE_BYTES)
                __builtin_prefetch(ring_at(&channel->out, channel->written + PREFETCH_AHEAD_BYTES + line), 1);
        channel->written += bytes;
        return ring_at(&channel->out, channel->written - bytes);
    }
    if (!channel->backlog->len)
        channel->moved_ms = now_ms(trunk);
    g_byte_array_set_size(channel->backlog, (unsigned)(channel->backlog->len + bytes));
    return channel->backlog->data + channel->backlog->len - bytes;
}

static bool send_one(struct trunk *trunk, struct channel *channel, struct message_header header,
                     const void *head, size_t head_bytes, const void *body)
{
    if ((!channel->joined && header.kind != MESSAGE_HELLO) ||
        ((header.kind == MESSAGE_PACKET || header.kind == MESSAGE_FRAME) &&
         channel->backlog->len > BACKLOG_MAX_BYTES))
        return false;

    uint8_t *at = reserve(trunk, channel, padded_bytes(header.length));
    at = mempcpy(at, &header, sizeof(header));
    if (head_bytes)
        at = mempcpy(at, head, head_bytes);
    if (body)
        memcpy(at, body, header.length - head_bytes);
    else
        memset(at, 0, header.length - head_bytes);
    soon(trunk, &trunk->flush);
    return true;
}

bool trunk_send(struct trunk *trunk, unsigned part, enum message_kind kind, const void *head,
                size_t head_bytes, const void *body, size_t body_bytes)
{
    const struct message_header header = {kind, (uint32_t)MIN(head_bytes + body_bytes, MESSAGE_MAX_BYTES)};

    assert(head_bytes <= MESSAGE_MAX_BYTES);
    if (part != EVERY_PART)
        return send_one(trunk, &trunk->channels[part], header, head, head_bytes, body);
    for (part = 0; part < trunk->options->part_count; part++)
        send_one(trunk, &trunk->channels[part], header, head, head_bytes, body);
    return true;
}

static void move_backlog(struct trunk *trunk, struct channel *channel)
{
    GByteArray *backlog = channel->backlog;

    /* Set before looking, so that a reader who makes room after that kicks us. */
    atomic_store(&channel->out.header->writer_waits, 1);
    /* Read once: it grows meanwhile, and MIN evaluates its arguments twice. */
    size_t free_bytes = room(channel);
    size_t bytes = MIN(free_bytes, backlog->len - channel->backlog_start);
    if (!bytes)
        return;
    memcpy(ring_at(&channel->out, channel->written), backlog->data + channel->backlog_start, bytes);
    channel->written += bytes;
    channel->backlog_start += bytes;
    channel->moved_ms = now_ms(trunk);
    if (channel->backlog_start >= backlog->len / 2) {
        g_byte_array_remove_range(backlog, 0, (unsigned)channel->backlog_start);
        channel->backlog_start = 0;
    }
}

void channels_flush(struct trunk *trunk)
{
    bool congested = false;

    mirror_share_fired_faults(trunk->mirror);
    timer_stop(trunk->emu->clock, &trunk->flush);
    for (unsigned part = 0; part < trunk->options->part_count; part++) {
        struct channel *channel = &trunk->channels[part];

        if (!channel->out.header)
            continue;
        if (channel->backlog->len)
            move_backlog(trunk, channel);
        congested |= channel->backlog->len && now_ms(trunk) - channel->moved_ms < STALL_MS;
        if (atomic_exchange(&channel->out.header->head, channel->written) != channel->written &&
            !atomic_exchange(&channel->out.header->reader_awake, 1))
            trunk->carrier->kick(trunk->carrier, part);
    }
    if (congested && !timer_running(&trunk->stall))
        timer_start(trunk->emu->clock, &trunk->stall, STALL_MS * NS_PER_MS);
    border_set_congested(trunk->emu->fabric, congested);
}

static void reject(struct trunk *trunk, unsigned part)
{
    trunk->channels[part].refused = true;
    trunk_part_left(trunk, part, "sent a message that cannot be, and is shut out");
}

/* Returns whether it has stopped only to give others a turn. */
static bool read_batch(struct trunk *trunk, unsigned part, uint64_t head)
{
    struct channel *channel = &trunk->channels[part];

    for (uint64_t start = channel->read; !channel->refused && (!channel->joined || trunk->started);) {
        const uint8_t *at = ring_at(&channel->in, channel->read);
        struct message_header header;

        if (head - channel->read < sizeof(header))
            break;
        memcpy(&header, at, sizeof(header));
        if (head - channel->read > RING_BYTES || header.length > MESSAGE_MAX_BYTES) {
            reject(trunk, part);
            break;
        }
        if (head - channel->read < padded_bytes(header.length))
            break;
        if (channel->read - start >= READ_BATCH_BYTES)
            return true;
        if (header.length < SMALL_MESSAGE_BYTES &&
            head - channel->read > PREFETCH_AHEAD_BYTES + header.length)
            for (size_t line = 0; line < header.length; line += CACHE_LINE_BYTES)
                __builtin_prefetch(at + PREFETCH_AHEAD_BYTES + line);
        if (!trunk_receive(trunk, &(struct message){header.kind, part, at + sizeof(header), header.length}))
            reject(trunk, part);
        channel->read += padded_bytes(header.length);
    }
    return false;
}

void channel_read(struct trunk *trunk, unsigned part)
{
    struct channel *channel = &trunk->channels[part];
    struct ring_header *header = channel->in.header;

    if (!header)
        return;
    uint64_t before = channel->read, head = atomic_load(&header->head);
    bool more = read_batch(trunk, part, head);
    if (channel->read != before) {
        atomic_store(&header->tail, channel->read);
        if (atomic_exchange(&header->writer_waits, 0))
            trunk->carrier->kick(trunk->carrier, part);
    }
    /* Pairs with the writer, who stores the head and then looks whether to kick. */
    if (!more)
        atomic_store(&header->reader_awake, 0);
    if (more || atomic_load(&header->head) != head)
        soon(trunk, &trunk->resume);
    if (channel->backlog->len)
        soon(trunk, &trunk->flush);
}

static void unmap(struct channel *channel)
{
    ring_unmap(&channel->out);
    ring_unmap(&channel->in);
    *channel = (struct channel){.backlog = g_byte_array_set_size(channel->backlog, 0)};
}

bool channel_open(struct trunk *trunk, unsigned part, int fd, unsigned out_index)
{
    struct channel *channel = &trunk->channels[part];

    if (channel->closing)
        channel_close(trunk, part);
    if (!ring_map(&channel->out, fd, out_index) || !ring_map(&channel->in, fd, !out_index)) {
        unmap(channel);
        return false;
    }
    trunk_greet(trunk, part);
    channels_flush(trunk);
    soon(trunk, &trunk->resume);
    return true;
}

void channel_close(struct trunk *trunk, unsigned part)
{
    struct channel *channel = &trunk->channels[part];

    if (!channel->in.header)
        return;
    for (uint64_t head = atomic_load(&channel->in.header->head); read_batch(trunk, part, head);)
        ;
    if (channel->joined && !trunk->started && !channel->closing &&
        channel->read != channel->in.header->head) {
        channel->closing = true;
        return;
    }
    trunk_part_left(trunk, part, "has gone");
    unmap(channel);
    soon(trunk, &trunk->flush);
}

static void on_flush(struct timer *timer)
{
    channels_flush(container_of(timer, struct trunk, flush));
}

static void on_stall(struct timer *timer)
{
    channels_flush(container_of(timer, struct trunk, stall));
}

static void on_resume(struct timer *timer)
{
    struct trunk *trunk = container_of(timer, struct trunk, resume);

    for (unsigned part = 0; part < trunk->options->part_count; part++) {
        if (trunk->channels[part].closing && trunk->started)
            channel_close(trunk, part);
        channel_read(trunk, part);
    }
}

void channels_init(struct trunk *trunk)
{
    trunk->channels = g_new0(struct channel, trunk->options->part_count);
    for (unsigned part = 0; part < trunk->options->part_count; part++)
        trunk->channels[part].backlog = g_byte_array_new();
    trunk->flush.fire = on_flush;
    trunk->stall.fire = on_stall;
    trunk->resume.fire = on_resume;
}

void channels_clear(struct trunk *trunk)
{
    timer_stop(trunk->emu->clock, &trunk->flush);
    timer_stop(trunk->emu->clock, &trunk->stall);
    timer_stop(trunk->emu->clock, &trunk->resume);
    for (unsigned part = 0; part < trunk->options->part_count; part++) {
        unmap(&trunk->channels[part]);
        g_byte_array_unref(trunk->channels[part].backlog);
    }
    g_free(trunk->channels);
}
