/* Copies to and from another process's memory, in a way that the server can call off. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum {
    SPANS_MAX = 30
};

/* The process id that stands for the memory of whoever runs the code. */
#define PROCESS_HERE UINT32_MAX
/* Built-in traffic has no memory: copies to and from it are left out. */
#define PROCESS_NONE 0

/* A list of byte ranges in one process. */
struct spans {
    uint32_t process;
    uint32_t count;
    bool may_fault;       /* The pages need not be there, so only the kernel may touch them. */
    uint32_t refused_key; /* Set by a look-up that fails. */
    struct iovec at[SPANS_MAX];
};

static inline void spans_of(struct spans *spans, uint32_t process, const void *start, size_t bytes)
{
    spans->process = process;
    spans->count = 1;
    spans->may_fault = false;
    spans->at[0] = (struct iovec){(void *)start, bytes};
}

/* Writes the ranges that hold `bytes` from `offset` on, and returns how many there are. */
unsigned spans_slice(const struct spans *spans, size_t offset, size_t bytes, struct iovec slice[SPANS_MAX]);

/* What it takes to reach a process: see struct process. */
struct peer {
    int memory_fd;
    pid_t pid;
    uint64_t canary;
};

/*
 * The arguments of a copy in flight. They lie in shared memory, and the kernel reads them only as the call
 * begins, so the server can empty them under a guest that has been stopped just short of it.
 */
struct copy_window {
    _Atomic bool copying, revoked;
    struct iovec local[SPANS_MAX + 2], remote[SPANS_MAX + 1];
};

enum copy_mode {
    COPY_FROM_PEER,
    COPY_TO_PEER,
    COPY_TO_PEER_IN_ORDER, /* The last bytes land last, for a program that spins on them. */
};

enum copy_result {
    COPY_DONE,
    COPY_FAULT,   /* A page is not mapped. */
    COPY_GONE,    /* The process has ended, or cannot be reached. */
    COPY_REVOKED, /* The server called it off. */
};

/* Copies the bytes from *done up to `bytes`, and advances *done as it goes. */
enum copy_result peer_copy(const struct peer *peer, struct copy_window *window, enum copy_mode mode,
                           const struct spans *local, const struct spans *remote, size_t bytes, size_t *done);

/* The same within this process. `window` is nullptr if nothing can take the destination away meanwhile. */
enum copy_result local_copy(struct copy_window *window, const struct spans *to, const struct spans *from,
                            size_t bytes);

/* For the server: no copy begins after this. One under way ends when `copying` clears or its thread stops. */
void copy_window_revoke(struct copy_window *window);
