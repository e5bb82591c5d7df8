#include "emu/hca/event_pipe.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <limits.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

int event_pipe_open(int *reader)
{
    int ends[2];
    char path[32];

    if (pipe2(ends, O_CLOEXEC))
        return -errno;
    /* Opened anew, it has flags of its own. And as a reader it spares every writer SIGPIPE. */
    g_snprintf(path, sizeof(path), "/proc/self/fd/%d", ends[1]);
    int pipe = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (pipe < 0) {
        pipe = -errno;
        close(ends[0]);
    }
    close(ends[1]);
    *reader = ends[0];
    return pipe;
}

void event_pipe_reserve(int pipe, size_t bytes)
{
    if ((size_t)fcntl(pipe, F_GETPIPE_SZ) < bytes)
        fcntl(pipe, F_SETPIPE_SZ, (int)bytes);
}

void event_pipe_write(int pipe, const void *event, size_t bytes)
{
    while (write(pipe, event, bytes) < 0 && errno == EAGAIN &&
           fcntl(pipe, F_SETPIPE_SZ, 2 * fcntl(pipe, F_GETPIPE_SZ)) > 0)
        ;
}

unsigned event_pipe_withdraw(int pipe, size_t event_bytes, const void *key, size_t key_bytes)
{
    int waiting = 0;
    unsigned withdrawn = 0;

    if (ioctl(pipe, FIONREAD, &waiting) || !waiting)
        return 0;
    g_autofree char *events = g_malloc((size_t)waiting);
    ssize_t bytes = read(pipe, events, (size_t)waiting);
    size_t kept_bytes = 0;
    for (size_t at = 0; bytes > 0 && at + event_bytes <= (size_t)bytes; at += event_bytes) {
        if (memcmp(events + at, key, key_bytes) == 0) {
            withdrawn++;
        } else {
            memmove(events + kept_bytes, events + at, event_bytes);
            kept_bytes += event_bytes;
        }
    }
    /* Up to PIPE_BUF, a write is all or nothing. */
    for (size_t at = 0, step = PIPE_BUF - PIPE_BUF % event_bytes; at < kept_bytes; at += step)
        event_pipe_write(pipe, events + at, MIN(kept_bytes - at, step));
    return withdrawn;
}
