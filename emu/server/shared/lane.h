/*
 * A thread's fast lane to the server. Calls come in bursts, and a socket costs two sleeps and five system
 * calls for each. So after a few in quick succession the server stays awake for a moment and watches this
 * place in the arena. A call that does not fit, or finds the lane closed, takes the socket, as a reply may
 * too.
 */
#pragma once

#include "emu/server/protocol.h"

#include <stdatomic.h>

enum {
    LANE_SLOTS = 4,
    LANE_BYTES = 496,
};

/* `state` is the number of calls ever posted times LANE_CALL, plus LANE_OPEN while the server watches. */
enum {
    LANE_OPEN = 1,
    LANE_CALL = 2
};

enum lane_reply {
    LANE_REPLY_AWAITED,
    LANE_REPLY_HERE,
    LANE_REPLY_BY_SOCKET, /* Whichever side sets this first decides. */
};

struct lane_call {
    alignas(16) char in[LANE_BYTES];
    struct call_header header;
    uint32_t in_bytes;
};

struct lane {
    _Atomic uint32_t state;
    _Atomic uint32_t served; /* In the units of `state`. */
    /* A thread keeps its calls in order by staying off the lane until the server has read all of these. */
    _Atomic uint32_t socket_calls;
    _Atomic int32_t server_cpu;
    _Atomic uint32_t reply; /* An enum lane_reply. */
    uint32_t out_bytes;
    int64_t result;
    char out[LANE_BYTES];
    struct lane_call calls[LANE_SLOTS];
};
