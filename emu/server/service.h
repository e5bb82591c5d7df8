/* The server's side of a guest's call. Each part of the emulated kernel is a service. */
#pragma once

#include "emu/server/protocol.h"

#include <stddef.h>
#include <sys/types.h>

struct emu;
struct service;

/* One address space. It lasts while it has a thread connected, a file open, or another reference. */
struct process {
    uint32_t id; /* Never reused in a run. */
    uint32_t host;
    pid_t pid;
    uint64_t image;
    int memory_fd; /* Its /proc/self/mem, or -1 until it offers that. */
    uint64_t canary;
    unsigned references;
};

struct process *process_find(struct emu *emu, uint32_t id);
struct process *process_ref(struct process *process);
void process_unref(struct emu *emu, struct process *process);

/* One guest thread's connection. */
struct caller {
    struct process *process;
    pid_t tid;
    void *state[SERVICE_COUNT]; /* For each service's own use. */
};

/* An open device file. It lasts until the last close of its descriptor, across dup and fork. */
struct file {
    uint32_t id;
    struct service *service;
    struct process *process; /* Who opened it. */
    void *state;             /* The service's. */
};

/* Makes the guest's descriptor poll as readable, until the guest takes the token: see guest_file_wait. */
void file_signal(struct file *file);

struct request {
    struct caller *caller;
    struct file *file; /* nullptr if the call names none. */
    uint16_t op;
    const void *in; /* Aligned for any type. */
    size_t in_bytes;
    int in_fd; /* Or -1. Closed after the call, unless the service takes it and sets this to -1. */
    void *out; /* Room for CALL_MAX_BYTES. */
    size_t out_bytes;
    int out_fds[CALL_MAX_FDS];
    bool out_fd_given[CALL_MAX_FDS];
    unsigned out_fd_count;
};

/* Sends a copy of `fd` with the reply. With `give`, ours is closed afterwards. */
void request_reply_fd(struct request *request, int fd, bool give);

/* The input as a `type`, or nullptr if it is too short. */
#define request_input(request, type)                                                                         \
    ((request)->in_bytes >= sizeof(type) ? (const type *)(request)->in : nullptr)

/* Caller-owned. Calls never block, and return 0 or more, or a negative errno. Any member may be nullptr. */
struct service {
    /* request->file is new. If this fails, `release` is not called. */
    int (*open)(struct service *service, struct request *request);
    int64_t (*call)(struct service *service, struct request *request);
    void (*release)(struct service *service, struct file *file);
    /* The thread has exited, died or called exec. Only called if it has state for this service. */
    void (*caller_gone)(struct service *service, struct caller *caller);
};

void service_register(struct emu *emu, enum service_id id, struct service *service);
struct file *file_find(struct emu *emu, uint32_t id);
