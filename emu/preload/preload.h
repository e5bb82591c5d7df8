/*
 * The preload: libc's functions as a program on an emulated host must see them. It needs libc alone, and
 * loads the guest-side core only when the program first needs the server. Outside a run it changes nothing.
 */
#pragma once

#include "emu/kernel/shared/host_calls.h"
#include "emu/kernel/shared/host_table.h"
#include "emu/preload/core.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/socket.h>

static_assert(sizeof(long) == 8, "each *64 function is taken for an alias of the plain one");

#define EXPORT [[gnu::visibility("default")]]
#define EXPORT_ALIAS(other, name) EXPORT ALIAS_OF(name) extern typeof(name) alias_##other __asm__(#other)
#if __has_c_attribute(gnu::copy)
#define ALIAS_OF(name) [[gnu::alias(#name), gnu::copy(name)]]
#else
#define ALIAS_OF(name) [[gnu::alias(#name)]]
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

static inline void *next_symbol(void *_Atomic *cache, const char *name)
{
    void *symbol = atomic_load_explicit(cache, memory_order_relaxed);

    if (__builtin_expect(!symbol, 0))
        *cache = symbol = dlsym(RTLD_NEXT, name);
    return symbol;
}

/* The function that we stand in front of. */
#define REAL(name)                                                                                           \
    ({                                                                                                       \
        static void *_Atomic cache;                                                                          \
        (typeof(name) *)next_symbol(&cache, #name);                                                          \
    })

/* From a result or negative errno to libc's convention. */
static inline long libc_result(long result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

/* attach.c */

enum {
    FOLDER_MAX_BYTES = 108
};

struct attachment {
    char folder[FOLDER_MAX_BYTES];
    char tree[FOLDER_MAX_BYTES + 16]; /* The root of this host's files. */
    uint32_t host;
};

/* Each is nullptr outside a run, and keeps errno. */
const struct attachment *attachment(void);
struct host_table *run_hosts(void);
const struct guest_core *load_core(void);

/* nullptr until load_core() has succeeded. */
extern const struct guest_core *_Atomic core;

/* Returns the service's result, or a negative errno. */
int64_t call_server(enum service_id service, uint16_t op, const void *in, size_t in_bytes);

/* Such a child has descriptors of its own, but its parent's memory, and so must leave our tables alone. */
bool in_vfork_child(void);

/* descriptors.c */

static inline struct guest_file *device_file(int fd)
{
    const struct guest_core *loaded = core;

    return loaded && (unsigned)fd < *loaded->fd_end ? loaded->fd_table[fd] : nullptr;
}

/* Hints only: stdio closes descriptors unseen, so whoever acts on a mark checks the descriptor first. */
enum fd_mark {
    MARK_NONE,
    MARK_ATTRIBUTE,
    MARK_TCP_TO_HOST,
};

void mark_fd(int fd, enum fd_mark mark);
void forget_marks(void);

/* netlink.c */

/* Every other file of ours is open in the server, and so has an id. */
static inline struct netlink_socket *netlink_at(int fd)
{
    struct guest_file *file = device_file(fd);

    return file && !file->id ? (struct netlink_socket *)file : nullptr;
}

/* For bind, with `ours`, and for connect. */
int netlink_take_address(int fd, const struct sockaddr *given, socklen_t bytes, bool ours);
int netlink_give_address(uint32_t port_id, struct sockaddr *stored, socklen_t room, socklen_t *bytes);
ssize_t netlink_send_parts(int fd, const struct msghdr *message);

/* paths.c */

/* Longer paths are none of ours. */
struct path_buffer {
    char text[768];
};

/* The path in this host's tree that stands for `path`, or else `path` itself. */
const char *redirect(const char *path, struct path_buffer *buffer);

/* The same for a folder whose entries are wanted: it also covers those that are only partly ours. */
const char *redirect_folder(const char *path, struct path_buffer *buffer);

/* How many bytes at the start of this real path are the tree's root. */
size_t tree_prefix_bytes(const char *path, size_t bytes);

/* Whether a file of this mode, on this file system, is one of the tree's of that `kind`. */
bool is_tree_file(mode_t kind, mode_t mode, dev_t file_system);

/* open.c: brings the file up to date, and returns true, if it is an attribute. */
bool refresh_attribute(int fd);

/* interfaces.c: returns false if the request is not about network interfaces. */
bool interface_ioctl(unsigned long request, void *argument, int *result);

/* sockets.c: adds what the connection has carried to the run's tally. */
void tally_tcp(int fd);
