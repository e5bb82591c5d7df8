/* What the files of the multirail library share. A rail is one provider, opened. */
#pragma once

#include "drivers/multirail/include/multirail.h"

#include <dat2/udat.h>
#include <errno.h>
#include <glib.h>
#include <netinet/in.h>

enum {
    MAX_RANKS = 4096,
    BUFFER_BYTES = 8192,
    CREDITS = 16,
    /* A packet that only returns credits needs none, and each returns half of them. */
    BUFFERS = CREDITS + 2,
    SENDS_PER_COMPLETION = BUFFERS / 3,
    MAX_TRANSFERS = 8, /* RDMA operations in flight on a connection. */
};

struct registration {
    GList link; /* In the cache, which has the most recently used first. */
    uintptr_t start, end;
    bool is_writable, is_cached;
    unsigned users;
    DAT_LMR_HANDLE handle;
    DAT_LMR_CONTEXT lkey;
    DAT_RMR_CONTEXT rkey;
};

struct rail {
    struct multirail_provider provider;
    DAT_IA_HANDLE adapter;
    DAT_PZ_HANDLE zone;
    DAT_EVD_HANDLE transfer_events, connection_events, connection_requests;
    DAT_PSP_HANDLE listener;
    DAT_CONN_QUAL qualifier;
    struct sockaddr_in6 address; /* The provider's own kind, which is at most this long. */
    size_t max_transfer_bytes;
    int max_reads;
    unsigned outstanding; /* Posted requests, which make the rail worth polling. */
    GQueue cache;
    GTree *cache_tree; /* Or nullptr. */
};

enum packet_kind {
    PACKET_EAGER, /* A message starts. This kind and the next are in sequence across the rails. */
    PACKET_OFFER, /* A large message waits. */
    PACKET_MORE,  /* The eager message goes on. */
    PACKET_CLEAR, /* Write the large message here. */
    PACKET_READ,  /* The large message has been read. */
    PACKET_WRITTEN,
    PACKET_CREDITS,
};

/* In the machine's byte order. The providers send up to 64 bytes inline. */
struct packet {
    uint8_t kind, credits, rail, by_write;
    uint32_t sequence;
    int32_t tag;
    uint32_t rkey;
    uint64_t bytes, address;
    char payload[];
};

#define PAYLOAD_BYTES (BUFFER_BYTES - sizeof(struct packet))

/* A completion's cookie points at one of these. */
struct operation {
    enum {
        OPERATION_SEND,
        OPERATION_RECEIVE,
        OPERATION_TRANSFER
    } kind;
    struct connection *connection;
};

struct inbound {
    struct operation operation;
    GList link;
    struct packet *packet;
    size_t payload_bytes;
};

struct connection {
    struct operation sending;
    struct rail *rail;
    struct peer *peer;
    DAT_EP_HANDLE endpoint;
    char *memory; /* The send buffers, then the receive buffers. */
    struct registration buffers;
    struct inbound inbound[BUFFERS];
    unsigned next_buffer, sends_in_flight, transfers_in_flight;
    unsigned credits, credits_owed;
    GQueue outgoing; /* Requests with a step to take here. */
    GQueue held;     /* Packets that have come before their turn. */
    struct multirail_request *assembling;
};

struct peer {
    int rank;
    unsigned large_rail;
    struct connection *connections[MULTIRAIL_MAX_PROVIDERS];
    uint32_t next_out, next_in;
    GQueue awaiting; /* Large messages, in either direction, that wait for a packet from this peer. */
};

struct multirail_request {
    struct operation transfer;
    GList link; /* In one queue at a time. */
    struct multirail_status status;
    bool is_send, is_done;
    /* For a receive, `data` has room for `capacity` bytes, and `moved` counts those of the message so far. */
    char *data;
    size_t capacity, moved;
    uint32_t sequence;
    enum {
        STEP_EAGER,
        STEP_OFFER,
        STEP_CLEAR,
        STEP_TRANSFER,
        STEP_FINISH
    } step;
    struct registration *registration;
    uint64_t remote_address;
    uint32_t remote_key;
    /* An eager message that came before its receive has a request of ours, which the receive then waits for.
     */
    struct multirail_request *receiver;
    bool is_early;
};

struct multirail {
    int rank, size;
    struct bootstrap *bootstrap;
    struct rail rails[MULTIRAIL_MAX_PROVIDERS];
    unsigned rail_count;
    struct peer *peers;
    GQueue posted, early, spare;
    unsigned polls, empty_polls, held_packets;
    struct inbound *spent; /* Posted again at the next poll, so that an answer can leave first. */
    GPtrArray *requests;   /* All there are. */
    bool is_ending;
    char *failure; /* Once set, every request fails with it. */
};

/* error.c. Each sets what multirail_error() says, and returns a negative errno or, for DAT_SUCCESS, 0. */
[[gnu::format(printf, 2, 3)]] int fail(int error, const char *format, ...);
int check_dat(const struct rail *rail, DAT_RETURN result, const char *action);
/* Makes this thread's last failure the job's, unless it has one. */
void fail_job(struct multirail *job);

/* settings.c. The value and name of the first variable that is not empty, or nullptr. */
const char *first_set(const char *const *names, const char **name);
/* Yields nullptr if the user names no provider. */
int read_provider_list(char ***names);
void read_settings(struct multirail *job);

/* choose.c. The last yields the provider for the `local_rank`th rank of this host. */
const char *registry_path(void);
bool is_registered(const char *name);
int choose_provider(unsigned local_rank, char **name);

/* bootstrap.c. The exchange gives every rank all ranks' records; it calls `idle`, if any, while it waits. */
int bootstrap_open(int rank, int size, const char *root, struct bootstrap **bootstrap);
int bootstrap_exchange(struct multirail *job, const void *mine, void *all, size_t bytes,
                       void (*idle)(struct multirail *job));
int bootstrap_barrier(struct multirail *job, void (*idle)(struct multirail *job));
int bootstrap_check(const struct bootstrap *bootstrap);
void bootstrap_close(struct bootstrap *bootstrap);

/* rail.c */
int rail_open(struct multirail *job, struct rail *rail);
void rail_close(struct rail *rail);
void rail_free(struct multirail *job, struct rail *rail);
int connect_rails(struct multirail *job);
int post_inbound(struct inbound *inbound);

/* cache.c */
int register_memory(struct rail *rail, struct registration *registration, DAT_MEM_PRIV_FLAGS privileges);
void cache_init(struct rail *rail);
/* Once the provider is closed. */
void cache_destroy(struct rail *rail);
int cache_acquire(struct rail *rail, const void *start, size_t bytes, bool writable,
                  struct registration **entry);
void cache_release(struct registration *entry);
void cache_forget(struct rail *rail, uintptr_t start, uintptr_t end);

/* send.c */
void enqueue(struct multirail *job, struct multirail_request *request, unsigned rail);
void push(struct multirail *job, struct connection *connection);
/* Takes the next piece of a large message, or says that it is all there. */
void continue_transfer(struct multirail *job, struct multirail_request *request);

/* receive.c */
void handle_inbound(struct multirail *job, struct inbound *inbound);
void repost_spent(struct multirail *job);
void post_receive(struct multirail *job, struct multirail_request *request);
void deliver_to_self(struct multirail *job, const struct multirail_request *send);

/* requests.c */
struct multirail_request *request_new(struct multirail *job);
void request_free(struct multirail *job, struct multirail_request *request);
void request_finish(struct multirail_request *request);
void free_requests(struct multirail *job);
/* Returns whether anything happened. */
bool progress(struct multirail *job);
