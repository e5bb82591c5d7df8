/* fauxband explore */
#include "fabric/base/input_error.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/explore/search.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_OUT "found"
#define DEFAULT_TIMEOUT "60s"

enum {
    DEFAULT_SEEDS = 100,
    MOST_JOBS = 1024
};

static bool parse_count(const char *option, const char *text, uint64_t least, uint64_t most, uint64_t *count,
                        GError **error)
{
    return !text || g_ascii_string_to_unsigned(text, 10, least, most, count, nullptr) ||
           input_error(error, "--%s: '%s' is not a number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT,
                       option, text, least, most);
}

/* Shard N is shard 0, so they can be counted from either. */
static bool parse_shard(const char *text, struct search_options *options, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text ? text : "0/1", "/", 2);

    if (g_strv_length(parts) != 2 ||
        !parse_count("shard", parts[1], 1, UINT32_MAX, &options->shards, nullptr) ||
        !parse_count("shard", parts[0], 0, options->shards, &options->shard, nullptr))
        return input_error(error, "--shard: '%s' is not I/N with I up to N, such as 2/8", text);
    options->shard %= options->shards;
    return true;
}

static bool is_pipe(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

static bool complete_plan(struct run_plan *plan, struct search_options *options, GError **error)
{
    const char *name = plan_find_setting(plan, (const char *[]){"pcap", "report", "replay-file", nullptr});
    const char *piped = plan_find_input(plan, is_pipe);

    if (piped)
        return input_error(error, "%s is a pipe, but each run reads it anew: save it as a file", piped);
    if (name)
        return input_error(error, "--%s is for one run: give it to fauxband replay", name);
    options->first_seed = plan->emu.seeded ? plan->emu.fabric.seed : 1;
    plan->capture = true;
    if (!plan_set(plan, "seed", "0", error) ||
        (!plan->timeout_ns && !plan_set(plan, "timeout", DEFAULT_TIMEOUT, error)))
        return false;
    return (g_mkdir_with_parents(options->out, 0777) == 0 && access(options->out, W_OK) == 0) ||
           input_error(error, "cannot write into %s: %s", options->out, g_strerror(errno));
}

/* The command line's options are added to the scenario's. */
static int explore_scenario(const char *path, const struct run_plan *given, struct search_options *options)
{
    GError *error = nullptr;
    struct scenario *scenario = scenario_load(path, &error);

    for (unsigned i = 0; !error && i < given->settings->len; i++) {
        char **setting = given->settings->pdata[i];
        plan_set(scenario->plan, setting[0], setting[1], &error);
    }
    options->scenario = scenario;
    int status = !error && complete_plan(scenario->plan, options, &error)
                     ? search_run(scenario->plan, options)
                     : refuse_error(error);
    g_clear_pointer(&scenario, scenario_free);
    return status;
}

static int explore_commands(int count, char **words, struct run_plan *plan, struct search_options *options)
{
    GError *error = nullptr;

    if (!plan_parse_commands(plan, count, words, &error) || !complete_plan(plan, options, &error))
        return refuse_error(error);
    return search_run(plan, options);
}

int explore_main(int argc, char **argv)
{
    g_autoptr(run_plan) plan = plan_new();
    g_autofree char *seeds = nullptr, *out = nullptr, *shard = nullptr, *jobs = nullptr;
    gboolean fatal = false, fail_calls = false;
    struct search_options search = {.seeds = DEFAULT_SEEDS};
    uint64_t job_count = 0;
    GError *error = nullptr;
    const GOptionEntry options[] = {
        {"seeds", 0, 0, G_OPTION_ARG_STRING, &seeds, "How many seeds to try, from 1 or from --seed (100)",
         "N"},
        {"out", 0, 0, G_OPTION_ARG_FILENAME, &out, "The folder for replay files (" DEFAULT_OUT ")", "DIR"},
        {"shard", 0, 0, G_OPTION_ARG_STRING, &shard, "Do only part I of a search in N parts", "I/N"},
        {"jobs", 0, 0, G_OPTION_ARG_STRING, &jobs, "How many runs at a time (one for each processor)", "N"},
        {"fatal", 0, 0, G_OPTION_ARG_NONE, &fatal,
         "Also draw faults after which only a hang or crash counts"},
        {"fail-calls", 0, 0, G_OPTION_ARG_NONE, &fail_calls, "Also fail each set-up call in turn"},
        {nullptr},
    };

    bool has_commands = g_strv_contains((const char *const *)argv, "--");
    if (!parse_arguments(&argc, &argv, &(struct syntax){options, plan, .command_follows = has_commands},
                         &error) ||
        !parse_count("seeds", seeds, !fail_calls, UINT32_MAX, &search.seeds, &error) ||
        !parse_count("jobs", jobs, 1, MOST_JOBS, &job_count, &error) || !parse_shard(shard, &search, &error))
        return refuse_error(error);
    search.jobs = (unsigned)job_count;
    search.fatal = fatal;
    search.fail_calls = fail_calls;
    search.out = out ? out : DEFAULT_OUT;
    if (!has_commands && argc != 1)
        return refuse("give one scenario, or commands after --");

    int status =
        has_commands ? explore_commands(argc, argv, plan, &search) : explore_scenario(argv[0], plan, &search);
    if (!out)
        rmdir(DEFAULT_OUT); /* If it is empty. */
    return status;
}
