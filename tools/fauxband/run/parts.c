/*
 * A run with a trunk. Every instance has the whole list of commands, starts those on its own hosts, and hears
 * from the others when theirs are ready and how they end. So all end together, with the same status.
 */
#include "fabric/trunk/parts.h"

#include "emu/server/server.h"
#include "emu/sm/partitions.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/run_private.h"

#include <sys/stat.h>

#define JOIN_PATIENCE_S 60

static unsigned part_of(const struct command *command)
{
    const struct run *run = command->run;

    return part_of_host(run->topology, run->trunk.parts, command->result->host);
}

bool command_is_elsewhere(const struct command *command)
{
    return command->run->trunk.part_count && part_of(command) != command->run->trunk.part;
}

/* The subnet manager reads the file again, which it could not do with a pipe. */
static bool read_partitions(struct text_file *file, const char *path, GError **error)
{
    return text_file_read(file, path, PARTITIONS_MAX_FILE_BYTES, error) &&
           (g_file_test(path, G_FILE_TEST_IS_REGULAR) ||
            input_error(error, "%s: with --trunk, --partitions needs a regular file", path));
}

static char *describe_settings(const struct run *run, const char *partitions)
{
    const struct emu_options *emu = &run->plan->emu;
    GString *text = g_string_new(nullptr);

    g_string_printf(text, "%d %d %d %d\n%s\n", emu->fabric.mtu, emu->fabric.roce, emu->fabric.timed,
                    emu->builtin_sm, partitions ? partitions : "");
    g_string_append_printf(text, "hca %d\n", nics_have_hca(&emu->nics));
    for (unsigned i = 0; i < emu->nics.count; i++)
        g_string_append_printf(text, "%s %u\n", emu->nics.cards[i].model->name,
                               emu->nics.cards[i].sram_bytes);
    for (unsigned i = 0; i < run->plan->faults->len; i++)
        g_string_append_printf(text, "%s\n", (const char *)run->plan->faults->pdata[i]);
    for (unsigned i = 0; i < run->plan->commands->len; i++)
        g_string_append_printf(text, "@%u\n", run->result.commands[i].host);
    return g_string_free(text, false);
}

bool parts_prepare(struct run *run, GError **error)
{
    const struct emu_options *emu = &run->plan->emu;

    run->trunk = emu->trunk;
    if (!run->trunk.part_count)
        return !run->plan->named_parts || input_error(error, "--part needs --trunk");
    if (emu->seeded)
        return input_error(error, "--seed cannot be used with --trunk: separate instances run by the wall "
                                  "clock, so the run would not repeat");

    struct text_file partitions = {};
    if (!emu->partitions || read_partitions(&partitions, emu->partitions, error)) {
        if (run->trunk.from_launcher)
            trunk_forget_launcher();
        run->trunk.parts = parts_cut(run->topology, run->trunk.part_count, run->plan->named_parts, error);
        run->trunk.settings = describe_settings(run, partitions.text);
    }
    text_file_clear(&partitions);
    return run->trunk.parts;
}

char *parts_own_file(const struct run *run, const char *path)
{
    struct stat status;

    if (!path || !run->trunk.part || (stat(path, &status) == 0 && S_ISCHR(status.st_mode)))
        return g_strdup(path);

    const char *dot = strrchr(path, '.');
    if (!dot || strchr(dot, '/'))
        dot = path + strlen(path);
    return g_strdup_printf("%.*s.%u%s", (int)(dot - path), path, run->trunk.part, dot);
}

void parts_tell(struct command *command)
{
    struct run *run = command->run;
    const struct command_result *result = command->result;
    bool ended = result->end > COMMAND_RUNNING;

    if (run->emu->trunk && !command_is_elsewhere(command) && (ended || command->is_ready))
        trunk_tell(run->emu->trunk, &(struct trunk_news){(uint32_t)(command - run->commands), ended,
                                                         result->end, result->status});
}

void parts_catch_up(struct command *command)
{
    if (command->result->end != COMMAND_RUNNING)
        return;
    if (command->news.ended) {
        command->fate = command->news.end;
        run_command_ended(command, command->news.status);
    } else if (command->is_ready) {
        gate_open(&command->run->gate, command);
    }
}

static bool on_news(struct trunk_listener *listener, unsigned part, const struct trunk_news *news)
{
    struct run *run = container_of(listener, struct run, listener);

    if (news->command >= run->plan->commands->len || part_of(&run->commands[news->command]) != part ||
        (news->ended && (news->end < COMMAND_EXITED || news->end > COMMAND_KILLED)))
        return false;

    struct command *command = &run->commands[news->command];
    command->is_ready = true;
    if (!command->news.ended)
        command->news = *news;
    parts_catch_up(command);
    return true;
}

static void on_joined(struct trunk_listener *listener, unsigned part)
{
    struct run *run = container_of(listener, struct run, listener);

    for (unsigned i = 0; i < run->started; i++)
        parts_tell(&run->commands[i]);
}

/* Its commands have died with it, as of a `kill` fault. But without its last command, a run has no result. */
static void on_left(struct trunk_listener *listener, unsigned part)
{
    struct run *run = container_of(listener, struct run, listener);
    unsigned count = run->plan->commands->len;

    for (unsigned i = 0; i < count; i++) {
        bool fails = i == count - 1 && run->phase == PHASE_RUNNING;

        on_news(listener, part,
                &(struct trunk_news){i, true, fails ? COMMAND_EXITED : COMMAND_KILLED,
                                     fails ? STATUS_BAD_INPUT : STATUS_SIGNALLED + SIGKILL});
    }
}

static void on_refused(struct trunk_listener *listener, const char *reason)
{
    struct run *run = container_of(listener, struct run, listener);

    if (!run->serving && !run->refusal)
        run->refusal = g_strdup(reason);
}

static void on_join_overdue(struct timer *timer)
{
    struct run *run = container_of(timer, struct run, grace);

    if (!run->refusal)
        run->refusal = g_strdup_printf("part %d has not joined the trunk in %d s",
                                       trunk_missing_part(run->emu->trunk), JOIN_PATIENCE_S);
}

bool parts_join(struct run *run)
{
    struct trunk *trunk = run->emu->trunk;

    run->listener = (struct trunk_listener){on_joined, on_left, on_refused, on_news};
    trunk_listen(trunk, &run->listener);
    run->grace.fire = on_join_overdue;
    timer_start(run->emu->clock, &run->grace, JOIN_PATIENCE_S * NS_PER_S);

    /* The models' timers run just before the loop waits, so what they decide must not have to wake it. */
    while (run->phase == PHASE_RUNNING && !run->refusal && trunk_missing_part(trunk) >= 0) {
        uv_run(server_loop(run->emu->server), UV_RUN_NOWAIT);
        g_usleep(1000);
    }
    timer_stop(run->emu->clock, &run->grace);
    if (run->result.timed_out)
        say("part %d has not joined the trunk", trunk_missing_part(trunk));
    return run->phase == PHASE_RUNNING && !run->refusal;
}
