/* fauxband replay */
#include "fabric/base/duration.h"
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/replay/record.h"
#include "tools/fauxband/run/result_files.h"
#include "tools/fauxband/scenario/scenario.h"

#include <inttypes.h>

static void say_departure(const struct record *record, const struct seeded *seeded)
{
    const struct trace *trace = seeded_trace(seeded);
    uint64_t last = trace->departure, first = (last - 1) / record->trail.stride * record->trail.stride + 1;
    g_autofree char *event = seeded_explain_departure(seeded);

    if (last > record->trail.events)
        say("diverged: the recorded run ended after %" PRIu64 " events, and this one goes on: %s", last - 1,
            event);
    else if (first == last)
        say("diverged at event %" PRIu64 " of %" PRIu64 ": %s", last, record->trail.events, event);
    else
        say("diverged within events %" PRIu64 " to %" PRIu64 " of %" PRIu64 "; the last of these: %s", first,
            last, record->trail.events, event);
}

static int judge_scenario(const struct run_result *result)
{
    g_autoptr(GString) report = g_string_new(nullptr);
    GError *error = nullptr;
    struct scenario *scenario = scenario_load(result->plan->seed.scenario, &error);

    if (!scenario)
        return refuse_error(error);
    int status = 0;
    if (scenario->plan->commands->len != result->plan->commands->len)
        status = refuse("%s no longer has the recorded commands", scenario->path);
    else if (!scenario_check(scenario, result->emu->topology, &error))
        status = refuse_error(error);
    else if (!scenario_judge(scenario, result, report))
        status = STATUS_MISSED;
    if (!seed_report(result, status, report))
        status = STATUS_BAD_INPUT;
    say_lines(report->str);
    scenario_free(scenario);
    return status;
}

static int judge(void *context, const struct run_result *result)
{
    const struct record *record = context;
    const struct trace *trace = seeded_trace(result->emu->seeded);
    int status = result->plan->seed.scenario ? judge_scenario(result) : run_report(result);
    /* The wall clock ends two runs at different events. */
    bool both_timed_out = record->timed_out && result->timed_out;

    if (result->interrupted)
        return status;
    if (trace->departure && !(both_timed_out && trace->departure > record->trail.events)) {
        say_departure(record, result->emu->seeded);
    } else if (result->timed_out && !record->timed_out) {
        return status;
    } else if (trace->trail.events < record->trail.events && !both_timed_out) {
        say("diverged: this run ended after %" PRIu64 " of the %" PRIu64 " events", trace->trail.events,
            record->trail.events);
    } else {
        say("the same as the recorded run, event for event");
        return status;
    }
    say("this run's status was %d, and the recorded one's %d", status, record->status);
    return STATUS_BAD_INPUT;
}

static bool apply_options(struct run_plan *plan, const struct run_plan *given, const char *stop_at,
                          GError **error)
{
    for (unsigned i = 0; i < given->settings->len; i++) {
        char **setting = given->settings->pdata[i];
        if (option_shapes_run(setting[0]) && strcmp(setting[0], "compute-limit") != 0)
            return input_error(error, "--%s would change the run, which the file describes", setting[0]);
        if (!plan_set(plan, setting[0], setting[1], error))
            return false;
    }
    if (!stop_at)
        return true;
    if (!duration_parse(stop_at, &plan->seed.options.pause_ns, error))
        return false;
    plan->timeout_ns = given->timeout_ns;
    return plan->seed.options.pause_ns || input_error(error, "--stop-at: no guest has started at 0 s");
}

int replay_main(int argc, char **argv)
{
    g_autoptr(run_plan) given = plan_new();
    g_autoptr(GString) differences = g_string_new(nullptr);
    g_autofree char *stop_at = nullptr;
    GError *error = nullptr;
    const GOptionEntry options[] = {
        {"stop-at", 0, 0, G_OPTION_ARG_STRING, &stop_at, "Hold every guest at this virtual time, for gdb",
         "TIME"},
        {nullptr},
    };

    if (!parse_arguments(&argc, &argv, &(struct syntax){options, given}, &error))
        return refuse_error(error);
    if (argc != 1)
        return refuse("replay takes one file");
    struct record *record = record_read(argv[0], &error);
    if (!record)
        return refuse_error(error);

    int status = apply_options(record->plan, given, stop_at, &error) &&
                         result_files_check(record->plan, argv[0], &error)
                     ? 0
                     : refuse_error(error);
    if (!status) {
        surroundings_compare(record->surroundings, differences);
        say(differences->len ? "since the recorded run:" : "the machine and the programs are as recorded");
        say_lines(differences->str);
        status = run_execute(record->plan, &(struct run_hooks){.judge = judge, .context = record});
    }
    record_free(record);
    return status;
}
