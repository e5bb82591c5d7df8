#include "tests/fuzz/harness/machine.h"

#include "emu/hca/guest/data_path.h"
#include "emu/server/message.h"
#include "emu/server/server_private.h"

#include <fcntl.h>
#include <rdma/ib_user_verbs.h>
#include <sys/mman.h>

enum {
    MAX_STEPS = 2000,
    FENCE_BYTES = 65536,
};

struct emu *machine;
struct arena guest_arena;
uint32_t guest_host, guest_process_id;

static struct topology *topology;
static struct guest {
    struct connection *connection;
    int fd;
} guests[2];

/* The guest core does not keep these, because a program would close them itself. */
static GArray *event_fds;

/* The guest core remembers processes and files by their ids, so no two machines may share one. */
static uint32_t last_process_id, last_file_id;

/* In place of libuv's, so that the wall clock has no say. */
uint64_t uv_hrtime(void)
{
    return machine ? clock_now_ns(machine->clock) : 0;
}

int64_t guest_call(struct guest_call *call)
{
    const struct guest *guest = &guests[guest_host];
    const struct call_header header = {(uint8_t)call->service, call->one_way, call->op, call->file, -1};
    /* Of exactly that size, so that a read beyond it shows. */
    g_autofree void *in = g_memdup2(call->in, call->in_bytes);
    struct reply_header reply = {};

    connection_answer(guest->connection, &header,
                      &(struct request){.in = in ? in : "",
                                        .in_bytes = call->in_bytes,
                                        .in_fd = call->in_fd ? dup(*call->in_fd) : -1},
                      false);
    if (call->one_way)
        return 0;

    ssize_t bytes =
        message_receive(guest->fd, (struct iovec[]){{&reply, sizeof(reply)}, {call->out, call->out_capacity}},
                        call->out_fds, &call->out_fd_count, MSG_DONTWAIT);
    assert(bytes >= (ssize_t)sizeof(reply));
    call->out_bytes = (size_t)bytes - sizeof(reply);
    while (reply.result < 0 && call->out_fd_count)
        close(call->out_fds[--call->out_fd_count]);
    if (call->service == SERVICE_UVERBS && call->op == IB_USER_VERBS_CMD_GET_CONTEXT)
        g_array_append_vals(event_fds, call->out_fds, call->out_fd_count);
    return reply.result;
}

int guest_offer_memory(void)
{
    struct process *process = guests[guest_host].connection->caller.process;

    if (process->memory_fd < 0)
        process->memory_fd = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
    return 0;
}

static void connect_guest(struct guest *guest)
{
    const struct hello hello = {guest_host, gettid(), guest_host + 1};
    struct guest_call call = {SERVICE_CORE, CORE_HELLO, .in = &hello, .in_bytes = sizeof(hello)};
    int ends[2], error = socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends);

    assert(!error);
    *guest = (struct guest){g_new0(struct connection, 1), ends[1]};
    watch_start(machine->server, &guest->connection->watch, ends[0], nullptr);
    uv_poll_stop(&guest->connection->watch.poll);
    g_hash_table_add(machine->server->connections, guest->connection);
    guest_call(&call);
    close(call.out_fds[0]);
    guest->connection->lane = nullptr;
}

void machine_switch_host(uint32_t host)
{
    guest_host = host;
    if (!guests[host].connection)
        connect_guest(&guests[host]);
    guest_process_id = guests[host].connection->caller.process->id;
}

uint8_t *machine_memory(void)
{
    static uint8_t *memory;

    if (!memory) {
        memory = mmap(nullptr, 3 * FENCE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memory += FENCE_BYTES;
        mprotect(memory, MACHINE_MEMORY_BYTES, PROT_READ | PROT_WRITE);
    }
    return memory;
}

void machine_start(const char *source, struct emu_options options)
{
    g_autoptr(GError) error = nullptr;

    options.fixed_addresses = true;
    topology = topology_load(source, nullptr, nullptr);
    machine = emu_new(topology, &options, &error);
    g_assert_no_error(error);
    machine->server->last_process_id = last_process_id;
    machine->server->last_file_id = last_file_id;
    event_fds = g_array_new(false, false, sizeof(int));
    guest_arena = machine->arena;
    *(struct hca_tables *)guest_hca_tables() = hca_tables(&guest_arena);
    memset(machine_memory(), 0, MACHINE_MEMORY_BYTES);
    emu_start_faults(machine);
    machine_switch_host(0);
}

void machine_stop(void)
{
    for (int fd = 0; fd < (int)guest_fd_end; fd++)
        machine_close(fd);
    for (unsigned i = 0; i < event_fds->len; i++)
        close(g_array_index(event_fds, int, i));
    g_array_unref(event_fds);
    last_process_id = machine->server->last_process_id;
    last_file_id = machine->server->last_file_id;
    g_clear_pointer(&machine, emu_free);
    g_clear_pointer(&topology, topology_free);
    for (size_t host = 0; host < G_N_ELEMENTS(guests); host++)
        if (g_steal_pointer(&guests[host].connection))
            close(guests[host].fd);
}

void machine_run(uint64_t duration_ns)
{
    uint64_t end_ns = clock_now_ns(machine->clock) + duration_ns;

    for (unsigned steps = 0; clock_step(machine->clock, end_ns); steps++)
        if (steps == MAX_STEPS)
            return;
    clock_set(machine->clock, end_ns);
}

uint32_t machine_port(unsigned adapter)
{
    return topology->nodes[topology->hosts[guest_host].adapters[adapter]].first_port + 1;
}

ssize_t machine_write(int fd, const void *data, size_t bytes)
{
    struct guest_file *file = guest_fd_find(fd);
    g_autofree void *copy = g_memdup2(data, bytes);

    return file && copy ? file->ops->write(file, fd, copy, bytes) : -EINVAL;
}

int machine_ioctl(int fd, unsigned long request, void *argument)
{
    struct guest_file *file = guest_fd_find(fd);

    return file ? file->ops->ioctl(file, fd, request, argument) : -EBADF;
}

void machine_close(int fd)
{
    if (!guest_fd_find(fd))
        return;

    uint32_t id = guest_fd_find(fd)->id;
    guest_fd_forget(fd);
    close(fd);
    guest_call(&(struct guest_call){SERVICE_CORE, CORE_CLOSED, id});
}
