/*
 * Management datagrams on a port's QP0 and QP1, as Linux's umad offers them. A message is an ib_user_mad_t
 * with the MAD behind it. A request with a timeout gets its response, or comes back with the status ETIMEDOUT
 * once its retries are spent. The top half of a request's transaction id is replaced. Long MADs of the
 * subnet administrator go whole. A port belongs to one thread at a time.
 */
#pragma once

#include "drivers/hal/hca.h"

#include <infiniband/umad_types.h>

enum {
    HAL_MAD_BYTES = 256
};

struct hal_mad_port;

struct hal_mad_class {
    uint8_t mgmt_class, version;
    uint32_t oui;        /* Of a vendor's class from 0x30 to 0x4f. */
    uint64_t methods[2]; /* A bit for each kind of request to take. Responses need none. */
};

/* Room for a MAD of the ordinary length. */
union hal_mad {
    ib_user_mad_t header;
    struct {
        char header_bytes[sizeof(ib_user_mad_t)];
        alignas(8) struct umad_packet packet;
    };
};

/* -EACCES without the right to the port's umad device. The port outlives `hca`. */
int hal_mad_open(struct hal_hca *hca, unsigned number, struct hal_mad_port **port);
void hal_mad_close(struct hal_mad_port *port);

/* Returns the agent_id for messages. -EINVAL if another agent on the port takes one of the methods. */
int hal_mad_register(struct hal_mad_port *port, const struct hal_mad_class *mad_class);
void hal_mad_unregister(struct hal_mad_port *port, int agent);

/* Fills in where a message goes: QP1, or for an SMP QP0. */
void hal_mad_address(ib_user_mad_t *message, const struct hal_address *to);

int hal_mad_send(struct hal_mad_port *port, ib_user_mad_t *message, size_t mad_bytes);

/*
 * Never blocks: -EAGAIN if nothing has come. `*mad_bytes` is the room, at least HAL_MAD_BYTES, and then the
 * MAD's length. With -ENOSPC it is the room that the next call needs.
 */
int hal_mad_receive(struct hal_mad_port *port, ib_user_mad_t *message, size_t *mad_bytes);

/* Readable while a message waits. */
int hal_mad_fd(const struct hal_mad_port *port);

/* Returns 0 once a message waits, or -ETIMEDOUT. A negative timeout is none. */
int hal_mad_wait(struct hal_mad_port *port, int timeout_ms);

/* Sends a request that has a timeout, and replaces it with its response. Drops whatever else comes. */
int hal_mad_call(struct hal_mad_port *port, union hal_mad *message);
