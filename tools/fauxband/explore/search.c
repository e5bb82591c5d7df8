#include "tools/fauxband/explore/search.h"

#include "tools/fauxband/command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum {
    EXAMPLES_PER_CAUSE = 4,
    MOST_FAILED_CALLS = 64, /* Of one verb on one host. */
    BAR_WIDTH = 30
};

struct finding {
    uint64_t count;
    GArray *examples; /* Of struct trial: the simplest first. */
};

struct search {
    const struct search_options *options;
    struct pool *pool;
    struct terrain terrain;
    GPtrArray *findings;
    GQueue sweep; /* Of struct trial. */
    uint64_t next_seed, seeds, seeds_done, calls, calls_failed;
    bool is_broken;
    bool given_faults_fired; /* All of them, in some run. */
};

static void finding_free(void *data)
{
    struct finding *finding = data;

    g_array_unref(finding->examples);
    g_free(finding);
}

static struct trial *best_example(const struct finding *finding)
{
    return &g_array_index(finding->examples, struct trial, 0);
}

/* A total order, so that what is reported does not depend on which trial ended first. */
static int compare_trials(const void *left, const void *right)
{
    const struct trial *a = left, *b = right;

    if (a->fault_count != b->fault_count)
        return a->fault_count < b->fault_count ? -1 : 1;
    return a->seed != b->seed ? (a->seed < b->seed ? -1 : 1)
                              : memcmp(a->faults, b->faults, sizeof(a->faults));
}

static int compare_findings(const void *left, const void *right)
{
    const struct finding *a = *(struct finding *const *)left, *b = *(struct finding *const *)right;

    return a->count != b->count ? (a->count > b->count ? -1 : 1)
                                : compare_trials(best_example(a), best_example(b));
}

static void add_example(struct finding *finding, const struct trial *trial)
{
    g_array_append_vals(finding->examples, trial, 1);
    g_array_sort(finding->examples, compare_trials);
    g_array_set_size(finding->examples, MIN(finding->examples->len, EXAMPLES_PER_CAUSE));
}

static void add_failure(struct search *search, const struct trial *trial)
{
    struct finding *finding = nullptr;

    for (unsigned i = 0; i < search->findings->len && !finding; i++)
        if (strcmp(best_example(search->findings->pdata[i])->cause, trial->cause) == 0)
            finding = search->findings->pdata[i];
    if (!finding) {
        finding = g_new0(struct finding, 1);
        finding->examples = g_array_new(false, false, sizeof(struct trial));
        g_ptr_array_add(search->findings, finding);
    }
    finding->count++;
    add_example(finding, trial);
}

static void clear_progress(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\r\033[K", stderr);
}

static void show_progress(const struct search *search)
{
    uint64_t done = search->seeds_done + search->calls_failed, all = search->seeds + search->calls;
    int filled = (int)(BAR_WIDTH * done / all);
    g_autofree char *bar = g_strnfill((gsize)filled, '#');

    if (isatty(STDERR_FILENO))
        fprintf(stderr, "\r[%-*s] %" PRIu64 "/%" PRIu64 " runs, causes of failure: %u", BAR_WIDTH, bar, done,
                all, search->findings->len);
}

static bool goes_on(const struct search *search)
{
    return !search->is_broken && !pool_interruption(search->pool);
}

/* Returns false if no trial is running. */
static bool await_trial(struct search *search, struct trial *trial)
{
    if (!pool_finish(search->pool, trial))
        return false;
    if (trial->end == TRIAL_BROKEN && !search->is_broken) {
        clear_progress();
        if (*trial->account)
            say("seed %" PRIu64 ": %s", trial->seed, trial->account);
        search->is_broken = true;
    }
    return true;
}

static void run_alone(struct search *search, struct trial *trial)
{
    pool_start(search->pool, trial);
    await_trial(search, trial);
}

/* Releasing an object takes no memory, so programs are right not to expect ENOMEM from it. */
static bool releases(const char *verb)
{
    return g_regex_match_simple("^(de(stroy|alloc|reg|tach)_|rdma_(destroy|leave|disconnect|reject))", verb,
                                0, 0);
}

static void plan_sweep(struct search *search)
{
    const struct survey *survey = &search->terrain.survey;
    uint64_t number = 0;

    for (const struct surveyed_call *call = survey->calls; call < survey->calls + survey->call_count;
         call++) {
        if (releases(call->verb))
            continue;
        for (uint64_t nth = 1; nth <= MIN(call->count, MOST_FAILED_CALLS); nth++) {
            if (number++ % search->options->shards != search->options->shard)
                continue;
            /* With the scout's seed, so that the call is sure to come. */
            struct trial *trial = g_new0(struct trial, 1);
            trial_add_fault(trial, true, "fail %s call %" PRIu64 " with ENOMEM on %s", call->verb, nth,
                            search->terrain.topology->hosts[call->host].name);
            trial->is_of_sweep = true;
            search->calls++;
            g_queue_push_tail(&search->sweep, trial);
        }
    }
}

static bool start_next(struct search *search)
{
    const struct search_options *options = search->options;
    g_autofree struct trial *failed_call = g_queue_pop_head(&search->sweep);

    if (failed_call) {
        pool_start(search->pool, failed_call);
        return true;
    }
    if (search->next_seed == search->seeds)
        return false;
    struct trial trial = {options->first_seed + options->shard + search->next_seed++ * options->shards};
    draw_faults(&trial, &search->terrain);
    pool_start(search->pool, &trial);
    return true;
}

static void run_trials(struct search *search)
{
    struct trial trial;

    for (;;) {
        while (goes_on(search) && pool_has_room(search->pool) && start_next(search))
            ;
        if (!await_trial(search, &trial))
            break;
        if (trial.end != TRIAL_PASSED && trial.end != TRIAL_FAILED)
            continue;
        if (trial.end == TRIAL_FAILED)
            add_failure(search, &trial);
        search->given_faults_fired |= !*trial.unfired;
        ++*(trial.is_of_sweep ? &search->calls_failed : &search->seeds_done);
        show_progress(search);
    }
    clear_progress();
}

static struct trial with_subset(const struct trial *whole, unsigned subset)
{
    struct trial trial = {whole->seed};

    for (unsigned i = 0; i < whole->fault_count; i++)
        if (subset >> i & 1)
            trial.faults[trial.fault_count++] = whole->faults[i];
    return trial;
}

static bool take_shrunk(struct search *search, struct finding *finding)
{
    struct trial trial;

    if (!await_trial(search, &trial))
        return false;
    if (trial.end == TRIAL_FAILED && strcmp(trial.cause, best_example(finding)->cause) == 0)
        add_example(finding, &trial);
    return true;
}

/* There are few faults, so every subset can be tried, the smallest first. */
static void shrink(struct search *search, struct finding *finding)
{
    g_autoptr(GArray) examples = g_array_copy(finding->examples);

    for (unsigned size = 0; size < best_example(finding)->fault_count; size++) {
        for (unsigned i = 0; i < examples->len; i++) {
            const struct trial *whole = &g_array_index(examples, struct trial, i);
            for (unsigned subset = 0; subset < 1U << whole->fault_count; subset++) {
                if ((unsigned)__builtin_popcount(subset) != size)
                    continue;
                if (!pool_has_room(search->pool))
                    take_shrunk(search, finding);
                struct trial smaller = with_subset(whole, subset);
                if (goes_on(search))
                    pool_start(search->pool, &smaller);
            }
        }
        while (take_shrunk(search, finding))
            ;
    }
}

static void show_word(const char *before, const char *word)
{
    g_autofree char *quoted = shell_word(word);

    printf("%s %s\n", before, quoted);
}

static void report(struct search *search, const struct finding *finding)
{
    const struct trial *best = best_example(finding);
    /* Named by cause and seed, so that shards can share a folder. */
    g_autofree char *name =
        g_strdup_printf("%08" PRIx32 "-seed-%" PRIu64 ".replay",
                        (uint32_t)digest_bytes(0, best->cause, strlen(best->cause)), best->seed);
    g_autofree char *path = g_build_filename(search->options->out, name, nullptr);
    struct trial again = *best;

    show_lines("", best->account);
    printf("  in %" PRIu64 " run%s; with seed %" PRIu64 " it takes %s\n", finding->count,
           finding->count == 1 ? "" : "s", best->seed, best->fault_count ? "only:" : "no fault");
    for (unsigned i = 0; i < best->fault_count; i++)
        show_word("    --fault", best->faults[i].text);
    if (!goes_on(search))
        return;
    again.replay_file = path;
    run_alone(search, &again);
    if (again.end == TRIAL_FAILED)
        show_word("  fauxband replay", path);
    if (goes_on(search) && (again.end != TRIAL_FAILED || again.digest != best->digest))
        puts("  but a second run of that seed went differently: it depends on something outside the run");
}

static int conclude(const struct search *search, const struct trial *scout)
{
    unsigned causes = search->findings->len;
    g_autofree char *calls = g_strdup_printf(" and %" PRIu64 " failed calls", search->calls_failed);

    if (search->is_broken)
        return STATUS_BAD_INPUT;
    printf("%u cause%s of failure in %" PRIu64 " seed%s%s\n", causes, causes == 1 ? "" : "s",
           search->seeds_done, search->seeds_done == 1 ? "" : "s", search->options->fail_calls ? calls : "");
    if (pool_interruption(search->pool))
        return STATUS_SIGNALLED + pool_interruption(search->pool);
    if (causes || search->given_faults_fired || !*scout->unfired)
        return causes > 0;
    return refuse("no run had all the given faults; in the first, %s", scout->unfired);
}

int search_run(struct run_plan *plan, const struct search_options *options)
{
    GError *error = nullptr;
    struct topology *topology = plan_load_topology(plan, &error);

    if (topology && options->scenario && !scenario_check(options->scenario, topology, &error))
        g_clear_pointer(&topology, topology_free);
    if (!topology)
        return refuse_error(error);
    struct search search = {
        .options = options,
        .pool = pool_new(plan, options->scenario, options->jobs),
        .terrain = {topology, .has_builtin_sm = plan->emu.builtin_sm, .allows_fatal = options->fatal},
        .findings = g_ptr_array_new_with_free_func(finding_free),
        .seeds = options->seeds / options->shards + (options->shard < options->seeds % options->shards),
    };
    /* The same for every shard and range of seeds, so that a seed always brings the same faults. */
    struct trial scout = {.seed = 0};

    run_alone(&search, &scout);
    search.terrain.survey = scout.survey;
    if (options->fail_calls)
        plan_sweep(&search);
    run_trials(&search);
    for (unsigned i = 0; i < search.findings->len; i++)
        shrink(&search, search.findings->pdata[i]);
    g_ptr_array_sort(search.findings, compare_findings);
    for (unsigned i = 0; i < search.findings->len; i++)
        report(&search, search.findings->pdata[i]);

    int status = conclude(&search, &scout);
    g_queue_clear_full(&search.sweep, g_free);
    g_ptr_array_unref(search.findings);
    fflush(stdout);
    pool_free(search.pool);
    topology_free(topology);
    return status;
}
