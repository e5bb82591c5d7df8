/* Intel MPI's variables: the list of providers, and the five that have a value for each. */
#include "drivers/multirail/private.h"

#include <stdio.h>

enum {
    DEFAULT_THRESHOLD = 16456,
    MAX_EVD_SIZE = 65536,
};

struct variable {
    const char *names[4]; /* The first that is set counts. */
    uint64_t min, max;    /* A maximum of 1 makes it a switch. */
};

const char *first_set(const char *const *names, const char **name)
{
    for (; (*name = *names); names++) {
        const char *value = g_getenv(*names);

        if (value && *value)
            return value;
    }
    return nullptr;
}

int read_provider_list(char ***names)
{
    const char *variable;
    const char *list =
        first_set((const char *[]){"I_MPI_DAPL_PROVIDER_LIST", "I_MPI_DAPL_PROVIDER", nullptr}, &variable);
    g_auto(GStrv) words = list ? g_strsplit(list, ",", -1) : nullptr;

    if (words && g_strv_length(words) > MULTIRAIL_MAX_PROVIDERS)
        return fail(EINVAL, "%s: has %u providers, and the limit is %d", variable, g_strv_length(words),
                    MULTIRAIL_MAX_PROVIDERS);
    for (char **word = words; word && *word; word++) {
        if (!*g_strstrip(*word))
            return fail(EINVAL, "%s: provider %d has no name", variable, (int)(word - words) + 1);
        if (!is_registered(*word))
            return fail(ENOENT, "%s: %s has no provider '%.128s'", variable, registry_path(), *word);
    }
    *names = g_steal_pointer(&words);
    return 0;
}

static bool parse_value(const struct variable *variable, const char *text, uint64_t *value)
{
    static const char *const switches[] = {"0", "1", "off", "on", "no", "yes", "disable", "enable"};

    if (variable->max > 1)
        return g_ascii_string_to_unsigned(text, 10, variable->min, variable->max, value, nullptr);
    for (unsigned i = 0; i < G_N_ELEMENTS(switches); i++) {
        *value = i % 2;
        if (!g_ascii_strcasecmp(text, switches[i]))
            return true;
    }
    return false;
}

/* Returns why the list is invalid, which the caller frees, or nullptr. */
static char *parse_list(const struct variable *variable, const char *text, uint64_t *values)
{
    g_auto(GStrv) words = g_strsplit(text, ",", -1);
    unsigned count = g_strv_length(words);

    if (count > MULTIRAIL_MAX_PROVIDERS)
        return g_strdup_printf("has %u values, and the limit is %d", count, MULTIRAIL_MAX_PROVIDERS);
    for (unsigned i = 0; i < (count == 1 ? MULTIRAIL_MAX_PROVIDERS : count); i++) {
        char *word = g_strstrip(words[i % count]);

        if (parse_value(variable, word, &values[i]))
            continue;
        g_autofree char *shown = g_strescape(word, nullptr);
        return variable->max == 1
                   ? g_strdup_printf("'%s' is none of enable, yes, on, 1, disable, no, off and 0", shown)
                   : g_strdup_printf("'%s' is no number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT,
                                     shown, variable->min, variable->max);
    }
    return nullptr;
}

static void read_variable(const struct multirail *job, struct variable variable, uint64_t fallback,
                          uint64_t values[MULTIRAIL_MAX_PROVIDERS])
{
    uint64_t given[MULTIRAIL_MAX_PROVIDERS] = {fallback, fallback, fallback};
    const char *name, *text = first_set(variable.names, &name);
    g_autofree char *problem = text ? parse_list(&variable, text, given) : nullptr;

    for (unsigned i = 0; i < MULTIRAIL_MAX_PROVIDERS; i++)
        values[i] = problem ? fallback : given[i];
    if (problem)
        fprintf(stderr,
                "multirail: rank %d: %s: %s; every provider gets the default, %" G_GUINT64_FORMAT "\n",
                job->rank, name, problem, fallback);
}

void read_settings(struct multirail *job)
{
    uint64_t thresholds[MULTIRAIL_MAX_PROVIDERS], caches[MULTIRAIL_MAX_PROVIDERS],
        trees[MULTIRAIL_MAX_PROVIDERS], sizes[MULTIRAIL_MAX_PROVIDERS], writes[MULTIRAIL_MAX_PROVIDERS];

    read_variable(job,
                  (struct variable){{"I_MPI_DAPL_DIRECT_COPY_THRESHOLD", "I_MPI_RDMA_EAGER_THRESHOLD",
                                     "RDMA_IBA_EAGER_THRESHOLD"},
                                    0,
                                    INT32_MAX},
                  DEFAULT_THRESHOLD, thresholds);
    read_variable(job,
                  (struct variable){{"I_MPI_DAPL_TRANSLATION_CACHE", "I_MPI_RDMA_TRANSLATION_CACHE"}, 0, 1},
                  true, caches);
    read_variable(job, (struct variable){{"I_MPI_DAPL_TRANSLATION_CACHE_AVL_TREE"}, 0, 1}, false, trees);
    read_variable(
        job,
        (struct variable){
            {"I_MPI_DAPL_CONN_EVD_SIZE", "I_MPI_RDMA_CONN_EVD_SIZE", "I_MPI_CONN_EVD_QLEN"}, 1, MAX_EVD_SIZE},
        2 * (uint64_t)job->size + 32, sizes);
    read_variable(
        job,
        (struct variable){
            {"I_MPI_DAPL_RDMA_RNDV_WRITE", "I_MPI_RDMA_RNDV_WRITE", "I_MPI_USE_RENDEZVOUS_RDMA_WRITE"}, 0, 1},
        false, writes);
    for (unsigned i = 0; i < MULTIRAIL_MAX_PROVIDERS; i++)
        job->rails[i].provider = (struct multirail_provider){nullptr,  thresholds[i], caches[i],
                                                             trees[i], writes[i],     (int)sizes[i]};
}
