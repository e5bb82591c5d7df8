/*
 * The MAD layer: management datagrams with callbacks. See madlayer(3). Calls that can fail return a negative
 * errno. A port belongs to one thread at a time, and callbacks run only inside madlayer_progress().
 */
#pragma once

#include <infiniband/umad_types.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

struct madlayer_port;
struct madlayer_binding;

struct madlayer_mad {
    void *data; /* The MAD, from its common header on, in network byte order. */
    size_t bytes;
    /* Where it goes or came from. So a request's address is also its response's. */
    ib_mad_addr_t address;
    unsigned timeout_ms; /* Of each try. 0 takes the binding's. */
    void *context;       /* The caller's. */
};

/* `request` is NULL if `mad` answers none. The callback owns both. */
typedef void madlayer_receive_fn(void *context, struct madlayer_mad *mad, struct madlayer_mad *request);
/* The callback owns `request`. `error` is -ETIMEDOUT if nobody answered. */
typedef void madlayer_error_fn(void *context, struct madlayer_mad *request, int error);

struct madlayer_bind_info {
    uint8_t mgmt_class, class_version;
    uint32_t oui;           /* Of a vendor's class from 0x30 to 0x4f. */
    uint64_t methods[2];    /* A bit for each kind of request to take. A client needs none. */
    unsigned timeout_ms;    /* 0 is 200. */
    unsigned tries;         /* 0 is 4. */
    unsigned max_in_flight; /* Further requests wait their turn. 0 is 16. */
    madlayer_receive_fn *on_receive;
    madlayer_error_fn *on_error;
    void *context;
};

struct madlayer_port_info {
    char adapter[64];
    unsigned number;
    bool is_active, is_roce;
    uint16_t lid, sm_lid;
    uint8_t sm_sl;
};

struct madlayer_statistics {
    uint64_t sent, received, timed_out;
    unsigned pool_size, pool_in_use, most_in_flight;
};

/* With NULL for `adapter` or 0 for `number`, it takes the first port that is active or has a link. */
int madlayer_open(const char *adapter, unsigned number, struct madlayer_port **port);
/* Also unbinds, and frees every MAD. */
void madlayer_close(struct madlayer_port *port);
int madlayer_query_port(struct madlayer_port *port, struct madlayer_port_info *info);
struct madlayer_statistics madlayer_statistics(const struct madlayer_port *port);

int madlayer_bind(struct madlayer_port *port, const struct madlayer_bind_info *info,
                  struct madlayer_binding **binding);
/* Its requests go back to the pool, with no callback. */
void madlayer_unbind(struct madlayer_binding *binding);

/*
 * A zeroed MAD of at least 256 bytes with the binding's class and version, addressed to `lid` on the class's
 * QP. A directed-route SMP goes to the LID 0xffff. NULL without memory.
 */
struct madlayer_mad *madlayer_get_mad(struct madlayer_binding *binding, size_t bytes, uint16_t lid);
/* Takes NULL too. */
void madlayer_put_mad(struct madlayer_mad *mad);

/*
 * Takes `mad`. If it expects a response, the layer gives it a transaction id, it comes back through exactly
 * one of the two callbacks, and the result is 0.
 */
int madlayer_send(struct madlayer_binding *binding, struct madlayer_mad *mad, bool expects_response);

/* Runs callbacks, and returns how many. It waits that long for the first; a negative timeout is none. */
int madlayer_progress(struct madlayer_port *port, int timeout_ms);
/* Runs callbacks until no request is left, theirs included. */
int madlayer_drain(struct madlayer_port *port);
/* For a program's own loop: call madlayer_progress() with no timeout after sending, and when it is readable.
 */
int madlayer_fd(const struct madlayer_port *port);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
