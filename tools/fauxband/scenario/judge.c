/* Comparing a run with what its scenario expects. */
#include "emu/kernel/sysfs.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/scenario/expectation.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    OUTPUT_LINES_SHOWN = 20
};

/* One comparison, in words. */
struct verdict {
    const struct expectation *expectation;
    const struct run_result *result;
    GString *expected, *seen;
};

static bool in_range(struct range range, uint64_t value)
{
    return value >= range.min && value <= range.max;
}

static void append_value(GString *text, const char *before, uint64_t value, bool is_time)
{
    if (is_time)
        g_string_append_printf(text, "%s%.6g s", before, (double)value / NS_PER_S);
    else
        g_string_append_printf(text, "%s%" PRIu64, before, value);
}

static void append_range(GString *text, struct range range, bool is_time)
{
    if (range.min == range.max) {
        append_value(text, " ", range.min, is_time);
        return;
    }
    if (range.min)
        append_value(text, " at least ", range.min, is_time);
    if (range.max != UINT64_MAX)
        append_value(text, range.min ? " and at most " : " at most ", range.max, is_time);
}

static bool compare_value(struct verdict *verdict, uint64_t value, bool is_time)
{
    append_range(verdict->expected, verdict->expectation->range, is_time);
    append_value(verdict->seen, "", value, is_time);
    return in_range(verdict->expectation->range, value);
}

static bool compare_journal(struct verdict *verdict, enum journal_kind kind, const char *const *names)
{
    const struct expectation *expectation = verdict->expectation;
    const struct emu *emu = verdict->result->emu;
    uint32_t host = expectation->place ? topology_find_host(emu->topology, expectation->place) : TOPO_NONE;
    uint64_t count = 0, first_ns = 0;

    for (unsigned i = 0; i < emu->journal->entries->len; i++) {
        const struct journal_entry *entry = emu->journal->entries->pdata[i];

        if (entry->kind != kind || entry->code != expectation->code ||
            (expectation->place && entry->host != host) ||
            (expectation->pattern && !g_regex_match(expectation->pattern, entry->text, 0, nullptr)))
            continue;
        if (!count)
            first_ns = entry->time_ns - MIN(entry->time_ns, verdict->result->start_ns);
        count += entry->count;
    }
    g_string_printf(verdict->expected, "%s (%d) on %s", names[expectation->code], expectation->code,
                    expectation->place ? expectation->place : "any host");
    if (expectation->pattern)
        g_string_append_printf(verdict->expected, " with a cause that matches '%s'",
                               g_regex_get_pattern(expectation->pattern));
    g_string_append(verdict->expected, ", in number");
    bool met = compare_value(verdict, count, false);
    if (expectation->at_ns.min || expectation->at_ns.max != UINT64_MAX)
        append_range(g_string_append(verdict->expected, ", the first after"), expectation->at_ns, true);
    if (count)
        append_value(verdict->seen, ", the first after ", first_ns, true);
    return met && (!count || in_range(expectation->at_ns, first_ns));
}

static bool compare_counter(struct verdict *verdict)
{
    const struct expectation *expectation = verdict->expectation;
    struct emu *emu = verdict->result->emu;
    uint32_t first = expectation->place ? topology_find_port(emu->topology, expectation->place) : 0;
    uint32_t end = expectation->place ? first + 1 : emu->topology->port_count;
    uint64_t sum = 0;

    fabric_settle_counters(emu->fabric);
    for (uint32_t port = first; port < end; port++)
        sum += sysfs_counter_value(&emu->arena, port, (unsigned)expectation->code);
    g_string_printf(verdict->expected, "%s of %s is", sysfs_counter_name((unsigned)expectation->code),
                    expectation->place ? expectation->place : "all ports together");
    return compare_value(verdict, sum, false);
}

static bool compare_text(struct verdict *verdict, const char *text, bool wanted)
{
    const GRegex *pattern = verdict->expectation->pattern;
    g_autoptr(GMatchInfo) match = nullptr;
    bool found = g_regex_match(pattern, text, 0, &match);
    g_autofree char *matched = found ? g_match_info_fetch(match, 0) : nullptr;

    g_string_append_printf(verdict->expected, " %s '%s'", wanted ? "matches" : "does not match",
                           g_regex_get_pattern(pattern));
    if (found)
        g_string_printf(verdict->seen, "'%s'", matched);
    else
        g_string_assign(verdict->seen, "no match");
    return found == wanted;
}

static bool compare_summary(struct verdict *verdict)
{
    g_autoptr(GString) summary = g_string_new(nullptr);

    run_summary(verdict->result->emu, summary);
    g_string_assign(verdict->expected, "the summary");
    return compare_text(verdict, summary->str, true);
}

static bool compare_status(struct verdict *verdict, const struct command_result *command)
{
    static const char *const outcomes[] = {" does not fail", " fails", " is killed by a fault",
                                           " runs until it is stopped", " runs"};
    static const char *const ends[] = {
        [COMMAND_NOT_STARTED] = "it never started",
        [COMMAND_STOPPED] = "it ran until it was stopped",
        [COMMAND_KILLED] = "it was killed by a fault",
    };
    int code = verdict->expectation->code;
    bool exited = command->end == COMMAND_EXITED;

    if (code < OUTCOME_NO_FAILURE)
        g_string_append_printf(verdict->expected, " exits with status %d", code);
    else
        g_string_append(verdict->expected, outcomes[code - OUTCOME_NO_FAILURE]);
    if (exited)
        g_string_printf(verdict->seen, "it exited with status %d", command->status);
    else
        g_string_assign(verdict->seen, ends[command->end]);

    switch (code) {
    case OUTCOME_NO_FAILURE:
        return exited ? !command->status : command->end != COMMAND_NOT_STARTED;
    case OUTCOME_FAILURE:
        /* A mistyped or missing program is not the failure that anyone means. */
        return exited && command->status && command->status != STATUS_NOT_FOUND &&
               command->status != STATUS_CANNOT_EXECUTE;
    case OUTCOME_KILLED:
        return command->end == COMMAND_KILLED;
    case OUTCOME_STOPPED:
        return command->end == COMMAND_STOPPED;
    case OUTCOME_ANY:
        return command->end != COMMAND_NOT_STARTED;
    default:
        return exited && command->status == code;
    }
}

static void append_command_name(GString *text, const struct run_result *result, unsigned command)
{
    g_string_append_printf(text, "command %u (on %s)", command + 1,
                           result->emu->topology->hosts[result->commands[command].host].name);
}

static bool compare(struct verdict *verdict)
{
    const struct expectation *expectation = verdict->expectation;
    const struct command_result *command = &verdict->result->commands[expectation->command];

    if (expectation->kind >= EXPECT_STATUS)
        append_command_name(verdict->expected, verdict->result, expectation->command);
    switch (expectation->kind) {
    case EXPECT_COMPLETION:
        return compare_journal(verdict, JOURNAL_COMPLETION, completion_names);
    case EXPECT_EVENT:
        return compare_journal(verdict, JOURNAL_EVENT, event_names);
    case EXPECT_COUNTER:
        return compare_counter(verdict);
    case EXPECT_SUMMARY:
        return compare_summary(verdict);
    case EXPECT_RUN_TIME:
        g_string_assign(verdict->expected, "the run takes");
        return compare_value(verdict, verdict->result->duration_ns, true);
    case EXPECT_STATUS:
        return compare_status(verdict, command);
    case EXPECT_OUTPUT:
    case EXPECT_NO_OUTPUT:
        g_string_append(verdict->expected, " has output that");
        return compare_text(verdict, command->output->str, expectation->kind == EXPECT_OUTPUT);
    case EXPECT_COMMAND_TIME:
        g_string_append(verdict->expected, " takes");
        return compare_value(verdict, command->end_ns - command->start_ns, true);
    }
    return false;
}

static void append_miss(GString *report, const char *path, unsigned line, const char *expected,
                        const char *seen)
{
    g_string_append(report, path);
    if (line)
        g_string_append_printf(report, ":%u", line);
    g_string_append_printf(report, ":\n  expected: %s\n  seen:     %.*s\n", expected,
                           (int)strcspn(seen, "\n"), seen);
}

static void append_indented(GString *report, const char *text, unsigned last_lines)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    unsigned count = g_strv_length(lines) - 1;

    for (unsigned i = count - MIN(count, last_lines); i < count; i++)
        g_string_append_printf(report, "  %.1000s\n", lines[i]);
}

static void append_cause(GString *report, const struct run_result *result)
{
    g_autoptr(GString) summary = g_string_new(nullptr);

    run_summary(result->emu, summary);
    append_indented(g_string_append(report, "cause, from the fabric:\n"), summary->str, G_MAXUINT);
    for (unsigned i = 0; i < result->plan->commands->len; i++) {
        if (!result->commands[i].output->len)
            continue;
        append_command_name(g_string_append(report, "last output of "), result, i);
        append_indented(g_string_append(report, ":\n"), result->commands[i].output->str, OUTPUT_LINES_SHOWN);
    }
}

bool scenario_judge(const struct scenario *scenario, const struct run_result *result, GString *report)
{
    g_autoptr(GString) expected = g_string_new(nullptr);
    g_autoptr(GString) seen = g_string_new(nullptr);
    size_t start = report->len;

    g_string_printf(expected, "the run ends within %g s", (double)scenario->plan->timeout_ns / NS_PER_S);
    if (result->timed_out)
        append_miss(report, scenario->path, 0, expected->str, "it timed out");
    if (result->interrupted)
        append_miss(report, scenario->path, 0, "the run comes to its end", "a signal stopped it");
    if (result->seeded_explanation && !result->timed_out)
        append_miss(report, scenario->path, 0, "the run comes to its end", result->seeded_explanation);
    if (!result->plan->seed.has_drawn_faults && run_unfired_faults(result->emu, seen))
        append_miss(report, scenario->path, 0, "every fault fires", seen->str);
    for (unsigned i = 0; i < scenario->expectations->len; i++) {
        struct verdict verdict = {scenario->expectations->pdata[i], result, g_string_truncate(expected, 0),
                                  g_string_truncate(seen, 0)};

        if (!compare(&verdict))
            append_miss(report, scenario->path, verdict.expectation->line, expected->str, seen->str);
    }
    if (report->len == start)
        return true;
    append_cause(report, result);
    return false;
}

bool scenario_check(const struct scenario *scenario, const struct topology *topology, GError **error)
{
    for (unsigned i = 0; i < scenario->expectations->len; i++) {
        const struct expectation *expectation = scenario->expectations->pdata[i];
        bool is_port = expectation->kind == EXPECT_COUNTER;

        if (expectation->place &&
            (is_port ? topology_find_port : topology_find_host)(topology, expectation->place) == TOPO_NONE)
            return input_error(error, "%s:%u: the topology has no %s '%s'", scenario->path, expectation->line,
                               is_port ? "port" : "host", expectation->place);
    }
    return true;
}

static bool check_hook(void *scenario, const struct topology *topology, GError **error)
{
    return scenario_check(scenario, topology, error);
}

static int judge_hook(void *scenario, const struct run_result *result)
{
    g_autoptr(GString) report = g_string_new(nullptr);
    int status = scenario_judge(scenario, result, report) ? 0 : STATUS_MISSED;

    if (result->emu->seeded && (status || result->plan->seed.replay_file) &&
        !seed_report(result, status, report))
        status = STATUS_BAD_INPUT;
    fputs(report->str, stderr);
    return status;
}

int scenario_run(const struct scenario *scenario)
{
    return run_execute(
        scenario->plan,
        &(struct run_hooks){.check = check_hook, .judge = judge_hook, .context = (void *)scenario});
}
