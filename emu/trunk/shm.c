/*
 * Channels in shared memory. The higher part of a pair connects to the lower and hands it the memory. Their
 * socket then carries only kicks, and its hang-up is the peer's death. Its name is abstract, so none is left.
 */
#include "emu/server/message.h"
#include "emu/trunk/private.h"
#include "fabric/base/input_error.h"

#include <sys/un.h>

enum {
    FIRST_RETRY_MS = 2,
    LAST_RETRY_MS = 100,
    UNKNOWN = -1,
};

struct line {
    uv_poll_t poll;
    struct shm *shm;
    int fd, part;
};

struct shm {
    uv_timer_t retry;
    struct carrier carrier;
    struct trunk *trunk;
    unsigned retry_ms;
    GHashTable *lines; /* All, the listener too. */
    struct line *by_part[MAX_PARTS];
};

static socklen_t name_part(const struct shm *shm, unsigned part, struct sockaddr_un *name)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    return (socklen_t)offsetof(struct sockaddr_un, sun_path) + 1 +
           g_snprintf(name->sun_path + 1, sizeof(name->sun_path) - 1, "fauxband/trunk/%u/%s/%u", geteuid(),
                      shm->trunk->options->address, part);
}

/* Anyone can take an abstract name, or connect to one. */
static bool is_own_user(int fd)
{
    struct ucred peer;

    return !getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)}) &&
           peer.uid == geteuid();
}

static struct line *line_new(struct shm *shm, int fd, uv_poll_cb on_ready)
{
    struct line *line = g_new(struct line, 1);

    *line = (struct line){.shm = shm, .fd = fd, .part = UNKNOWN};
    uv_poll_init(server_loop(shm->trunk->emu->server), &line->poll, fd);
    uv_poll_start(&line->poll, UV_READABLE, on_ready);
    g_hash_table_add(shm->lines, line);
    return line;
}

static void line_free(void *data)
{
    struct line *line = data;

    trunk_close_handle(&line->poll);
    close(line->fd);
}

static void on_retry(uv_timer_t *timer);

static void hang_up(struct line *line)
{
    struct shm *shm = line->shm;

    if (line->part != UNKNOWN) {
        shm->by_part[line->part] = nullptr;
        channel_close(shm->trunk, (unsigned)line->part);
        uv_timer_start(&shm->retry, on_retry, LAST_RETRY_MS, 0);
    }
    g_hash_table_remove(shm->lines, line);
}

static bool adopt(struct line *line, unsigned part, int memory)
{
    struct shm *shm = line->shm;

    line->part = (int)part;
    shm->by_part[part] = line;
    return channel_open(shm->trunk, part, memory, part > shm->trunk->options->part);
}

/* The first message names the caller's part, and brings the memory. */
static bool receive_introduction(struct line *line)
{
    const struct trunk_options *options = line->shm->trunk->options;
    int fds[CALL_MAX_FDS];
    unsigned fd_count;
    uint32_t part;
    ssize_t bytes = message_receive(line->fd, (struct iovec[]){{&part, sizeof(part)}, {}}, fds, &fd_count, 0);
    bool fits = bytes == sizeof(part) && fd_count == 1 && part > options->part &&
                part < options->part_count && !line->shm->by_part[part] && adopt(line, part, fds[0]);

    while (fd_count)
        close(fds[--fd_count]);
    return fits || bytes == -EAGAIN;
}

static void on_line(uv_poll_t *poll, int status, int events)
{
    struct line *line = container_of(poll, struct line, poll);
    char kicks[64];

    server_sync_clock(line->shm->trunk->emu->server);
    if (line->part == UNKNOWN) {
        if (status < 0 || !receive_introduction(line))
            hang_up(line);
        return;
    }
    ssize_t bytes = recv(line->fd, kicks, sizeof(kicks), 0);
    if (status < 0 || bytes == 0 || (bytes < 0 && errno != EAGAIN))
        hang_up(line);
    else
        channel_read(line->shm->trunk, (unsigned)line->part);
}

static void on_caller(uv_poll_t *poll, int status, int events)
{
    struct line *listener = container_of(poll, struct line, poll);
    int fd = accept4(listener->fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd >= 0 && is_own_user(fd))
        line_new(listener->shm, fd, on_line);
    else if (fd >= 0)
        close(fd);
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool call(struct shm *shm, unsigned part)
{
    struct sockaddr_un name;
    socklen_t name_bytes = name_part(shm, part, &name);
    uint32_t own = shm->trunk->options->part;
    int fd = new_socket();

    if (fd < 0)
        return false;
    if (connect(fd, (struct sockaddr *)&name, name_bytes) || !is_own_user(fd)) {
        close(fd);
        return false;
    }
    struct line *line = line_new(shm, fd, on_line);
    int memory = ring_file_new(2);
    bool opened = memory >= 0 &&
                  message_send(fd, (struct iovec[]){{&own, sizeof(own)}, {}}, &memory, 1, 0) > 0 &&
                  adopt(line, part, memory);
    if (memory >= 0)
        close(memory);
    if (!opened)
        hang_up(line);
    return opened;
}

static void on_retry(uv_timer_t *timer)
{
    struct shm *shm = container_of(timer, struct shm, retry);
    bool complete = true;

    server_sync_clock(shm->trunk->emu->server);
    for (unsigned part = 0; part < shm->trunk->options->part; part++)
        complete &= shm->by_part[part] || call(shm, part);
    shm->retry_ms = MIN(2 * shm->retry_ms, LAST_RETRY_MS);
    if (!complete)
        uv_timer_start(timer, on_retry, shm->retry_ms, 0);
}

/* A socket too full to take it has a kick waiting already. */
static void kick(struct carrier *carrier, unsigned part)
{
    struct line *line = container_of(carrier, struct shm, carrier)->by_part[part];

    if (line)
        send(line->fd, "", 1, MSG_NOSIGNAL);
}

static void shm_free(struct carrier *carrier)
{
    struct shm *shm = container_of(carrier, struct shm, carrier);

    g_hash_table_unref(shm->lines);
    trunk_close_handle(&shm->retry);
}

struct carrier *shm_carrier_new(struct trunk *trunk, GError **error)
{
    g_autofree struct shm *shm = g_new(struct shm, 1);
    struct sockaddr_un name;
    int fd = new_socket();

    *shm = (struct shm){.carrier = {kick, nullptr, shm_free}, .trunk = trunk, .retry_ms = FIRST_RETRY_MS};
    socklen_t name_bytes = name_part(shm, trunk->options->part, &name);
    if (fd < 0 || bind(fd, (struct sockaddr *)&name, name_bytes) || listen(fd, SOMAXCONN)) {
        (void)input_error(error, "cannot be part %u of the trunk '%s': %s", trunk->options->part,
                          trunk->options->address,
                          errno == EADDRINUSE ? "another instance already is" : g_strerror(errno));
        if (fd >= 0)
            close(fd);
        return nullptr;
    }
    shm->lines = g_hash_table_new_full(nullptr, nullptr, line_free, nullptr);
    line_new(shm, fd, on_caller);
    uv_timer_init(server_loop(trunk->emu->server), &shm->retry);
    uv_timer_start(&shm->retry, on_retry, 0, 0);
    return &((struct shm *)g_steal_pointer(&shm))->carrier;
}
