/*
 * The guest-side core: what runs inside a program to reach the server. It needs libc alone. The preload
 * loads it on the first device open, and the drivers' emulator back end links it.
 */
#pragma once

#include "emu/server/protocol.h"
#include "fabric/base/arena.h"

#include <sys/types.h>

/* Linux's default ceiling on descriptors. Of a table so long, only the pages in use take memory. */
enum {
    FD_LIMIT = 1 << 20
};

struct guest_call {
    enum service_id service;
    uint16_t op;
    uint32_t file;
    bool one_way;
    const void *in;
    size_t in_bytes;
    const int *in_fd; /* Or nullptr. */
    void *out;
    size_t out_capacity;
    /* Filled in by the call. The descriptors are the caller's, and close on exec. */
    size_t out_bytes;
    int out_fds[CALL_MAX_FDS];
    unsigned out_fd_count;
};

/*
 * Calls the server on this thread's own connection. Returns the service's result, or a negative errno:
 * -ENODEV outside a run, -EIO if the server is gone. Keeps errno, and is no cancellation point.
 */
int64_t guest_call(struct guest_call *call);

/* Names the run and the host, in place of the environment's. Call it before any call. */
void guest_join(const char *folder, uint32_t host);

/* These hold after the first successful call. */
extern struct arena guest_arena;
extern uint32_t guest_host;
/* The server's id for this process; 0 in a forked child until its first call. */
extern uint32_t guest_process_id;

/* Lets the server and other guests reach this process's memory. Cheap to repeat. */
int guest_offer_memory(void);

/* Moves a descriptor of ours out of the range that the program uses, and returns its new number. */
int guest_hide_fd(int fd);

/* The lowest descriptor in this range that guest_hide_fd() gave and guest_close() has not had, or -1. */
int guest_next_hidden_fd(unsigned first, unsigned last);

/* Closes a descriptor of ours, unseen by the preload and with no cancellation point. */
void guest_close(int fd);

/*
 * Call it for each poll that finds nothing and each turn of a brief wait. It gives the processor away when
 * others need it. `streak` counts such calls in a row: zero it after any progress.
 */
void guest_idle(unsigned *streak);

/* CLOCK_MONOTONIC. */
uint64_t guest_now_ns(void);

/* An open device file, embedded in its driver's own state. */
struct guest_file {
    const struct guest_file_ops *ops;
    uint32_t id;
    /* A socket: the server releases the file at its last close, and signals readiness through it. */
    int lifeline;
    dev_t device;                /* The preload's, for fstat. Start it at 0. */
    _Atomic unsigned references; /* The descriptor table's. Start it at 0. */
};

/* Each returns what the system call would, or a negative errno. `fd` is the program's own descriptor. */
struct guest_file_ops {
    ssize_t (*read)(struct guest_file *file, int fd, void *buffer, size_t bytes);
    ssize_t (*write)(struct guest_file *file, int fd, const void *buffer, size_t bytes);
    int (*ioctl)(struct guest_file *file, int fd, unsigned long request, void *argument);
    /* After this process's last close of it. Frees the file. */
    void (*release)(struct guest_file *file);
};

/* Makes `call` an OP_OPEN, and fills in `id` and `lifeline`. Any further descriptors stay in `call`. */
int guest_file_open(struct guest_file *file, struct guest_call *call);

/*
 * Takes one token of file_signal() from `fd`, a lifeline or a copy of it. It blocks, or fails with -EAGAIN
 * or -EINTR, as a read would, and is a cancellation point.
 */
int guest_file_wait(int fd);

/*
 * The descriptor table, which the preload consults in read, write, ioctl, dup and close. A driver installs
 * each descriptor that it gives the program.
 */
void guest_fd_install(int fd, struct guest_file *file);

/* Installs a descriptor that the server sent, with open()'s O_NONBLOCK and O_CLOEXEC. Returns `fd`. */
int guest_fd_give(int fd, struct guest_file *file, int flags);

/* Drops one of a struct guest_file's references. It fits pthread_cleanup_push. */
void guest_file_unref(void *data);

/* Takes `fd` out of the table, if it is there. Call it before the descriptor closes or is replaced. */
void guest_fd_forget(int fd);

/* Entries from guest_fd_end up are empty. */
extern struct guest_file *_Atomic guest_fd_table[];
extern _Atomic unsigned guest_fd_end;

static inline struct guest_file *guest_fd_find(int fd)
{
    return (unsigned)fd < guest_fd_end ? guest_fd_table[fd] : nullptr;
}

/* Calls ops->read, and keeps the file alive meanwhile: another thread may close it while this one blocks. */
ssize_t guest_file_read(struct guest_file *file, int fd, void *buffer, size_t bytes);

/*
 * Opens /dev/infiniband/NAME<index>. Each returns an installed descriptor or a negative errno, and honours
 * O_CLOEXEC. All but uverbs_open honour O_NONBLOCK: as on Linux, nothing on that device ever blocks.
 */
int uverbs_open(unsigned index, int flags);
int ucma_open(unsigned index, int flags);
int umad_open(unsigned index, int flags);
int issm_open(unsigned index, int flags);
