/*
 * Two system calls reach another process. A /proc/PID/mem descriptor is the quicker for little data, and is
 * tied to one address space. process_vm_readv and process_vm_writev are quicker in bulk, but take a pid,
 * which may by now mean another program. So each such call first touches the peer's canary, a page that only
 * it has mapped: in any other address space the call fails there, before it copies anything.
 */
#include "emu/hca/shared/memory.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/valgrind.h>

enum {
    CACHE_LINE_BYTES = 64,
    BULK_BYTES = 12 * 1024,
    /* The server waits out a call in flight when it revokes a window, so none may be long. */
    CALL_BYTES = 4 * 1024 * 1024,
};

/* Whether other processors see one processor's stores in the order that it made them. */
#ifdef __x86_64__
#define STORES_ARE_ORDERED true
#else
#define STORES_ARE_ORDERED false
#endif

unsigned spans_slice(const struct spans *spans, size_t offset, size_t bytes, struct iovec slice[SPANS_MAX])
{
    unsigned count = 0;

    for (const struct iovec *span = spans->at; bytes && span < spans->at + spans->count; span++) {
        if (offset >= span->iov_len) {
            offset -= span->iov_len;
            continue;
        }
        size_t taken = MIN(bytes, span->iov_len - offset);
        slice[count++] = (struct iovec){(char *)span->iov_base + offset, taken};
        bytes -= taken;
        offset = 0;
    }
    return count;
}

/* Pairs with copy_window_revoke: either it sees `copying` and the ranges, or this sees `revoked`. */
static bool window_open(struct copy_window *window)
{
    window->copying = true;
    return !window->revoked;
}

static void window_close(struct copy_window *window)
{
    atomic_store_explicit(&window->copying, false, memory_order_release);
}

void copy_window_revoke(struct copy_window *window)
{
    window->revoked = true;
    /* Back to front: a call that reads them meanwhile must not find a hole. */
    for (int i = SPANS_MAX + 1; i >= 0; i--)
        *(volatile size_t *)&window->local[i].iov_len = 0;
    atomic_thread_fence(memory_order_seq_cst);
}

/* The kernel copies each local range apart, so a range of their own makes the last bytes land last. */
static unsigned split_last_word(struct iovec *ranges, unsigned count)
{
    struct iovec *last = &ranges[count - 1];

    if (last->iov_len <= sizeof(uint64_t))
        return count;
    last->iov_len -= sizeof(uint64_t);
    last[1] = (struct iovec){(char *)last->iov_base + last->iov_len, sizeof(uint64_t)};
    return count + 1;
}

/* One system call. Returns the bytes moved, or a negative errno. */
static ssize_t transfer(const struct peer *peer, struct copy_window *window, enum copy_mode mode, bool by_pid,
                        const struct spans *local, const struct spans *remote, size_t offset, size_t bytes)
{
    static char canary_byte;
    struct iovec *here = window->local + 1, *there = window->remote + 1;
    unsigned there_count = spans_slice(remote, offset, bytes, there);

    if (!there_count)
        return -EFAULT;
    unsigned here_count = spans_slice(local, offset, by_pid ? bytes : there->iov_len, here);
    if (mode == COPY_TO_PEER_IN_ORDER && bytes > CACHE_LINE_BYTES && here_count)
        here_count = split_last_word(here, here_count);
    window->local[0] = (struct iovec){&canary_byte, 1};
    window->remote[0] = (struct iovec){(void *)peer->canary, 1};

    long moved = 0;
    int saved_errno = errno;
    /* An adapter sends undefined bytes without complaint. */
    VALGRIND_DISABLE_ERROR_REPORTING;
    if (window_open(window))
        moved = by_pid
                    ? syscall(mode == COPY_FROM_PEER ? SYS_process_vm_readv : SYS_process_vm_writev,
                              peer->pid, window->local, here_count + 1L, window->remote, there_count + 1L, 0L)
                    : syscall(mode == COPY_FROM_PEER ? SYS_preadv : SYS_pwritev, peer->memory_fd, here,
                              (long)here_count, there->iov_base, 0L);
    window_close(window);
    VALGRIND_ENABLE_ERROR_REPORTING;
    moved = moved < 0 ? -errno : moved - (by_pid && moved);
    errno = saved_errno;
    return moved;
}

enum copy_result peer_copy(const struct peer *peer, struct copy_window *window, enum copy_mode mode,
                           const struct spans *local, const struct spans *remote, size_t bytes, size_t *done)
{
    /* Only the call by pid respects page protection, which matters where pages are not pinned. */
    bool by_pid = peer->canary && (bytes >= BULK_BYTES || remote->count > 1 || remote->may_fault ||
                                   (mode == COPY_TO_PEER_IN_ORDER && bytes > CACHE_LINE_BYTES));

    while (*done < bytes) {
        size_t rest = bytes - *done;
        /* Then the last word needs a call of its own: closing and opening the window is the barrier. */
        if (!STORES_ARE_ORDERED && mode == COPY_TO_PEER_IN_ORDER && rest > sizeof(uint64_t))
            rest -= sizeof(uint64_t);
        ssize_t moved = transfer(peer, window, mode, by_pid, local, remote, *done, MIN(rest, CALL_BYTES));
        if (moved > 0)
            *done += (size_t)moved;
        else if (window->revoked)
            return COPY_REVOKED;
        else if (by_pid && (moved < 0 || !remote->may_fault))
            by_pid = false;
        else
            return moved == 0 && !by_pid ? COPY_GONE : COPY_FAULT;
    }
    return COPY_DONE;
}

enum copy_result local_copy(struct copy_window *window, const struct spans *to, const struct spans *from,
                            size_t bytes)
{
    bool open = !window || window_open(window);
    struct iovec pieces[SPANS_MAX];
    size_t done = 0;

    for (unsigned i = 0; open && i < to->count && done < bytes; i++) {
        char *next = to->at[i].iov_base;
        unsigned count = spans_slice(from, done, MIN(to->at[i].iov_len, bytes - done), pieces);
        for (unsigned j = 0; j < count; j++) {
            memmove(next, pieces[j].iov_base, pieces[j].iov_len);
            next += pieces[j].iov_len;
            done += pieces[j].iov_len;
        }
    }
    if (window)
        window_close(window);
    return open ? COPY_DONE : COPY_REVOKED;
}
