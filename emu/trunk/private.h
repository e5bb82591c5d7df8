/* What the trunk's files share. Each pair of instances has a channel: a reliable stream of messages. */
#pragma once

#include "emu/server/server.h"
#include "emu/trunk/trunk.h"
#include "fabric/ib/border.h"
#include "fabric/trunk/parts.h"
#include "fabric/trunk/ring.h"

enum message_kind {
    MESSAGE_HELLO,
    MESSAGE_STARTED, /* By waiting in the ring, it tells a part that has run from one that gave up. */
    MESSAGE_NEWS,
    /* mirror.c */
    MESSAGE_PACKET,
    MESSAGE_CREDITS,
    MESSAGE_FRAME,
    MESSAGE_STOP,
    MESSAGE_LOSS,
    MESSAGE_CORRUPT,
    MESSAGE_LINK,
    MESSAGE_PORT,
    MESSAGE_MANAGER,
    MESSAGE_MASK,
    MESSAGE_FAULT_ADDED,
    MESSAGE_FAULT_FIRED,
    /* tunnel.c */
    MESSAGE_TCP_OPEN,
    MESSAGE_TCP_ANSWER,
    MESSAGE_TCP_DATA,
    MESSAGE_TCP_CREDIT,
    MESSAGE_TCP_END,
    MESSAGE_TCP_RESET,
};

enum {
    MESSAGE_MAX_BYTES = 64 * 1024,
    EVERY_PART = MAX_PARTS,
};

/* Its bytes may lie in shared memory, so copy whatever is checked. */
struct message {
    enum message_kind kind;
    unsigned part; /* The sender. */
    const uint8_t *bytes;
    size_t length;
};

/* Copies the next `length` bytes, if there are so many. */
static inline bool message_take(struct message *message, void *to, size_t length)
{
    if (message->length < length)
        return false;
    memcpy(to, message->bytes, length);
    message->bytes += length;
    message->length -= length;
    return true;
}

/* The rest, as valid UTF-8 with no control characters. The caller frees it. */
char *message_text(const struct message *message);

struct channel {
    struct ring out, in; /* Mapped while the channel is open. */
    uint64_t written;    /* Of `out`; its head follows at each flush. */
    uint64_t read;       /* Of `in`. */
    GByteArray *backlog; /* Messages that found `out` full, from `backlog_start` on. */
    size_t backlog_start;
    uint64_t moved_ms; /* When the backlog began, or last shrank. */
    bool joined;
    bool closing; /* The peer has run and gone before we have started, and its messages wait. */
    bool refused; /* It stays open, so that the peer reads our greeting and does not try again. */
};

/* What moves a channel's bytes. */
struct carrier {
    /* `out` has more bytes, or `in` more room. */
    void (*kick)(struct carrier *carrier, unsigned part);
    /* Returns once the peers have all of `out`, or after a moment. May be nullptr. */
    void (*drain)(struct carrier *carrier);
    void (*free)(struct carrier *carrier);
};

struct trunk {
    struct emu *emu;
    const struct trunk_options *options;
    struct trunk_listener *listener;
    struct carrier *carrier;
    struct channel *channels; /* By part. */
    struct timer flush, resume, stall;
    bool started, winding_down;
    char *topology_digest;
    struct mirror *mirror;
    struct tunnels *tunnels;
};

/* channel.c */

/* Takes both rings from the file. Returns false if that fails. */
bool channel_open(struct trunk *trunk, unsigned part, int fd, unsigned out_index);
/* First handles what has arrived. */
void channel_close(struct trunk *trunk, unsigned part);
/* Handles what has arrived. */
void channel_read(struct trunk *trunk, unsigned part);
void channels_init(struct trunk *trunk);
void channels_clear(struct trunk *trunk);
void channels_flush(struct trunk *trunk);
/* Only a packet or a frame is ever refused, when the backlog is very long. A nullptr body stands for zeroes.
 */
bool trunk_send(struct trunk *trunk, unsigned part, enum message_kind kind, const void *head,
                size_t head_bytes, const void *body, size_t body_bytes);

/* trunk.c */

void trunk_greet(struct trunk *trunk, unsigned part);
/* This and its like return false for a message that cannot be. */
bool trunk_receive(struct trunk *trunk, struct message *message);
void trunk_part_left(struct trunk *trunk, unsigned part, const char *how);
/* Closes a handle that stands first in memory from g_new(), and then frees that. */
void trunk_close_handle(void *handle);

/* shm.c, ethernet.c */

struct carrier *shm_carrier_new(struct trunk *trunk, GError **error);
struct carrier *ethernet_carrier_new(struct trunk *trunk, GError **error);

/* mirror.c */

struct mirror *mirror_new(struct trunk *trunk);
void mirror_free(struct mirror *mirror);
void mirror_part_joined(struct mirror *mirror, unsigned part);
void mirror_part_left(struct mirror *mirror, unsigned part);
void mirror_share_fired_faults(struct mirror *mirror);
bool mirror_receive(struct mirror *mirror, struct message *message);

/* tunnel.c */

struct tunnels *tunnels_new(struct trunk *trunk);
void tunnels_free(struct tunnels *tunnels);
void tunnels_part_left(struct tunnels *tunnels, unsigned part);
bool tunnels_receive(struct tunnels *tunnels, struct message *message);
