/* Whether a trial failed, and of what. */
#include "fabric/fault/faults.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/explore/trial.h"
#include "tools/fauxband/replay/record.h"

#include <signal.h>
#include <string.h>

static bool a_fatal_fault_fired(const struct trial *trial, const struct faults *faults)
{
    unsigned first = faults_count(faults) - trial->fault_count;

    for (unsigned i = 0; i < trial->fault_count; i++)
        if (trial->faults[i].is_fatal && faults_get(faults, first + i)->fired)
            return true;
    return false;
}

static void note_unfired(struct trial *trial, const struct faults *faults)
{
    trial->unfired[0] = '\0';
    for (unsigned i = 0; i < faults_count(faults) - trial->fault_count && !*trial->unfired; i++) {
        const struct fault *fault = faults_get(faults, i);
        g_autofree char *reason = fault->fired ? nullptr : fault_explain_unfired(fault);

        if (reason)
            g_strlcpy(trial->unfired, reason, sizeof(trial->unfired));
    }
}

static bool has_crashed(const struct command_result *command)
{
    return command->status > STATUS_SIGNALLED && command->status <= STATUS_SIGNALLED + SIGRTMAX;
}

/* The command that failed earliest, or -1. */
static int find_culprit(const struct run_result *result, bool crashes_only)
{
    int culprit = -1;

    for (int i = 0; i < (int)result->plan->commands->len; i++) {
        const struct command_result *command = &result->commands[i];
        const struct plan_command *planned = result->plan->commands->pdata[i];
        bool counts = !planned->may_fail && (crashes_only ? has_crashed(command) : command->status != 0);
        if (command->end == COMMAND_EXITED && counts &&
            (culprit < 0 || command->end_ns < result->commands[culprit].end_ns))
            culprit = i;
    }
    return culprit;
}

static void add_failure(GString *account, const struct run_result *result, int index)
{
    const struct command_result *command = &result->commands[index];
    const struct plan_command *planned = result->plan->commands->pdata[index];
    g_autofree char *program = g_path_get_basename(planned->argv[0]);
    g_autofree char *output = g_strchomp(g_strdup(command->output->str));
    const char *newline = strrchr(output, '\n');

    g_string_append_printf(account, "%s %s ", result->emu->topology->hosts[command->host].name, program);
    if (has_crashed(command))
        g_string_append_printf(account, "dies of %s", g_strsignal(command->status - STATUS_SIGNALLED));
    else
        g_string_append_printf(account, "exits with status %d", command->status);
    /* What it printed before a crash is seldom the reason. */
    if (*output && (!has_crashed(command) || command->status == STATUS_SIGNALLED + SIGABRT))
        g_string_append_printf(account, ": %s", newline ? newline + 1 : output);
}

/* Counts, times, ids and addresses differ between failures of one kind. A status, a host or a file does not.
 */
static void generalise(const char *account, char *cause, size_t bytes)
{
    g_autoptr(GRegex) numbers =
        g_regex_new("(?<!with status |\\+|\\w)(0x[[:xdigit:]]+|\\d[\\d.]*)", 0, 0, nullptr);
    g_autofree char *valid = g_utf8_make_valid(account, -1);
    g_autofree char *general = g_regex_replace_literal(numbers, valid, -1, 0, "#", 0, nullptr);

    /* Where each thread is when the wall clock runs out is chance. */
    g_strlcpy(cause, g_str_has_prefix(account, "timeout") ? "timeout" : general, bytes);
}

/* The first miss: its place, what was expected and what was seen. */
static void add_miss(GString *account, const struct scenario *scenario, const struct run_result *result)
{
    g_autoptr(GString) report = g_string_new(nullptr);

    if (scenario_judge(scenario, result, report))
        return;
    g_auto(GStrv) lines = g_strsplit(report->str, "\n", 4);
    g_string_append_printf(account, "%s\n%s\n%s", lines[0], lines[1], lines[2]);
}

void trial_judge(struct trial *trial, const struct scenario *scenario, const struct run_result *result)
{
    const struct faults *faults = result->emu->faults;
    g_autoptr(GString) account = g_string_new(nullptr);
    g_autoptr(GError) error = nullptr;
    bool crashes_only = a_fatal_fault_fired(trial, faults);
    int culprit = find_culprit(result, crashes_only);

    if (result->seeded_explanation)
        g_string_append(account, result->seeded_explanation);
    else if (culprit >= 0)
        add_failure(account, result, culprit);
    else if (scenario && !crashes_only)
        add_miss(account, scenario, result);
    trial->end = result->interrupted ? TRIAL_INTERRUPTED : account->len ? TRIAL_FAILED : TRIAL_PASSED;
    if (result->seeded_end == SEEDED_REFUSED ||
        (culprit >= 0 && result->commands[culprit].status >= STATUS_CANNOT_EXECUTE &&
         result->commands[culprit].status <= STATUS_NOT_FOUND))
        trial->end = TRIAL_BROKEN;
    if (trial->replay_file && trial->end == TRIAL_FAILED &&
        !record_write(trial->replay_file, result, &error)) {
        g_string_assign(account, error->message);
        trial->end = TRIAL_BROKEN;
    }
    g_strlcpy(trial->account, account->str, sizeof(trial->account));
    generalise(trial->account, trial->cause, sizeof(trial->cause));
    note_unfired(trial, faults);
    trial->digest = result->timed_out ? 0 : seeded_trace(result->emu->seeded)->trail.digest;
    trial->survey = *seeded_survey(result->emu->seeded);
}
