#include "emu/server/server_private.h"

#include "fabric/base/hash.h"
#include "fabric/base/input_error.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>
#include <unistd.h>

/* How long the models may run before guests get a turn. */
#define SLICE_NS (250 * NS_PER_US)

enum {
    SPARE_FDS = 12
};

void watch_start(struct server *server, struct watch *watch, int fd, uv_poll_cb on_ready)
{
    watch->fd = fd;
    watch->server = server;
    uv_poll_init(&server->loop, &watch->poll, fd);
    uv_poll_start(&watch->poll, UV_READABLE, on_ready);
}

static void free_handle(uv_handle_t *handle)
{
    g_free(handle);
}

void watch_close(struct watch *watch)
{
    uv_close((uv_handle_t *)&watch->poll, free_handle);
    close(watch->fd);
}

bool server_may_keep(struct server *server, int fd)
{
    if ((rlim_t)fd + SPARE_FDS < server->file_limit.rlim_cur)
        return true;
    journal_add(server->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0,
                "a program was refused a device: the fabric has too many open files; see ulimit -Hn");
    return false;
}

static uint64_t wall_ns(const struct server *server)
{
    return uv_hrtime() - server->start_ns;
}

void server_sync_clock(struct server *server)
{
    struct clock *clock = server->emu->clock;

    if (server->emu->options.seeded)
        return;
    /* Time stops at an overdue timer, so that a busy machine does not look like a slow fabric. */
    clock_set(clock, MIN(wall_ns(server), clock_next_ns(clock)));
}

static void do_nothing(uv_idle_t *idle)
{
}

static void on_alarm(uv_poll_t *poll, int status, int events)
{
    struct watch *alarm = container_of(poll, struct watch, poll);
    uint64_t expirations;

    if (read(alarm->fd, &expirations, sizeof(expirations)) > 0)
        alarm->server->alarm_ns = CLOCK_NEVER;
}

/* An early alarm costs one idle turn, which is cheaper than setting it anew for each timer that stops. */
static void set_alarm(struct server *server, uint64_t due_ns)
{
    if (due_ns >= server->alarm_ns)
        return;
    uint64_t at_ns = server->start_ns + due_ns;
    struct itimerspec when = {.it_value = {(time_t)(at_ns / NS_PER_S), (long)(at_ns % NS_PER_S)}};
    timerfd_settime(server->alarm->fd, TFD_TIMER_ABSTIME, &when, nullptr);
    server->alarm_ns = due_ns;
}

static void run_models(uv_prepare_t *before_wait)
{
    struct server *server = container_of(before_wait, struct server, before_wait);
    struct clock *clock = server->emu->clock;
    uint64_t start_ns = wall_ns(server), model_start_ns = clock_now_ns(clock);

    for (unsigned steps = 1; clock_step(clock, start_ns); steps++) {
        if (steps % 32 || wall_ns(server) - start_ns < SLICE_NS)
            continue;
        /* Wires that take no time would otherwise hold the clock still for as long as traffic lasts. */
        if (!server->emu->options.fabric.timed)
            clock_set(clock, MIN(wall_ns(server), model_start_ns + SLICE_NS));
        uv_idle_start(&server->busy, do_nothing);
        return;
    }
    uv_idle_stop(&server->busy);
    set_alarm(server, clock_next_ns(clock));
}

static int listen_in(const char *folder)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};

    if (g_snprintf(address.sun_path, sizeof(address.sun_path), "%s/" RUN_SOCKET, folder) >=
        (int)sizeof(address.sun_path))
        return -ENAMETOOLONG;
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -errno;
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) || listen(fd, SOMAXCONN)) {
        int error = -errno;
        close(fd);
        return error;
    }
    return fd;
}

struct server *server_new(struct emu *emu, GError **error)
{
    const char *folder = emu->options.folder;
    int listener = folder ? listen_in(folder) : 0;

    if (listener < 0) {
        (void)input_error(error, "cannot listen in %s: %s", folder, g_strerror(-listener));
        return nullptr;
    }
    g_strlcpy(arena_header(&emu->arena)->build_id, BUILD_ID, sizeof(arena_header(&emu->arena)->build_id));

    struct server *server = g_new0(struct server, 1);
    server->emu = emu;
    server->connections = g_hash_table_new(nullptr, nullptr);
    server->processes = g_hash_table_new(hash_64_at, g_int64_equal);
    server->processes_by_id = g_hash_table_new(nullptr, nullptr);
    server->files = g_hash_table_new(nullptr, nullptr);
    server->in = g_malloc(CALL_MAX_BYTES);
    server->out = g_malloc(CALL_MAX_BYTES);
    server->start_ns = uv_hrtime();
    server->alarm_ns = CLOCK_NEVER;
    getrlimit(RLIMIT_NOFILE, &server->file_limit);
    uv_loop_init(&server->loop);
    uv_idle_init(&server->loop, &server->busy);
    uv_idle_init(&server->loop, &server->lanes.watcher);
    uv_prepare_init(&server->loop, &server->before_wait);
    if (!emu->options.seeded)
        uv_prepare_start(&server->before_wait, run_models);
    server->alarm = g_new0(struct watch, 1);
    watch_start(server, server->alarm, timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), on_alarm);
    if (folder) {
        server->listener = g_new0(struct watch, 1);
        watch_start(server, server->listener, listener, connections_accept);
    }
    return server;
}

void server_disconnect(struct server *server)
{
    g_clear_pointer(&server->listener, watch_close);
    connections_close(server);
    files_close(server);
}

void server_free(struct server *server)
{
    watch_close(server->alarm);
    uv_close((uv_handle_t *)&server->busy, nullptr);
    uv_close((uv_handle_t *)&server->lanes.watcher, nullptr);
    uv_close((uv_handle_t *)&server->before_wait, nullptr);
    uv_run(&server->loop, UV_RUN_NOWAIT);
    uv_loop_close(&server->loop);
    g_hash_table_unref(server->connections);
    g_hash_table_unref(server->processes);
    g_hash_table_unref(server->processes_by_id);
    g_hash_table_unref(server->files);
    g_free(server->in);
    g_free(server->out);
    g_free(server);
}

uv_loop_t *server_loop(struct server *server)
{
    return &server->loop;
}

void service_register(struct emu *emu, enum service_id id, struct service *service)
{
    emu->server->services[id] = service;
}
