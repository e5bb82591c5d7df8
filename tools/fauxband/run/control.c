/* Both ends of a control call. The answer travels in a file, so it can be of any length. */
#include "tools/fauxband/run/control.h"

#include "emu/kernel/hosts.h"
#include "emu/server/message.h"
#include "fabric/base/input_error.h"
#include "fabric/fault/faults.h"
#include "tools/fauxband/run/environment.h"
#include "tools/fauxband/run/run_private.h"
#include "tools/fauxband/top/sample.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/un.h>

enum {
    ANSWERED,
    REFUSED
};

enum {
    HOSTS_SHOWN = 16
};

const char *port_state_name(enum port_state state)
{
    static const char *const names[] = {
        [PORT_DOWN] = "Down", [PORT_INIT] = "Init", [PORT_ARMED] = "Armed", [PORT_ACTIVE] = "Active"};

    return names[state];
}

static void describe_links(const struct emu *emu, GString *text)
{
    unsigned switches = 0, links = 0, active = 0, down = 0;

    for (uint32_t node = 0; node < emu->topology->node_count; node++)
        switches += emu->topology->nodes[node].kind == TOPO_SWITCH;
    for (uint32_t index = 0; index < emu->topology->port_count; index++) {
        const struct port_info *port = fabric_port(&emu->arena, index);

        if (port->peer == IB_NONE || port->peer < index)
            continue;
        links++;
        active += port->state == PORT_ACTIVE;
        down += port->state == PORT_DOWN;
    }
    g_string_append_printf(
        text, "hosts     %u\nswitches  %u\nlinks     %u: %u active, %u down, %u waiting for a manager\n",
        emu->topology->host_count, switches, links, active, down, links - active - down);
}

static void describe_hosts(const struct emu *emu, GString *text)
{
    const struct host_table *table = hosts_table(emu->hosts);

    for (uint32_t host = 0; host < MIN(table->host_count, HOSTS_SHOWN); host++) {
        const struct host_interface *interface = host_interface(table, host, 0);
        const struct port_info *port = fabric_port(&emu->arena, interface->port);

        g_string_append_printf(text, "  %-20s %-15s %-6s LID %-5u %ux%s\n", table->hosts[host].name,
                               inet_ntoa((struct in_addr){htonl(interface->address)}),
                               port_state_name(port->state), table->roce ? 0 : port->lid, port->rate.lanes,
                               link_speed_name(port->rate.speed));
    }
    if (table->host_count > HOSTS_SHOWN)
        g_string_append_printf(text, "  and %u more\n", table->host_count - HOSTS_SHOWN);
}

static void describe(struct run *run, GString *text)
{
    const struct run_plan *plan = run->plan;
    struct emu *emu = run->emu;

    g_string_append_printf(text, "fabric    %s, process %d, up for %" PRIu64 " s\n",
                           plan->name ? plan->name : "of a run", run->front,
                           (clock_now_ns(emu->clock) - run->result.start_ns) / NS_PER_S);
    g_string_append_printf(text, "topology  %s\n", plan->topology ? plan->topology : "the default");
    g_string_append_printf(text, "manager   %s\n",
                           plan->emu.fabric.roce  ? "none, on RoCE"
                           : plan->emu.builtin_sm ? "builtin"
                                                  : "none");
    if (emu->trunk)
        trunk_describe(emu->trunk, text);
    describe_links(emu, text);
    describe_hosts(emu, text);
    for (unsigned i = 0; i < faults_count(emu->faults); i++) {
        const struct fault *fault = faults_get(emu->faults, i);

        g_string_append_printf(text, "fault %-3u %s (%s, %s)\n", fault->number, fault->text,
                               fault->active ? "active" : "not active",
                               fault->fired ? "has fired" : "has not fired");
    }
    note_unattached(run->folder.path, emu->journal);
    run_summary(emu, text);
}

static void redirect_complaints(const struct run *run)
{
    g_autofree char *path = g_build_filename(run->folder.path, CONTROL_COMPLAINTS, nullptr);
    int fd = open(path, O_WRONLY | O_CLOEXEC);

    if (fd < 0)
        return;
    dup2(fd, STDERR_FILENO);
    close(fd);
}

static bool answer(struct run *run, enum control_op op, const char *argument, GString *text, GError **error)
{
    const struct fault *fault;

    switch (op) {
    case CONTROL_STATUS:
        describe(run, text);
        return true;
    case CONTROL_SAMPLE:
        sample_take(run->emu, text);
        return true;
    case CONTROL_DOWN:
        if (!run->plan->name)
            return input_error(error, "this fabric belongs to a run, and ends with its commands");
        run_summary(run->emu, text);
        redirect_complaints(run);
        run_stop(run, SIGTERM);
        return true;
    case CONTROL_FAULT:
        if ((fault = faults_add(run->emu->faults, argument, error)))
            g_string_printf(text, "fault %u: %s\n", fault->number, fault->text);
        if (fault && run->emu->trunk)
            trunk_share_fault(run->emu->trunk, fault);
        return fault;
    }
    return input_error(error, "the fabric was started by another version of fauxband");
}

static int64_t serve(struct service *service, struct request *request)
{
    g_autofree char *argument = g_strndup(request->in, request->in_bytes);
    g_autoptr(GString) text = g_string_new(nullptr);
    g_autoptr(GError) error = nullptr;
    int fd = memfd_create("answer", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    request_reply_fd(request, fd, true);
    if (!answer(container_of(service, struct run, control), request->op, argument, text, &error))
        g_string_assign(text, error->message);
    return !write_fully(fd, text->str, text->len) ? -errno : error ? REFUSED : ANSWERED;
}

void control_init(struct run *run)
{
    run->control.call = serve;
    service_register(run->emu, SERVICE_CONTROL, &run->control);
}

/* Returns the result. The reply must bring one descriptor, which is then the caller's. */
static int64_t exchange(int server, struct call_header header, const void *in, size_t in_bytes, int *fd)
{
    struct reply_header reply;
    int fds[CALL_MAX_FDS];
    unsigned fd_count;
    ssize_t bytes = message_send(server, (struct iovec[]){{&header, sizeof(header)}, {(void *)in, in_bytes}},
                                 nullptr, 0, 0);

    if (bytes >= 0)
        bytes = message_receive(server, (struct iovec[]){{&reply, sizeof(reply)}, {}}, fds, &fd_count, 0);
    if (bytes < (ssize_t)sizeof(reply))
        return bytes < 0 ? bytes : -ECONNRESET;
    if (!fd_count)
        return reply.result < 0 ? reply.result : -EPROTO;
    *fd = fds[0];
    return reply.result;
}

static int64_t call(int server, const char *folder, enum control_op op, const char *text, int *fd)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    struct hello hello = {.tid = gettid()};

    g_snprintf(address.sun_path, sizeof(address.sun_path), "%s/" RUN_SOCKET, folder);
    if (connect(server, (struct sockaddr *)&address, sizeof(address)) ||
        getrandom(&hello.image, sizeof(hello.image), 0) < 0)
        return -errno;
    int64_t result =
        exchange(server, (struct call_header){SERVICE_CORE, .op = CORE_HELLO}, &hello, sizeof(hello), fd);
    if (result < 0)
        return result;
    close(*fd);
    return exchange(server, (struct call_header){SERVICE_CONTROL, .op = op}, text,
                    strnlen(text, CALL_MAX_BYTES), fd);
}

char *control_call(const char *folder, enum control_op op, const char *text, GError **error)
{
    int server = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0), fd = -1;
    int64_t result = call(server, folder, op, text, &fd);

    close(server);
    if (result < 0) {
        (void)input_error(error, "the fabric does not answer: %s", g_strerror((int)-result));
        return nullptr;
    }
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, error);
    close(fd);
    if (!file)
        return nullptr;
    g_autofree char *answer_text =
        g_strndup(g_mapped_file_get_contents(file), g_mapped_file_get_length(file));
    if (result == ANSWERED)
        return g_steal_pointer(&answer_text);
    (void)input_error(error, "%s", answer_text);
    return nullptr;
}
