/* What the files of the PM library share. Functions return 0 or a positive errno, as PM's own do. */
#pragma once

#include "drivers/pm/config.h"

#include <sys/queue.h>

enum {
    SEND_BUFFERS = 256,
    /* To one peer at a time: so many messages, and so many writes and reads. A power of two. */
    PEER_WINDOW = 32,
    PEER_RECEIVE_BUFFERS = 32,
    SHARED_RECEIVE_BUFFERS = 128,
    /* Requests on all send queues together, so that the CQ cannot overflow. */
    MAX_POSTED = 1024,
    MAX_CONTEXTS = 64,
    NO_CHANNEL = -1,
};

struct pmDevice {
    struct config config;
    const struct node *self;
    struct hal_hca *hca;
    unsigned port;
    struct hal_port_info port_info;
    uint8_t gid_index;
    uint64_t open_contexts; /* A bit for each. */
    char hostname[HAL_HOST_NAME_BYTES];

    struct hal_mad_port *management; /* Opened when first needed. */
    int management_agent;
    uint32_t management_tid;
};

/* A receive buffer. */
struct slot {
    STAILQ_ENTRY(slot) link;
    struct pool *pool; /* nullptr for a restored message, whose bytes follow this struct. */
    char *data;
    uint32_t bytes;
    bool holds_message;
};

struct pool {
    struct peer *peer; /* nullptr for the shared one. */
    char *memory;
    struct hal_region region;
    unsigned count;
    struct slot slots[];
};

struct message {
    uint32_t buffer, bytes;
};

/* What outlives a connection, and goes into a checkpoint. Counts of messages wrap. */
struct stream {
    uint64_t session; /* The peer's, or 0 if it has not been heard. */
    uint32_t queued, delivered, received;
    uint32_t has_failed;
    struct message window[PEER_WINDOW]; /* Those from `delivered` to `queued`. */
};

enum remote_kind {
    REMOTE_WRITE,
    REMOTE_READ,
    REMOTE_KINDS
};

struct peer {
    const struct node *node;
    struct stream stream;
    struct pool *pool;
    struct hal_qp *qp;
    /* Each QP has a random ticket, whose low bits are its first PSN. */
    uint64_t ticket, remote_ticket; /* The second is 0 until our QP is connected. */
    uint32_t posted;
    unsigned remote_pending[REMOTE_KINDS];
    unsigned hellos_unanswered;
    uint16_t generation; /* Of the QP. */
    bool is_ready;       /* Both QPs are connected. */
    bool is_wanted, is_checked, hello_is_timed, is_broken;
    enum ibv_wc_status cause; /* Of the last break. */
};

struct pinned {
    LIST_ENTRY(pinned) link;
    struct pinned *older; /* The same range, pinned before. */
    char *start;
    size_t bytes;
    int node;
    pmAddrHandle handle;
    struct hal_region region;
};

struct pmContext {
    pmDevice *device;
    int number, channel;
    bool owns_device; /* It is from pmAttachContext(). */
    uint64_t session; /* Random. It tells a restored context from a new one. */
    int *ranks, rank_count;
    struct peer **peers; /* By place in the configuration's list. */
    struct hal_cq *cq;
    struct hal_srq *srq;
    struct pool *shared_pool;
    bool may_send, may_receive, has_broken_peer;
    pmStatistics statistics;

    struct hal_mad_port *mads;
    int agent;
    uint16_t hello_serial;
    unsigned busy_polls;
    uint64_t next_hello_check_ns;

    char *send_memory;
    struct hal_region send_region;
    uint32_t references[SEND_BUFFERS];
    uint32_t free_buffers[SEND_BUFFERS], free_count;
    unsigned undelivered;
    const struct node *lost_to; /* Whose messages were lost, until that is reported. */

    /* Between pmGetSendBuffer and pmSend. */
    struct message draft;
    struct peer **draft_peers;
    int draft_peer_count;

    STAILQ_HEAD(, slot) inbox;
    struct slot *current;

    LIST_HEAD(, pinned) pinned;
    void *pinned_by_key, *pinned_by_range; /* Trees of tsearch(). The second has the newest of each range. */
    unsigned remote_pending[REMOTE_KINDS];
    struct {
        const struct node *node; /* Or nullptr. */
        enum ibv_wc_status status;
    } remote_failure[REMOTE_KINDS];
};

/* A send request's id is odd, and a receive's is its slot's address. */
enum request_kind {
    REQUEST_WRITE = REMOTE_WRITE,
    REQUEST_READ = REMOTE_READ,
    REQUEST_MESSAGE
};

static inline uint32_t node_place(const pmContext *context, const struct node *node)
{
    return (uint32_t)(node - context->device->config.nodes);
}

static inline uint64_t request_id(const pmContext *context, const struct peer *peer, enum request_kind kind)
{
    return (uint64_t)node_place(context, peer->node) << 32 | (uint32_t)peer->generation << 16 | kind << 1 | 1;
}

static inline char *send_buffer(const pmContext *context, uint32_t buffer)
{
    return context->send_memory + (size_t)buffer * PM_MTU;
}

static inline bool has_room_to_post(const pmContext *context, unsigned requests)
{
    return context->undelivered + context->remote_pending[REMOTE_WRITE] +
               context->remote_pending[REMOTE_READ] + requests <=
           MAX_POSTED;
}

/* subnet.c */
int activate_pair(pmDevice *device);

/* context.c. The first sets *node to the one that the context calls `rank`. */
int find_rank(const pmContext *context, int rank, const struct node **node);
void forget_messages(pmContext *context);
uint64_t random_id(void);

/* pool.c */
int allocate_buffers(pmContext *context, unsigned count, char **memory, struct hal_region *region);
void free_buffers(pmContext *context, char *memory, const struct hal_region *region);
int pool_create(pmContext *context, struct peer *peer, unsigned count, struct pool **pool);
void pool_destroy(pmContext *context, struct pool *pool);
/* Posts each buffer that holds no message. */
void pool_post(pmContext *context, struct pool *pool);
void slot_recycle(pmContext *context, struct slot *slot);

/* connect.c. peer_get() returns nullptr without memory, and peer_reach() ENOBUFS until the peer is ready. */
int listen_for_hellos(pmContext *context);
void handle_hellos(pmContext *context);
struct peer *peer_get(pmContext *context, const struct node *node);
int peer_reach(pmContext *context, int rank, struct peer **peer);
int peer_greet(pmContext *context, struct peer *peer);
void peer_disconnect(pmContext *context, struct peer *peer);
void peer_mark_ready(pmContext *context, struct peer *peer);
void mend_broken_peers(pmContext *context);
int report_failed_peer(const struct node *node);

/* messages.c */
void post_messages(pmContext *context, struct peer *peer);
void retire_messages(pmContext *context, struct peer *peer, uint32_t count);

/* progress.c. take_completions() returns how many it took. */
int take_completions(pmContext *context);
void progress(pmContext *context);
void mark_broken(pmContext *context, struct peer *peer, enum ibv_wc_status cause);

/* remote.c */
void finish_remote(pmContext *context, struct peer *peer, enum remote_kind kind, enum ibv_wc_status status);
void unpin_all(pmContext *context);
