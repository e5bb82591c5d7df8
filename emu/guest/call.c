/* Each thread's connection to the server. */
#include "emu/guest/lane.h"
#include "emu/kernel/shared/host_calls.h"
#include "emu/server/message.h"

#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/un.h>
#include <valgrind/memcheck.h>

struct arena guest_arena;
uint32_t guest_host;
uint32_t guest_process_id;

struct link {
    int fd;
    struct link *next;
    struct lane
        *lane; /* nullptr if there is none, and while a call uses it: a signal handler may call too. */
    uint32_t socket_calls;
};

static pthread_mutex_t links_lock = PTHREAD_MUTEX_INITIALIZER;
static struct link *links;
static pthread_key_t link_key;
static uint64_t image;
static struct sockaddr_un server_address = {.sun_family = AF_UNIX};

/* An ELF note, by which a static program shows that it needs no preload: see emu/preload/executable.c. */
[[gnu::section(".note.fauxband"), gnu::used, gnu::aligned(4)]] static const struct {
    uint32_t name_bytes, description_bytes, type;
    char name[sizeof(CORE_NOTE)];
} note = {sizeof(CORE_NOTE), 0, 1, CORE_NOTE};

static void drop_link(void *data)
{
    struct link *link = data;

    pthread_mutex_lock(&links_lock);
    struct link **place = &links;
    while (*place != link)
        place = &(*place)->next;
    *place = link->next;
    pthread_mutex_unlock(&links_lock);
    guest_close(link->fd);
    free(link);
}

static void lock_links(void)
{
    pthread_mutex_lock(&links_lock);
}

static void unlock_links(void)
{
    pthread_mutex_unlock(&links_lock);
}

/* A child is another process, and must not keep its parent's threads looking alive. */
static void forget_parent(void)
{
    unlock_links();
    while (links)
        drop_link(links);
    pthread_setspecific(link_key, nullptr);
    guest_process_id = 0;
    image = 0;
}

void guest_join(const char *folder, uint32_t host)
{
    snprintf(server_address.sun_path, sizeof(server_address.sun_path), "%s/" RUN_SOCKET, folder);
    guest_host = host;
}

/* Read early, since a program may clear its environment before it opens a device. */
[[gnu::constructor]] static void find_run(void)
{
    const char *folder = getenv(ENV_RUN), *host = getenv(ENV_HOST);

    if (folder && host)
        guest_join(folder, (uint32_t)strtoul(host, nullptr, 10));
    pthread_key_create(&link_key, drop_link);
    pthread_atfork(lock_links, unlock_links, forget_parent);
}

/* Or Valgrind would warn, at exit, of what arena_map() asked of it. */
[[gnu::destructor]] static void leave_run(void)
{
    if (guest_arena.base)
        VALGRIND_ENABLE_ADDR_ERROR_REPORTING_IN_RANGE(guest_arena.base, ARENA_BYTES);
}

static int64_t exchange(struct link *link, struct lane *lane, struct guest_call *call)
{
    struct call_header header = {(uint8_t)call->service, call->one_way, call->op, call->file,
                                 lane ? sched_getcpu() : -1};
    struct reply_header reply;

    call->out_bytes = 0;
    call->out_fd_count = 0;
    if (call->in_bytes > CALL_MAX_BYTES)
        return -EMSGSIZE;
    bool posted = lane && lane_post(lane, link->socket_calls, &header, call);
    ssize_t bytes =
        posted ? 0
               : message_send(link->fd,
                              (struct iovec[]){{&header, sizeof(header)}, {(void *)call->in, call->in_bytes}},
                              call->in_fd, call->in_fd != nullptr, 0);
    if (bytes < 0)
        return bytes == -EFAULT ? -EFAULT : -EIO;
    link->socket_calls += !posted;
    if (call->one_way)
        return 0;
    if (posted && lane_await(lane, header.cpu, call, &reply.result))
        return reply.result;
    bytes =
        message_receive(link->fd, (struct iovec[]){{&reply, sizeof(reply)}, {call->out, call->out_capacity}},
                        call->out_fds, &call->out_fd_count, 0);
    if (bytes < (ssize_t)sizeof(reply))
        reply.result = bytes == -EMFILE || bytes == -EFAULT ? bytes : -EIO;
    else
        call->out_bytes = (size_t)bytes - sizeof(reply);
    while (reply.result < 0 && call->out_fd_count)
        guest_close(call->out_fds[--call->out_fd_count]);
    return reply.result;
}

static int adopt_arena(int fd)
{
    struct arena arena;

    if (guest_arena.base) {
        guest_close(fd);
        return 0;
    }
    int error = arena_map(&arena, fd, PROT_READ);
    if (error)
        fprintf(stderr,
                "fauxband: this program cannot map the shared memory (%u GiB of address space): %s; see "
                "ulimit -%c\n",
                (unsigned)(ARENA_BYTES >> 30), strerror(-error), error == -EAGAIN ? 'l' : 'v');
    if (!error && strcmp(arena_header(&arena)->build_id, BUILD_ID) != 0) {
        fprintf(stderr,
                "fauxband: this program has build " BUILD_ID " of the emulator, but the fabric has %s\n",
                arena_header(&arena)->build_id);
        munmap(arena.base, ARENA_BYTES);
        error = -EPROTO;
    }
    if (error) {
        guest_close(fd);
        return error;
    }
    arena.fd = guest_hide_fd(fd);
    guest_arena = arena;
    return 0;
}

static int greet(struct link *link)
{
    if (syscall(SYS_connect, link->fd, &server_address, sizeof(server_address)))
        return errno == EINTR ? greet(link) : -ENODEV;
    if (!image)
        syscall(SYS_getrandom, &image, sizeof(image), 0);

    struct hello hello = {guest_host, gettid(), image};
    uint64_t lane = 0;
    struct guest_call call = {SERVICE_CORE, CORE_HELLO,
                              .in = &hello, .in_bytes = sizeof(hello),
                              .out = &lane, .out_capacity = sizeof(lane)};
    int64_t result = exchange(link, nullptr, &call);
    int error = result < 0 ? (int)result : adopt_arena(call.out_fds[0]);
    if (error)
        return error;
    guest_process_id = (uint32_t)result;
    link->lane = lane ? arena_at(&guest_arena, lane) : nullptr;
    link->socket_calls = 0;
    return 0;
}

static int connect_thread(void)
{
    if (!server_address.sun_path[0])
        return -ENODEV;
    struct link *link = malloc(sizeof(*link));
    if (!link)
        return -ENOMEM;

    lock_links();
    int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), error = fd < 0 ? -errno : 0;
    *link = (struct link){error ? fd : guest_hide_fd(fd), links};
    links = link;
    if (!error)
        error = greet(link);
    unlock_links();
    if (error)
        drop_link(link);
    else
        pthread_setspecific(link_key, link);
    return error;
}

int64_t guest_call(struct guest_call *call)
{
    int saved_errno = errno;
    int64_t result = pthread_getspecific(link_key) ? 0 : connect_thread();

    if (!result) {
        struct link *link = pthread_getspecific(link_key);
        struct lane *lane = link->lane;

        link->lane = nullptr;
        result = exchange(link, lane, call);
        link->lane = lane;
    }
    errno = saved_errno;
    return result;
}
