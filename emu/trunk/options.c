/* The value of --trunk. */
#include "emu/trunk/trunk.h"
#include "fabric/base/input_error.h"
#include "fabric/trunk/parts.h"

#include <string.h>

enum {
    NAME_MAX_BYTES = 48
};

static bool set_place(struct trunk_options *options, const char *part, const char *count, GError **error)
{
    guint64 parts, own;

    if (!g_ascii_string_to_unsigned(count, 10, 2, MAX_PARTS, &parts, nullptr))
        return input_error(error, "a trunk joins 2 to %d parts, not '%s'", MAX_PARTS, count);
    if (!g_ascii_string_to_unsigned(part, 10, 0, parts - 1, &own, nullptr))
        return input_error(error, "there is no part '%s': they count from 0 to %u", part,
                           (unsigned)parts - 1);
    options->part = (unsigned)own;
    options->part_count = (unsigned)parts;
    return true;
}

static bool take_place_from_launcher(struct trunk_options *options, GError **error)
{
    /* mpirun inside an allocation inherits Slurm's variables, so those come last. */
    static const char *const names[][2] = {
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"SLURM_PROCID", "SLURM_NTASKS"},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_getenv(names[i][0]) && g_getenv(names[i][1]))
            return set_place(options, g_getenv(names[i][0]), g_getenv(names[i][1]), error);
    return input_error(error, "'auto' needs mpirun or srun to start the instances; else give PART/PARTS");
}

void trunk_forget_launcher(void)
{
    /* Open MPI's other parameters, and its leave to run as root, are the user's. */
    static const char pattern[] =
        "^(OMPI_(?!MCA_|ALLOW_)|OMPI_MCA_(orte_|ess|pmix|initial_wdir|shmem_RUNTIME)|"
        "PMIX?_|HYDI_|SLURM_)";
    g_auto(GStrv) names = g_listenv();

    for (char **name = names; *name; name++)
        if (g_regex_match_simple(pattern, *name, G_REGEX_RAW, 0))
            g_unsetenv(*name);
}

bool trunk_parse(const char *text, struct trunk_options *options, GError **error)
{
    g_auto(GStrv) fields = g_strsplit(text, ":", 3);
    char *slash = g_strv_length(fields) == 3 ? strchr(fields[0], '/') : nullptr;

    if (g_strv_length(fields) != 3 || !fields[2][0] || (!slash && strcmp(fields[0], "auto") != 0) ||
        (strcmp(fields[1], "shm") != 0 && strcmp(fields[1], "dpdk") != 0))
        return input_error(error, "'%s' is neither PART/PARTS:shm:NAME nor PART/PARTS:dpdk:DEVICE", text);
    options->dpdk = strcmp(fields[1], "dpdk") == 0;
    if (!options->dpdk && strlen(fields[2]) > NAME_MAX_BYTES)
        return input_error(error, "a trunk's name has at most %d bytes", NAME_MAX_BYTES);
    g_free(options->address);
    options->address = g_strdup(fields[2]);
    options->from_launcher = !slash;
    if (!slash)
        return take_place_from_launcher(options, error);
    *slash = '\0';
    return set_place(options, fields[0], slash + 1, error);
}
