/* Putting threads and events into words. */
#include "emu/seeded/private.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static const char *const call_names[] = {
#include "system_call_names.h"
};

static void add_call(GString *text, int64_t number)
{
    if ((uint64_t)number < G_N_ELEMENTS(call_names) && call_names[number])
        g_string_append(text, call_names[number]);
    else
        g_string_append_printf(text, "number %" PRId64, number);
}

static void add_time(GString *text, uint64_t ns)
{
    g_string_append_printf(text, "%" PRIu64 ".%09" PRIu64 " s", ns / NS_PER_S, ns % NS_PER_S);
}

static const char *host_name(const struct seeded *seeded, uint32_t host)
{
    return host < seeded->emu->topology->host_count ? seeded->emu->topology->hosts[host].name : "?";
}

static void add_who(GString *text, const struct seeded *seeded, uint32_t host, const char *program, pid_t tid)
{
    g_string_append_printf(text, "%s %.32s (thread %d) ", host_name(seeded, host), program, tid);
}

static const struct guest_process *add_thread(GString *text, const struct seeded *seeded,
                                              const struct guest_thread *thread)
{
    const struct guest_process *process = &seeded->world->processes[thread->process];

    add_who(text, seeded, process->host, process->name, thread->tid);
    return process;
}

/* As "file+0x1234", which addr2line takes, or else the bare address. */
static void add_address(GString *text, const struct guest_process *process, uint64_t address)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/maps", process->real_pid), *maps = nullptr;
    g_auto(GStrv) lines =
        g_strsplit(g_file_get_contents(path, &maps, nullptr, nullptr) ? maps : "", "\n", -1);
    const char *file = "";
    uint64_t base = 0;

    for (char **line = lines; *line && **line; line++) {
        char *end;
        uint64_t first = g_ascii_strtoull(*line, &end, 16), last = g_ascii_strtoull(end + 1, nullptr, 16) - 1;
        const char *name = strrchr(*line, '/');
        if (name && strcmp(name + 1, file) != 0) {
            file = name + 1;
            base = first;
        }
        if (name && address >= first && address <= last) {
            g_string_append_printf(text, "%s+0x%" PRIx64, file, address - base);
            return;
        }
    }
    g_string_append_printf(text, "0x%" PRIx64, address);
}

static void add_descriptor(GString *text, const struct guest_thread *thread)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", thread->real_tid, (int)thread->detail);
    g_autofree char *target = g_file_read_link(path, nullptr);

    g_string_append_printf(text, " on descriptor %d", (int)thread->detail);
    if (!target)
        return;
    /* "socket:[1234]" and "anon_inode:[eventpoll]" */
    const char *kind = g_str_has_prefix(target, "anon_inode:[") ? strchr(target, '[') + 1 : target;
    g_string_append_printf(text, " (%.*s)", (int)strcspn(kind, ":]"), kind);
}

static void add_wait(GString *text, const struct seeded *seeded, const struct guest_thread *thread)
{
    const struct guest_process *process = add_thread(text, seeded, thread);

    if (process->state == PROCESS_STOPPED) {
        g_string_append(text, "is stopped by a signal");
        return;
    }
    switch (thread->wait) {
    case WAIT_FILE:
        add_call(g_string_append(text, "waits in "), thread->call);
        if ((int)thread->detail >= 0)
            add_descriptor(text, thread);
        break;
    case WAIT_FUTEX:
        add_address(g_string_append(text, "waits on a lock, a condition or a thread: the futex at "), process,
                    thread->detail);
        break;
    case WAIT_CHILD:
    case WAIT_VFORK:
        g_string_append(text, "waits for a child");
        break;
    case WAIT_SIGNAL:
        g_string_append(text, "waits for a signal");
        break;
    case WAIT_TIME:
    case WAIT_STALL:
        g_string_append(text, "sleeps");
        break;
    case WAIT_POLL:
        g_string_append(text, thread->detail ? "watches the clock" : "polls in vain");
        break;
    case WAIT_SPIN:
        add_address(g_string_append(text, "spins on memory at "), process, thread->detail);
        break;
    case WAIT_NOTHING:
        g_string_append(text, "is running");
        break;
    }
}

static void add_refusal(GString *text, const struct seeded *seeded)
{
    const struct world *world = seeded->world;
    const struct guest_process *process = add_thread(g_string_append(text, "this run cannot be repeated: "),
                                                     seeded, &world->threads[world->refused_thread]);

    g_string_append_printf(text, "%.*s", (int)sizeof(world->refusal), world->refusal);
    if (world->refused_call >= 0)
        add_call(g_string_append_c(text, ' '), world->refused_call);
    if (world->refused_address)
        add_address(g_string_append(text, ", at "), process, world->refused_address);
}

char *seeded_explain(const struct seeded *seeded)
{
    const struct world *world = seeded->world;
    GString *text = g_string_new(nullptr);

    switch (world->verdict) {
    case WORLD_REFUSED:
        add_refusal(text, seeded);
        return g_string_free(text, false);
    case WORLD_DEADLOCKED:
        add_time(g_string_append(text, "deadlock: nothing can happen after "), world->progress_ns);
        break;
    case WORLD_HUNG:
        add_time(g_string_append(text, "hang: nothing has moved since "), world->progress_ns);
        break;
    case WORLD_GOING:
        add_time(g_string_append(text, "timeout: still going at "), world->now_ns);
        break;
    }
    for (uint32_t slot = 1; slot < world->thread_end; slot++)
        if (world->threads[slot].process != SERVER)
            add_wait(g_string_append(text, "\n  "), seeded, &world->threads[slot]);
    return g_string_free(text, false);
}

char *seeded_explain_departure(const struct seeded *seeded)
{
    const struct trace *trace = &seeded->world->trace;
    const struct step *step = &trace->departing_step;
    GString *text = g_string_new("at ");

    add_time(text, step->time_ns);
    g_string_append(text, ", ");
    if (step->kind != STEP_PACKET)
        add_who(text, seeded, trace->departing_host, trace->departing_program, (pid_t)step->place);
    switch (step->kind) {
    case STEP_CALL:
        add_call(g_string_append(text, "calls "), step->what);
        break;
    case STEP_DOORBELL:
        g_string_append_printf(text, "posts to QP 0x%" PRIx64, step->what);
        break;
    case STEP_SIGNAL:
        g_string_append_printf(text, "gets signal %" PRId64, step->what);
        break;
    case STEP_SPIN:
        g_string_append(text, "begins to spin on memory");
        break;
    case STEP_PACKET: {
        g_autofree char *port = topology_port_name(seeded->emu->topology, step->place);
        g_string_append_printf(text, "%s sends a packet of %" PRId64 " bytes", port, step->what);
        break;
    }
    }
    return g_string_free(text, false);
}

char *seeded_list_processes(const struct seeded *seeded)
{
    const struct world *world = seeded->world;
    GString *text = g_string_new(nullptr);

    for (uint32_t slot = 1; slot < world->process_end; slot++) {
        const struct guest_process *process = &world->processes[slot];
        if (process->state >= PROCESS_LOADING && process->state <= PROCESS_STOPPED)
            g_string_append_printf(text, "  %s %.32s: gdb -iex 'set solib-search-path %s' -p %d\n",
                                   host_name(seeded, process->host), process->name, world->folder,
                                   process->real_pid);
    }
    return g_string_free(text, false);
}
