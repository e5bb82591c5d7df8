/* A job's beginning and end. */
#include "drivers/multirail/private.h"

#include <limits.h>
#include <unistd.h>

struct rank_record {
    char host[HOST_NAME_MAX + 1];
    uint8_t rail_count;
};

/* Ours, then those of Open MPI's, MPICH's and Slurm's launchers. */
static const char *const rank_variables[] = {"MULTIRAIL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK",
                                             "SLURM_PROCID", nullptr};
static const char *const size_variables[] = {"MULTIRAIL_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                             "SLURM_NTASKS", nullptr};

static int complete_number(int *number, const char *const *variables, const char *what, int min, int max)
{
    const char *name, *text = first_set(variables, &name);
    guint64 value;

    if (*number != MULTIRAIL_ANY)
        return *number >= min && *number <= max
                   ? 0
                   : fail(EINVAL, "the %s is %d, not from %d to %d", what, *number, min, max);
    if (!text)
        return fail(EINVAL, "the %s is not given, and %s is not set", what, *variables);
    if (!g_ascii_string_to_unsigned(text, 10, (guint64)min, (guint64)max, &value, nullptr))
        return fail(EINVAL, "%s: '%.64s' is no number from %d to %d", name, text, min, max);
    *number = (int)value;
    return 0;
}

/* Yields how many ranks of this host come before ours. */
static int meet_ranks(struct multirail *job, unsigned *local_rank)
{
    g_autofree struct rank_record *records = g_new(struct rank_record, job->size);
    struct rank_record mine = {.rail_count = (uint8_t)job->rail_count};

    gethostname(mine.host, sizeof(mine.host) - 1);
    int error = bootstrap_exchange(job, &mine, records, sizeof(mine), nullptr);
    job->peers = g_new0(struct peer, job->size);
    for (int rank = 0; rank < job->size && !error; rank++) {
        bool is_local = !memcmp(records[rank].host, mine.host, sizeof(mine.host));

        *local_rank += is_local && rank < job->rank;
        job->peers[rank] = (struct peer){rank, MIN(is_local ? 1U : 2U, job->rail_count - 1)};
        if (records[rank].rail_count != job->rail_count)
            error = fail(EINVAL, "I_MPI_DAPL_PROVIDER_LIST: rank %d has %u providers, and rank %d has %u",
                         job->rank, job->rail_count, rank, records[rank].rail_count);
    }
    return error;
}

static int start(struct multirail *job, const char *root)
{
    g_auto(GStrv) names = nullptr;
    unsigned local_rank = 0;
    int error;

    if ((error = complete_number(&job->size, size_variables, "size", 1, MAX_RANKS)) ||
        (error = complete_number(&job->rank, rank_variables, "rank", 0, job->size - 1)) ||
        (error = read_provider_list(&names)))
        return error;
    if (!root && job->size > 1)
        return fail(EINVAL, "the root is not given, and MULTIRAIL_ROOT is not set");
    read_settings(job);
    job->rail_count = names ? g_strv_length(names) : 1;
    if ((error = bootstrap_open(job->rank, job->size, root, &job->bootstrap)) ||
        (error = meet_ranks(job, &local_rank)))
        return error;
    for (unsigned i = 0; i < job->rail_count && !error; i++) {
        char *name = names ? g_strdup(names[i]) : nullptr;

        error = name ? 0 : choose_provider(local_rank, &name);
        job->rails[i].provider.name = name;
        if (!error)
            error = rail_open(job, &job->rails[i]);
    }
    return error ? error : connect_rails(job);
}

static void destroy(struct multirail *job)
{
    for (unsigned i = 0; i < job->rail_count; i++)
        rail_close(&job->rails[i]);
    free_requests(job);
    for (unsigned i = 0; i < job->rail_count; i++)
        rail_free(job, &job->rails[i]);
    g_clear_pointer(&job->bootstrap, bootstrap_close);
    g_free(job->peers);
    g_free(job->failure);
    g_free(job);
}

int multirail_init(int rank, int size, const char *root, struct multirail **started)
{
    struct multirail *job = g_new(struct multirail, 1);

    *job = (struct multirail){rank, size, .requests = g_ptr_array_new()};
    int error = start(job, root ? root : g_getenv("MULTIRAIL_ROOT"));
    if (error)
        destroy(job);
    else
        *started = job;
    return error;
}

static void keep_going(struct multirail *job)
{
    while (progress(job))
        ;
}

/* A finished send may still be on its way. Once all ranks are here, all that was wanted has arrived. */
int multirail_finalize(struct multirail *job)
{
    job->is_ending = true;
    int error = job->failure ? fail(EPIPE, "%s", job->failure) : bootstrap_barrier(job, keep_going);

    destroy(job);
    return error;
}

int multirail_rank(const struct multirail *job)
{
    return job->rank;
}

int multirail_size(const struct multirail *job)
{
    return job->size;
}

const struct multirail_provider *multirail_provider(const struct multirail *job, int index)
{
    return (unsigned)index < job->rail_count ? &job->rails[index].provider : nullptr;
}

void multirail_forget(struct multirail *job, const void *start, size_t bytes)
{
    for (unsigned i = 0; i < job->rail_count; i++)
        cache_forget(&job->rails[i], (uintptr_t)start, (uintptr_t)start + bytes);
}
