/* Open device files. Each is a socket pair: its hang-up is the last close, its bytes are readiness. */
#include "emu/seeded/seeded.h"
#include "emu/server/server_private.h"

#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

struct open_file {
    struct watch watch;
    struct file file;
    size_t tokens_owed; /* The socket had no room for them. */
};

static void on_lifeline(uv_poll_t *poll, int status, int events);

static void file_release(struct open_file *open)
{
    struct server *server = open->watch.server;

    g_hash_table_remove(server->files, GUINT_TO_POINTER(open->file.id));
    if (open->file.service->release)
        open->file.service->release(open->file.service, &open->file);
    process_unref(server->emu, open->file.process);
    watch_close(&open->watch);
}

static void send_tokens(struct open_file *open, size_t more)
{
    static const char tokens[4096];
    bool was_owing = open->tokens_owed;

    open->tokens_owed += more;
    ssize_t sent =
        send(open->watch.fd, tokens, MIN(open->tokens_owed, sizeof(tokens)), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent > 0)
        open->tokens_owed -= (size_t)sent;
    if (was_owing != (open->tokens_owed > 0))
        uv_poll_start(&open->watch.poll, UV_READABLE | (was_owing ? 0 : UV_WRITABLE), on_lifeline);
}

void file_signal(struct file *file)
{
    struct open_file *open = container_of(file, struct open_file, file);

    send_tokens(open, 1);
    seeded_notify(open->watch.server->emu->seeded);
}

static void on_lifeline(uv_poll_t *poll, int status, int events)
{
    struct open_file *open = container_of(poll, struct open_file, watch.poll);
    char ignored[256];

    if (status == 0 && events & UV_WRITABLE)
        send_tokens(open, 0);
    if (status == 0 && (!(events & UV_READABLE) || read(open->watch.fd, ignored, sizeof(ignored)) > 0))
        return;
    server_sync_clock(open->watch.server);
    /* One-way calls made before the close come by another socket, and must not be overtaken. */
    connections_drain(open->watch.server, open->file.process);
    if (!uv_is_closing((uv_handle_t *)poll))
        file_release(open);
}

int64_t files_open(struct server *server, struct service *service, struct request *request)
{
    int ends[2];

    if (!service->open)
        return -ENODEV;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
        return -errno;
    request_reply_fd(request, ends[1], true);
    if (!server_may_keep(server, ends[1])) {
        close(ends[0]);
        return -ENFILE;
    }

    struct open_file *open = g_new0(struct open_file, 1);
    open->file = (struct file){++server->last_file_id, service, request->caller->process};
    watch_start(server, &open->watch, ends[0], on_lifeline);
    request->file = &open->file;
    int error = service->open(service, request);
    if (error < 0) {
        watch_close(&open->watch);
        return error;
    }
    process_ref(open->file.process);
    g_hash_table_insert(server->files, GUINT_TO_POINTER(open->file.id), open);
    return open->file.id;
}

struct file *file_find(struct emu *emu, uint32_t id)
{
    struct open_file *open = g_hash_table_lookup(emu->server->files, GUINT_TO_POINTER(id));

    return open ? &open->file : nullptr;
}

int files_release_if_closed(struct server *server, uint32_t id)
{
    struct open_file *open = g_hash_table_lookup(server->files, GUINT_TO_POINTER(id));

    if (open && recv(open->watch.fd, &(char){}, 1, MSG_PEEK | MSG_DONTWAIT) == 0)
        file_release(open);
    return 0;
}

void files_close(struct server *server)
{
    g_list_free_full(g_hash_table_get_values(server->files), (GDestroyNotify)file_release);
}
