/* fauxband traffic */
#include "emu/sm/sm.h"
#include "fabric/base/input_error.h"
#include "fabric/base/size.h"
#include "fabric/fault/faults.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/result_files.h"
#include "tools/fauxband/run/run.h"
#include "tools/fauxband/traffic/traffic.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    STATUS_INCOMPLETE = 1,
    DEFAULT_QP_TIMEOUT = 18, /* About a second: in a large incast a flow waits long for its turn. */
    MAX_QP_TIMEOUT = 31,
};

struct job {
    struct run_plan *plan;
    GPtrArray *faults; /* Kept out of the plan, because their time starts with the load. */
    char *pattern_name, *size;
    uint64_t bytes;
    int qp_timeout;
    gboolean json, each_flow;
    struct pattern pattern;
    int64_t deadline_us;
    FILE *out;
};

static bool make_pattern(void *context, const struct topology *topology, GError **error)
{
    struct job *job = context;

    return pattern_make(&job->pattern, topology, job->pattern_name, job->bytes, job->plan->emu.fabric.seed,
                        error);
}

static bool check_faults(void *context, struct emu *emu, GError **error)
{
    const struct job *job = context;

    /* Nothing runs that these could act on. */
    for (enum fault_kind kind = FAULT_KILL; kind < FAULT_KINDS; kind++)
        faults_handle(emu->faults, kind, nullptr);
    for (unsigned i = 0; i < job->faults->len; i++)
        if (!faults_check(emu->faults, job->faults->pdata[i], error))
            return false;
    return true;
}

static bool start_faults(const struct job *job, struct emu *emu, GError **error)
{
    faults_start(emu->faults);
    for (unsigned i = 0; i < job->faults->len; i++)
        if (!faults_add(emu->faults, job->faults->pdata[i], error))
            return false;
    if (emu->sm)
        sm_catch_up(emu->sm);
    return true;
}

static struct fabric_totals reset_counters(struct emu *emu)
{
    struct fabric_totals totals = fabric_totals(emu->fabric);

    if (totals.packet_hops)
        memset(port_counters(&emu->arena, 0), 0, emu->topology->port_count * sizeof(uint64_t[PORT_COUNTERS]));
    return totals;
}

static bool all_completed(const struct pattern *pattern)
{
    for (unsigned i = 0; i < pattern->flows->len; i++)
        if (g_array_index(pattern->flows, struct flow, i).outcome != FLOW_COMPLETED)
            return false;
    return true;
}

static int apply_load(struct job *job, struct emu *emu)
{
    struct traffic_report report = {emu, &job->pattern, .each_flow = job->each_flow};
    g_autoptr(GString) summary = g_string_new(nullptr);

    report.before = reset_counters(emu);

    struct load_result result =
        load_run(emu, &job->pattern, &(struct load_options){(uint8_t)job->qp_timeout, job->deadline_us});
    report.duration_ns = result.duration_ns;
    (job->json ? report_as_json : report_as_text)(&report, job->out);
    if (fflush(job->out) || ferror(job->out))
        return refuse("cannot write the report: %s", g_strerror(errno));

    if (!job->plan->quiet && emu->journal->entries->len)
        run_summary(emu, summary);
    if (result.timed_out)
        g_string_append(summary, "timed out\n");
    bool unfired = run_unfired_faults(emu, summary);
    say_lines(summary->str);
    if (result.timed_out)
        return STATUS_TIMEOUT;
    return !all_completed(&job->pattern) ? STATUS_INCOMPLETE : unfired ? STATUS_BAD_INPUT : 0;
}

static int after_commands(void *context, const struct run_result *result)
{
    GError *error = nullptr;

    if (result->status)
        return run_report(result);
    run_heed_signals();
    return start_faults(context, result->emu, &error) ? apply_load(context, result->emu)
                                                      : refuse_error(error);
}

/* What the commands print goes to standard error, so that the report stands alone. */
static int with_commands(struct job *job)
{
    job->out = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w");
    if (!job->out || dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return refuse("cannot keep standard output for the report: %s", g_strerror(errno));

    int status = run_execute(job->plan, &(struct run_hooks){.check = make_pattern,
                                                            .prepare = check_faults,
                                                            .judge = after_commands,
                                                            .context = job});
    fclose(job->out);
    return status;
}

static int without_commands(struct job *job)
{
    GError *error = nullptr;
    struct topology *topology = plan_load_topology(job->plan, &error);
    struct emu *emu = nullptr;
    struct page *page = nullptr;

    job->plan->emu.virtual_time = job->plan->emu.fixed_addresses = true;
    if (topology && make_pattern(job, topology, &error))
        emu = emu_new(topology, &job->plan->emu, &error);

    int status = emu && check_faults(job, emu, &error) && start_faults(job, emu, &error) &&
                         result_files_open(emu, job->plan->report, &page, &error)
                     ? result_files_close(emu, page, apply_load(job, emu))
                     : refuse_error(error);

    g_clear_pointer(&emu, emu_free);
    g_clear_pointer(&topology, topology_free);
    return status;
}

static bool read_arguments(struct job *job, int argc, char **argv, GError **error)
{
    const GOptionEntry options[] = {
        {"pattern", 0, 0, G_OPTION_ARG_FILENAME, &job->pattern_name,
         "permutation, incast, all-to-all, ring-allreduce, or a file of SOURCE DESTINATION [BYTES] lines",
         "NAME|FILE"},
        {"bytes", 0, 0, G_OPTION_ARG_FILENAME, &job->size, "What each flow sends, or what the ring reduces",
         "N"},
        {"qp-timeout", 0, 0, G_OPTION_ARG_INT, &job->qp_timeout, "Retransmit after 4.096 us x 2^N (18)", "N"},
        {"flows", 0, 0, G_OPTION_ARG_NONE, &job->each_flow, "Report each flow as well"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &job->json, "Report in JSON"},
        {nullptr},
    };
    struct run_plan *plan = job->plan;

    if (!parse_arguments(&argc, &argv, &(struct syntax){options, plan, .command_follows = true}, error) ||
        (argc && !plan_parse_commands(plan, argc, argv, error)) ||
        (job->size && !size_parse(job->size, &job->bytes, error)))
        return false;

    const char *unfit =
        plan_find_setting(plan, (const char *[]){"trunk", "part", "gateway", "replay-file", nullptr});
    if (unfit)
        return input_error(error, "--%s cannot be used with built-in traffic", unfit);
    if (!job->pattern_name)
        return input_error(error, "say who sends to whom, with --pattern");
    if (job->size && !job->bytes)
        return input_error(error, "--bytes must be 1 or more");
    if (job->qp_timeout < 1 || job->qp_timeout > MAX_QP_TIMEOUT)
        return input_error(error, "--qp-timeout must be from 1 to %d", MAX_QP_TIMEOUT);
    if (!nics_have_hca(&plan->emu.nics))
        return input_error(error, "built-in traffic is RDMA, so --nic must include hca");
    if (!argc && !plan->emu.builtin_sm && !plan->emu.fabric.roce)
        return input_error(error, "with --sm none, name a manager to run first, such as: -- opensm -o");

    if (!result_files_check(plan, job->pattern_name, error))
        return false;

    plan->emu.fabric.timed = true;
    g_ptr_array_extend_and_steal(job->faults, g_steal_pointer(&plan->faults));
    plan->faults = g_ptr_array_new();
    if (plan->timeout_ns)
        job->deadline_us = g_get_monotonic_time() + (int64_t)(plan->timeout_ns / NS_PER_US);
    return true;
}

int traffic_main(int argc, char **argv)
{
    g_autoptr(run_plan) plan = plan_new();
    struct job job = {plan, g_ptr_array_new_with_free_func(g_free), .qp_timeout = DEFAULT_QP_TIMEOUT,
                      .out = stdout};
    GError *error = nullptr;
    int status;

    if (!read_arguments(&job, argc, argv, &error))
        status = refuse_error(error);
    else if (plan->commands->len)
        status = with_commands(&job);
    else
        status = without_commands(&job);
    pattern_clear(&job.pattern);
    g_ptr_array_unref(job.faults);
    g_free(job.pattern_name);
    g_free(job.size);
    return status;
}
