/*
 * TCP between hosts whose parts have different loopbacks. Before a guest connects, the far part makes the
 * connection for it, from the guest's address. If that works, we listen at the far host's address until the
 * guest has connected, and the two servers pass the bytes on.
 */
#include "emu/kernel/hosts.h"
#include "emu/kernel/shared/host_calls.h"
#include "emu/server/service.h"
#include "emu/trunk/private.h"
#include "fabric/base/hash.h"

enum {
    CHUNK_BYTES = 32 * 1024,
    WINDOW_BYTES = 256 * 1024,
};

/* For the far part to answer, and then for the guest to connect. */
#define PATIENCE_NS (30 * NS_PER_S)

enum tunnel_state {
    TUNNEL_ASKING,     /* The near end waits for the answer. */
    TUNNEL_FAILED,     /* It has `error`, which the guest has yet to hear. */
    TUNNEL_ALLOWED,    /* It is yes, which the guest has yet to hear. */
    TUNNEL_WAITING,    /* The guest is about to connect. */
    TUNNEL_CONNECTING, /* The far end waits for its own connection. */
    TUNNEL_OPEN,
};

struct tunnel {
    uv_tcp_t socket;
    struct tunnels *tunnels;
    uint64_t id; /* The near part, above a serial number. */
    unsigned part;
    enum tunnel_state state;
    int error;
    pid_t tid; /* Of the guest. */
    struct net_tunnel ends;
    struct door *door;
    struct timer patience;
    size_t unacknowledged_bytes;
    bool sent_end, got_end, shut_down;
    uv_connect_t connecting;
    uv_shutdown_t shutting_down;
};

/* A listener at a far host's address. */
struct door {
    uv_tcp_t socket;
    struct tunnels *tunnels;
    unsigned users;
};

struct tunnels {
    struct trunk *trunk;
    GHashTable *by_id;
    uint32_t last_serial;
    char chunk[CHUNK_BYTES];
};

struct tunnel_header {
    uint64_t id;
    int64_t value; /* An error, or a number of bytes. */
};

struct delivery {
    uv_write_t request;
    size_t length;
    char bytes[];
};

static void tell(struct tunnel *tunnel, enum message_kind kind, int64_t value, const void *body, size_t bytes)
{
    trunk_send(tunnel->tunnels->trunk, tunnel->part, kind, &(struct tunnel_header){tunnel->id, value},
               sizeof(struct tunnel_header), body, bytes);
}

static uv_loop_t *loop_of(const struct tunnels *tunnels)
{
    return server_loop(tunnels->trunk->emu->server);
}

static struct sockaddr *socket_address(struct sockaddr_in *address, uint32_t ipv4, uint32_t port)
{
    *address = (struct sockaddr_in){AF_INET, htons((uint16_t)port), {htonl(ipv4)}};
    return (struct sockaddr *)address;
}

static void leave_door(struct tunnel *tunnel)
{
    struct door *door = g_steal_pointer(&tunnel->door);

    timer_stop(tunnel->tunnels->trunk->emu->clock, &tunnel->patience);
    if (door && --door->users == 0)
        trunk_close_handle(&door->socket);
}

static void tunnel_free(void *data)
{
    struct tunnel *tunnel = data;

    leave_door(tunnel);
    trunk_close_handle(&tunnel->socket);
}

static void forget(struct tunnel *tunnel)
{
    g_hash_table_remove(tunnel->tunnels->by_id, &tunnel->id);
}

static void reset(struct tunnel *tunnel)
{
    tell(tunnel, MESSAGE_TCP_RESET, 0, nullptr, 0);
    forget(tunnel);
}

static void on_patience_over(struct timer *timer)
{
    reset(container_of(timer, struct tunnel, patience));
}

static struct tunnel *tunnel_new(struct tunnels *tunnels, uint64_t id, unsigned part, enum tunnel_state state)
{
    struct tunnel *tunnel = g_new(struct tunnel, 1);

    *tunnel = (struct tunnel){.tunnels = tunnels, id, part, state, .patience.fire = on_patience_over};
    uv_tcp_init(loop_of(tunnels), &tunnel->socket);
    g_hash_table_replace(tunnels->by_id, &tunnel->id, tunnel);
    return tunnel;
}

/* For a callback: the tunnel of a socket, or nullptr if it has been forgotten meanwhile. */
static struct tunnel *living(uv_stream_t *socket)
{
    struct tunnel *tunnel = (struct tunnel *)socket;

    if (uv_is_closing((uv_handle_t *)socket))
        return nullptr;
    server_sync_clock(tunnel->tunnels->trunk->emu->server);
    return tunnel;
}

static void on_allocate(uv_handle_t *socket, size_t suggested, uv_buf_t *buffer)
{
    *buffer = uv_buf_init(((struct tunnel *)socket)->tunnels->chunk, CHUNK_BYTES);
}

static void on_read(uv_stream_t *socket, ssize_t bytes, const uv_buf_t *buffer)
{
    struct tunnel *tunnel = living(socket);

    if (!tunnel || !bytes)
        return;
    if (bytes == UV_EOF) {
        tunnel->sent_end = true;
        tell(tunnel, MESSAGE_TCP_END, 0, nullptr, 0);
        if (tunnel->shut_down)
            forget(tunnel);
    } else if (bytes < 0) {
        reset(tunnel);
    } else {
        tell(tunnel, MESSAGE_TCP_DATA, 0, buffer->base, (size_t)bytes);
        tunnel->unacknowledged_bytes += (size_t)bytes;
        if (tunnel->unacknowledged_bytes >= WINDOW_BYTES)
            uv_read_stop(socket);
    }
}

static void grant(struct tunnel *tunnel, uint64_t bytes)
{
    tunnel->unacknowledged_bytes -= MIN(bytes, tunnel->unacknowledged_bytes);
    if (!tunnel->sent_end && tunnel->unacknowledged_bytes < WINDOW_BYTES)
        uv_read_start((uv_stream_t *)&tunnel->socket, on_allocate, on_read);
}

static void on_written(uv_write_t *request, int status)
{
    g_autofree struct delivery *delivery = (struct delivery *)request;
    struct tunnel *tunnel = living(request->handle);

    if (tunnel && status)
        reset(tunnel);
    else if (tunnel)
        tell(tunnel, MESSAGE_TCP_CREDIT, (int64_t)delivery->length, nullptr, 0);
}

static bool deliver(struct tunnel *tunnel, const struct message *message)
{
    uv_stream_t *socket = (uv_stream_t *)&tunnel->socket;

    if (uv_stream_get_write_queue_size(socket) > 2 * WINDOW_BYTES)
        return false;

    struct delivery *delivery = g_malloc(sizeof(*delivery) + message->length);
    delivery->length = message->length;
    memcpy(delivery->bytes, message->bytes, message->length);
    if (uv_write(&delivery->request, socket, &(uv_buf_t){delivery->bytes, delivery->length}, 1, on_written)) {
        g_free(delivery);
        reset(tunnel);
    }
    return true;
}

static void on_shut_down(uv_shutdown_t *request, int status)
{
    struct tunnel *tunnel = living(request->handle);

    if (!tunnel)
        return;
    tunnel->shut_down = true;
    if (tunnel->sent_end)
        forget(tunnel);
}

static void on_connected(uv_connect_t *request, int status)
{
    struct tunnel *tunnel = living(request->handle);

    if (!tunnel)
        return;
    tell(tunnel, MESSAGE_TCP_ANSWER, status, nullptr, 0);
    tunnel->state = TUNNEL_OPEN;
    if (status)
        forget(tunnel);
}

/* The part that has the host with this address, or -1: nothing but the run's hosts can be reached. */
static int part_at(const struct tunnels *tunnels, uint32_t address)
{
    const struct host_table *table = hosts_table(tunnels->trunk->emu->hosts);
    const struct host_interface *interface = host_interface_by_address(table, address);

    return interface ? table->hosts[interface->host].part : -1;
}

/* The far end reads nothing until the first credit, which says that the guest has connected. */
static bool receive_open(struct tunnels *tunnels, struct message *message, uint64_t id)
{
    struct net_tunnel ends;
    struct sockaddr_in address;

    if (!message_take(message, &ends, sizeof(ends)) || id >> 32 != message->part ||
        part_at(tunnels, ends.from) != (int)message->part ||
        part_at(tunnels, ends.to) != (int)tunnels->trunk->options->part)
        return false;

    struct tunnel *tunnel = tunnel_new(tunnels, id, message->part, TUNNEL_CONNECTING);
    uv_tcp_nodelay(&tunnel->socket, true);
    int error = uv_tcp_bind(&tunnel->socket, socket_address(&address, ends.from, 0), 0);
    if (!error)
        error = uv_tcp_connect(&tunnel->connecting, &tunnel->socket,
                               socket_address(&address, ends.to, ends.port), on_connected);
    if (error) {
        tell(tunnel, MESSAGE_TCP_ANSWER, error, nullptr, 0);
        forget(tunnel);
    }
    return true;
}

bool tunnels_receive(struct tunnels *tunnels, struct message *message)
{
    struct tunnel_header header;

    if (!message_take(message, &header, sizeof(header)) || message->kind > MESSAGE_TCP_RESET)
        return false;
    if (message->kind == MESSAGE_TCP_OPEN)
        return receive_open(tunnels, message, header.id);

    struct tunnel *tunnel = g_hash_table_lookup(tunnels->by_id, &header.id);
    if (!tunnel || tunnel->part != message->part)
        return true; /* It has crossed our reset. */
    if (message->kind == MESSAGE_TCP_RESET) {
        forget(tunnel);
    } else if (tunnel->state != (message->kind == MESSAGE_TCP_ANSWER ? TUNNEL_ASKING : TUNNEL_OPEN)) {
        return false;
    } else if (message->kind == MESSAGE_TCP_ANSWER) {
        tunnel->state = header.value ? TUNNEL_FAILED : TUNNEL_ALLOWED;
        tunnel->error = header.value == UV_ECONNREFUSED ? -ECONNREFUSED : -EHOSTUNREACH;
    } else if (message->kind == MESSAGE_TCP_DATA) {
        return deliver(tunnel, message);
    } else if (message->kind == MESSAGE_TCP_CREDIT) {
        grant(tunnel, (uint64_t)header.value);
    } else if (!tunnel->got_end) {
        tunnel->got_end = true;
        if (uv_shutdown(&tunnel->shutting_down, (uv_stream_t *)&tunnel->socket, on_shut_down))
            reset(tunnel);
    }
    return true;
}

static gboolean waits_at(void *key, void *tunnel, void *door)
{
    return ((struct tunnel *)tunnel)->door == door;
}

static gboolean has_door_for(void *key, void *value, void *data)
{
    const struct tunnel *other = value, *tunnel = data;

    return other->door && other->ends.to == tunnel->ends.to && other->ends.port == tunnel->ends.port;
}

static gboolean is_same_route(void *key, void *value, void *data)
{
    return has_door_for(key, value, data) &&
           ((struct tunnel *)value)->ends.from == ((struct tunnel *)data)->ends.from;
}

/* Several hosts may be connecting at once, so the caller's address says whose tunnel it gets. */
static void on_guest(uv_stream_t *listener, int status)
{
    struct tunnels *tunnels = ((struct door *)listener)->tunnels;
    struct tunnel *any = g_hash_table_find(tunnels->by_id, waits_at, listener);
    struct sockaddr_in caller = {};
    uv_os_fd_t fd;

    if (status || !any)
        return;
    server_sync_clock(tunnels->trunk->emu->server);
    uv_tcp_t *accepted = g_new(uv_tcp_t, 1);
    uv_tcp_init(loop_of(tunnels), accepted);
    if (!uv_accept(listener, (uv_stream_t *)accepted) && !uv_fileno((uv_handle_t *)accepted, &fd) &&
        !uv_tcp_getpeername(accepted, (struct sockaddr *)&caller, &(int){sizeof(caller)})) {
        struct tunnel wanted = {.ends = {ntohl(caller.sin_addr.s_addr), any->ends.to, any->ends.port}};
        struct tunnel *tunnel = g_hash_table_find(tunnels->by_id, is_same_route, &wanted);

        if (tunnel && !uv_tcp_open(&tunnel->socket, fcntl(fd, F_DUPFD_CLOEXEC, 3))) {
            uv_tcp_nodelay(&tunnel->socket, true);
            tunnel->state = TUNNEL_OPEN;
            leave_door(tunnel);
            tell(tunnel, MESSAGE_TCP_CREDIT, 0, nullptr, 0);
            grant(tunnel, 0);
        }
    }
    trunk_close_handle(accepted);
}

static int enter_door(struct tunnel *tunnel)
{
    struct tunnel *other = g_hash_table_find(tunnel->tunnels->by_id, has_door_for, tunnel);
    struct door *door = other ? other->door : g_new0(struct door, 1);
    struct sockaddr_in address;

    tunnel->door = door;
    tunnel->state = TUNNEL_WAITING;
    if (door->users++)
        return 0;
    door->tunnels = tunnel->tunnels;
    uv_tcp_init(loop_of(door->tunnels), &door->socket);
    int error = uv_tcp_bind(&door->socket, socket_address(&address, tunnel->ends.to, tunnel->ends.port), 0);
    return error ? error : uv_listen((uv_stream_t *)&door->socket, SOMAXCONN, on_guest);
}

static gboolean is_asked_by(void *key, void *value, void *data)
{
    const struct tunnel *tunnel = value, *question = data;

    return tunnel->state < TUNNEL_WAITING && tunnel->tid == question->tid &&
           memcmp(&tunnel->ends, &question->ends, sizeof(tunnel->ends)) == 0;
}

int trunk_open_tunnel(struct trunk *trunk, const struct request *request)
{
    struct tunnels *tunnels = trunk->tunnels;
    const struct net_tunnel *ends = request_input(request, struct net_tunnel);
    int part = ends ? part_at(tunnels, ends->to) : -1;

    if (part < 0 || !trunk->channels[part].joined ||
        part_at(tunnels, ends->from) != (int)trunk->options->part)
        return -EHOSTUNREACH;

    struct tunnel question = {.tid = request->caller->tid, .ends = *ends};
    struct tunnel *tunnel = g_hash_table_find(tunnels->by_id, is_asked_by, &question);
    if (!tunnel) {
        tunnel = tunnel_new(tunnels, (uint64_t)trunk->options->part << 32 | ++tunnels->last_serial,
                            (unsigned)part, TUNNEL_ASKING);
        tunnel->tid = question.tid;
        tunnel->ends = question.ends;
        timer_start(trunk->emu->clock, &tunnel->patience, PATIENCE_NS);
        tell(tunnel, MESSAGE_TCP_OPEN, 0, &tunnel->ends, sizeof(tunnel->ends));
    }
    if (tunnel->state == TUNNEL_ASKING)
        return -EAGAIN;

    int error = tunnel->state == TUNNEL_FAILED ? tunnel->error : enter_door(tunnel);
    if (error)
        reset(tunnel);
    return error;
}

static gboolean leads_to(void *key, void *tunnel, void *part)
{
    return ((struct tunnel *)tunnel)->part == GPOINTER_TO_UINT(part);
}

void tunnels_part_left(struct tunnels *tunnels, unsigned part)
{
    g_hash_table_foreach_remove(tunnels->by_id, leads_to, GUINT_TO_POINTER(part));
}

struct tunnels *tunnels_new(struct trunk *trunk)
{
    struct tunnels *tunnels = g_new0(struct tunnels, 1);

    tunnels->trunk = trunk;
    tunnels->by_id = g_hash_table_new_full(hash_64_at, g_int64_equal, nullptr, tunnel_free);
    return tunnels;
}

void tunnels_free(struct tunnels *tunnels)
{
    g_hash_table_unref(tunnels->by_id);
    g_free(tunnels);
}
