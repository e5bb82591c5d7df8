/* nd_pingpong's one connection. Any failure ends every request, releases everything and exits. */
#pragma once

#include <ndsupport.h>

struct session {
    struct sockaddr_in local;
    bool blocking;
    IND2Adapter *adapter;
    HANDLE file;
    OVERLAPPED overlapped;
    IND2CompletionQueue *cq;
    IND2QueuePair *qp;
    IND2Connector *connector;
    IND2Listener *listener;
    IND2MemoryRegion *region;
    uint8_t *out, *in; /* One allocation. */
    uint32_t capacity, token;
    unsigned receives, operations; /* Outstanding. */
    unsigned arrivals;             /* Receives that have completed, and that nobody has awaited. */
    ULONG arrival_bytes;
};

/* With a peer, on the address that leads there; else on the first. */
void session_open(struct session *session, const struct sockaddr_in *peer);
void session_make_buffers(struct session *session, uint32_t bytes);
void session_close(struct session *session);
[[noreturn, gnu::format(printf, 2, 3)]] void session_fail(struct session *session, const char *format, ...);

/* Waits for a call that was given the session's OVERLAPPED. */
HRESULT session_finish(struct session *session, HRESULT status);
void session_check(struct session *session, const char *call, HRESULT status);

/* Keeps a spare receive posted, so that the peer may always send twice. */
void session_post_receives(struct session *session);

/* Takes the results that there are. With `wait`, and if blocking, it sleeps when there are none. */
void session_poll(struct session *session, bool wait);

/* Returns the length of the next message. */
ULONG session_await_message(struct session *session);
void session_await_operations(struct session *session);
