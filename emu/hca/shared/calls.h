/* The data path's calls to the server, under SERVICE_HCA. Each takes one uint32_t. */
#pragma once

#include <stdint.h>

enum hca_op {
    HCA_JOIN,     /* Makes the thread an executor. Replies with a struct join_reply. */
    HCA_DOORBELL, /* One way: look at this QP's queues. */
    HCA_WATCH,    /* One way: see executor_ops. */
    HCA_EVICT,    /* Frees the guard at this place. */
    HCA_RESUME,
    HCA_PEER,    /* Replies with a struct peer and the process's memory descriptor. */
    HCA_CHANNEL, /* Replies with a descriptor to write that channel's events to. */
};

struct join_reply {
    uint64_t intent;
    uint32_t id;
};
