/* Guests' threads and processes, and the dispatch of their calls. */
#include "emu/server/message.h"
#include "emu/server/server_private.h"

#include <assert.h>
#include <signal.h>

/* One guest cannot keep the loop to itself for longer. */
enum {
    CALLS_PER_TURN = 64
};

struct process *process_find(struct emu *emu, uint32_t id)
{
    return g_hash_table_lookup(emu->server->processes_by_id, GUINT_TO_POINTER(id));
}

struct process *process_ref(struct process *process)
{
    process->references++;
    return process;
}

void process_unref(struct emu *emu, struct process *process)
{
    if (--process->references)
        return;
    g_hash_table_remove(emu->server->processes, &process->image);
    g_hash_table_remove(emu->server->processes_by_id, GUINT_TO_POINTER(process->id));
    if (process->memory_fd >= 0)
        close(process->memory_fd);
    g_free(process);
}

void request_reply_fd(struct request *request, int fd, bool give)
{
    assert(request->out_fd_count < CALL_MAX_FDS);
    request->out_fd_given[request->out_fd_count] = give;
    request->out_fds[request->out_fd_count++] = fd;
}

static int64_t greet(struct connection *connection, struct request *request)
{
    struct server *server = connection->watch.server;
    const struct hello *hello = request_input(request, struct hello);
    struct ucred peer;
    socklen_t peer_bytes = sizeof(peer);

    if (!hello || hello->host >= server->emu->topology->host_count)
        return -ENODEV;
    if (getsockopt(connection->watch.fd, SOL_SOCKET, SO_PEERCRED, &peer, &peer_bytes))
        return -errno;
    struct process *process = g_hash_table_lookup(server->processes, &hello->image);
    if (!process) {
        process = g_new(struct process, 1);
        *process = (struct process){.id = ++server->last_process_id,
                                    .host = hello->host,
                                    .pid = peer.pid,
                                    .image = hello->image,
                                    .memory_fd = -1};
        g_hash_table_insert(server->processes, &process->image, process);
        g_hash_table_insert(server->processes_by_id, GUINT_TO_POINTER(process->id), process);
    }
    connection->caller.process = process_ref(process);
    connection->caller.tid = hello->tid;
    request_reply_fd(request, server->emu->arena.fd, false);

    uint64_t lane = server->emu->options.seeded
                        ? 0
                        : arena_alloc(&server->emu->arena, ARENA_WRITABLE, sizeof(struct lane));
    connection->lane = lane ? arena_at(&server->emu->arena, lane) : nullptr;
    memcpy(request->out, &lane, sizeof(lane));
    request->out_bytes = sizeof(lane);
    return process->id;
}

static int64_t accept_memory(struct server *server, struct request *request)
{
    struct process *process = request->caller->process;
    const struct memory_offer *offer = request_input(request, struct memory_offer);

    if (!offer || request->in_fd < 0)
        return -EINVAL;
    if (process->memory_fd < 0) {
        if (!server_may_keep(server, request->in_fd))
            return -ENFILE;
        process->memory_fd = request->in_fd;
        process->canary = offer->canary;
        request->in_fd = -1;
    }
    return 0;
}

static int64_t dispatch(struct connection *connection, const struct call_header *header,
                        struct request *request)
{
    struct server *server = connection->watch.server;

    if (!connection->caller.process)
        return header->service == SERVICE_CORE && header->op == CORE_HELLO ? greet(connection, request)
                                                                           : -EPROTO;
    if (header->service == SERVICE_CORE && header->op == CORE_CLOSED)
        return files_release_if_closed(server, header->file);
    if (header->service == SERVICE_CORE)
        return header->op == CORE_MEMORY ? accept_memory(server, request) : -EPROTO;

    struct service *service = header->service < SERVICE_COUNT ? server->services[header->service] : nullptr;
    if (!service)
        return -ENODEV;
    if (header->op == OP_OPEN)
        return files_open(server, service, request);
    if (header->file) {
        request->file = file_find(server->emu, header->file);
        if (!request->file || request->file->service != service)
            return -EBADF;
    }
    return service->call ? service->call(service, request) : -EINVAL;
}

static void connection_close(struct connection *connection)
{
    struct server *server = connection->watch.server;

    lane_close(connection);
    if (connection->lane)
        arena_free(&server->emu->arena, arena_offset(&server->emu->arena, connection->lane),
                   sizeof(struct lane));
    for (int id = 0; id < SERVICE_COUNT; id++)
        if (connection->caller.state[id] && server->services[id]->caller_gone)
            server->services[id]->caller_gone(server->services[id], &connection->caller);
    if (connection->caller.process)
        process_unref(server->emu, connection->caller.process);
    g_hash_table_remove(server->connections, connection);
    watch_close(&connection->watch);
}

void connection_answer(struct connection *connection, const struct call_header *header,
                       struct request *request, bool by_lane)
{
    request->caller = &connection->caller;
    request->op = header->op;
    request->out = connection->watch.server->out;
    lane_note_call(connection, header, by_lane);

    struct reply_header reply = {dispatch(connection, header, request)};
    if (!header->one_way && !(by_lane && lane_reply(connection->lane, reply.result, request)))
        message_send(connection->watch.fd,
                     (struct iovec[]){{&reply, sizeof(reply)}, {request->out, request->out_bytes}},
                     request->out_fds, request->out_fd_count, MSG_DONTWAIT);
    if (request->in_fd >= 0)
        close(request->in_fd);
    for (unsigned i = 0; i < request->out_fd_count; i++)
        if (request->out_fd_given[i])
            close(request->out_fds[i]);
}

/* Returns whether another call may be waiting. */
static bool serve_call(struct connection *connection)
{
    struct server *server = connection->watch.server;
    struct call_header header;
    int fds[CALL_MAX_FDS];
    unsigned fd_count;
    ssize_t bytes = message_receive(connection->watch.fd,
                                    (struct iovec[]){{&header, sizeof(header)}, {server->in, CALL_MAX_BYTES}},
                                    fds, &fd_count, MSG_DONTWAIT);

    while (fd_count > (bytes < (ssize_t)sizeof(header) ? 0 : 1))
        close(fds[--fd_count]);
    if (bytes < (ssize_t)sizeof(header)) {
        if (bytes != -EAGAIN)
            connection_close(connection);
        return false;
    }

    /* What is in the lane was posted before this was sent. */
    for (unsigned calls = 0; calls < LANE_SLOTS && lane_serve(connection); calls++)
        ;
    connection_answer(connection, &header,
                      &(struct request){.in = server->in,
                                        .in_bytes = (size_t)bytes - sizeof(header),
                                        .in_fd = fd_count ? fds[0] : -1},
                      false);
    return header.one_way;
}

/* An adapter acts on a doorbell sooner than a program can make its next system call, and programs count on
 * it. */
static bool models_are_due(const struct emu *emu)
{
    return !emu->options.seeded && clock_next_ns(emu->clock) <= clock_now_ns(emu->clock);
}

static void on_call(uv_poll_t *poll, int status, int events)
{
    struct connection *connection = container_of(poll, struct connection, watch.poll);
    const struct emu *emu = connection->watch.server->emu;

    server_sync_clock(connection->watch.server);
    if (status == 0 && lane_serve(connection))
        return;
    /* After an error libuv stops polling, so the rest must be served now. */
    for (unsigned calls = 1;
         serve_call(connection) && (status < 0 || (calls < CALLS_PER_TURN && !models_are_due(emu))); calls++)
        ;
    if (status < 0 && !uv_is_closing((uv_handle_t *)poll))
        connection_close(connection);
}

void connections_accept(uv_poll_t *poll, int status, int events)
{
    struct watch *listener = container_of(poll, struct watch, poll);
    int fd = accept4(listener->fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd < 0)
        return;
    if (!server_may_keep(listener->server, fd)) {
        close(fd);
        return;
    }
    struct connection *connection = g_new0(struct connection, 1);
    watch_start(listener->server, &connection->watch, fd, on_call);
    g_hash_table_add(listener->server->connections, connection);
}

void connections_drain(struct server *server, const struct process *process)
{
    g_autoptr(GList) connections = g_hash_table_get_keys(server->connections);

    for (GList *link = connections; link; link = link->next) {
        struct connection *connection = link->data;
        if (connection->caller.process == process)
            for (unsigned calls = 0;
                 calls < 16 * CALLS_PER_TURN && (lane_serve(connection) || serve_call(connection)); calls++)
                ;
    }
}

bool server_kill_users(struct server *server, uint32_t host)
{
    g_autoptr(GList) connections = g_hash_table_get_keys(server->connections);
    bool any = false;

    for (GList *link = connections; link; link = link->next) {
        const struct process *process = ((struct connection *)link->data)->caller.process;

        if (process && process->memory_fd >= 0 && process->pid > 0 &&
            (host == UINT32_MAX || process->host == host))
            any |= kill(process->pid, SIGKILL) == 0;
    }
    return any;
}

void connections_close(struct server *server)
{
    g_list_free_full(g_hash_table_get_keys(server->connections), (GDestroyNotify)connection_close);
}
