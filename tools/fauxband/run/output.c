#include "tools/fauxband/run/output.h"

#include "emu/kernel/shared/host_calls.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    READ_BYTES = 65536,
    LINE_MAX_BYTES = 1 << 20, /* A longer line is broken. */
    EVENTS_PER_TURN = 64,
};

struct pipe_end {
    int fd, stream;
    struct line_sink *sink;
    GString *pending;
};

struct output {
    uv_poll_t poll;
    GThread *thread;
    int epoll, stop;
    GPtrArray *pipes;
};

bool write_fully(int fd, const char *bytes, size_t count)
{
    while (count) {
        ssize_t written = write(fd, bytes, count);

        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (written < 0) {
            poll(&(struct pollfd){fd, POLLOUT}, 1, -1);
            continue;
        }
        bytes += written;
        count -= (size_t)written;
    }
    return true;
}

static bool pass_lines(struct pipe_end *end, bool at_end)
{
    GString *pending = end->pending;
    size_t done = 0;
    bool wanted = true;

    if (end->sink->takes_anything) {
        wanted = end->sink->take(end->sink, end->stream, pending->str, pending->len);
        g_string_truncate(pending, 0);
    }
    if (pending->len && pending->str[pending->len - 1] != '\n' && (at_end || pending->len > LINE_MAX_BYTES))
        g_string_append_c(pending, '\n');
    for (const char *newline; wanted && (newline = memchr(pending->str + done, '\n', pending->len - done));) {
        size_t bytes = (size_t)(newline - pending->str) + 1 - done;

        wanted = end->sink->take(end->sink, end->stream, pending->str + done, bytes);
        done += bytes;
    }
    g_string_erase(pending, 0, (gssize)done);
    return wanted;
}

/* Returns whether more may be waiting. */
static bool read_pipe(struct output *output, struct pipe_end *end, bool last_chance)
{
    char buffer[READ_BYTES];
    ssize_t bytes = read(end->fd, buffer, sizeof(buffer));

    if (bytes < 0 && !last_chance)
        return false;
    g_string_append_len(end->pending, buffer, MAX(bytes, 0));
    if (pass_lines(end, bytes <= 0) && bytes > 0)
        return true;
    /* A command that writes on gets SIGPIPE, as it would with our own stream. */
    epoll_ctl(output->epoll, EPOLL_CTL_DEL, end->fd, nullptr);
    close(end->fd);
    end->fd = -1;
    return false;
}

/* Returns false once told to stop. */
static bool turn(struct output *output, int timeout_ms)
{
    struct epoll_event events[EVENTS_PER_TURN];
    int count = epoll_wait(output->epoll, events, EVENTS_PER_TURN, timeout_ms);

    for (int i = 0; i < count; i++) {
        if (!events[i].data.ptr)
            return false;
        read_pipe(output, events[i].data.ptr, false);
    }
    return true;
}

static void *relay(void *output)
{
    while (turn(output, -1))
        ;
    return nullptr;
}

void output_drain(struct output *output)
{
    turn(output, 0);
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    output_drain(poll->data);
}

struct output *output_new(uv_loop_t *loop)
{
    struct output *output = g_new0(struct output, 1);

    output->epoll = epoll_create1(EPOLL_CLOEXEC);
    output->pipes = g_ptr_array_new_with_free_func(g_free);
    if (loop) {
        uv_poll_init(loop, &output->poll, output->epoll);
        output->poll.data = output;
        uv_poll_start(&output->poll, UV_READABLE, on_readable);
    } else {
        output->stop = eventfd(0, EFD_CLOEXEC);
        epoll_ctl(output->epoll, EPOLL_CTL_ADD, output->stop, &(struct epoll_event){EPOLLIN});
        output->thread = g_thread_new("output", relay, output);
    }
    return output;
}

int output_add(struct output *output, int stream, struct line_sink *sink)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC))
        return -errno;
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    fchmod(fds[1], LINE_PIPE_MODE & ALLPERMS);

    struct pipe_end *end = g_new(struct pipe_end, 1);
    *end = (struct pipe_end){fds[0], stream, sink, g_string_new(nullptr)};
    g_ptr_array_add(output->pipes, end);
    epoll_ctl(output->epoll, EPOLL_CTL_ADD, end->fd, &(struct epoll_event){EPOLLIN, {.ptr = end}});
    return fds[1];
}

static void output_free(struct output *output)
{
    close(output->epoll);
    g_ptr_array_unref(output->pipes);
    g_free(output);
}

static void on_closed(uv_handle_t *poll)
{
    output_free(poll->data);
}

void output_close(struct output *output)
{
    if (output->thread) {
        eventfd_write(output->stop, 1);
        g_thread_join(output->thread);
        close(output->stop);
    }
    for (unsigned i = 0; i < output->pipes->len; i++) {
        struct pipe_end *end = output->pipes->pdata[i];

        while (end->fd >= 0 && read_pipe(output, end, true))
            ;
        g_string_free(end->pending, true);
    }
    if (output->thread)
        output_free(output);
    else
        uv_close((uv_handle_t *)&output->poll, on_closed);
}
