/*
 * Choosing a provider when the user names none. libdat2 lists only names, and opening one whose adapter is
 * absent prints an error, so we read the registry's file and sysfs ourselves.
 */
#include "drivers/multirail/private.h"

#include <stdlib.h>

/* The words of a line of dat.conf. */
enum {
    WORD_NAME,
    WORD_VERSION,
    WORD_LIBRARY = 4,
    WORD_DEVICE = 6,
};

/* Those that connect over TCP need the least of the fabric, then those over UD, then those over rdma_cm. */
static const char *const libraries[] = {"libdaploscm.", "libdaploucm.", "libdaplofa."};

struct candidate {
    char *name, *port; /* Such as "mlx5_0 1", or for rdma_cm an interface. */
    unsigned library;
    double gbits_per_s;
};

const char *registry_path(void)
{
    return g_getenv("DAT_OVERRIDE") ? g_getenv("DAT_OVERRIDE") : "/etc/dat.conf";
}

/* Each entry is a vector of its words. */
static GPtrArray *read_registry(void)
{
    GPtrArray *entries = g_ptr_array_new_with_free_func((GDestroyNotify)g_strfreev);
    g_autofree char *text = nullptr;

    g_file_get_contents(registry_path(), &text, nullptr, nullptr);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char **words;
        int count;

        if (!g_shell_parse_argv(line, &count, &words, nullptr))
            continue;
        if (count > WORD_DEVICE && g_str_has_prefix(words[WORD_VERSION], "u2."))
            g_ptr_array_add(entries, words);
        else
            g_strfreev(words);
    }
    return entries;
}

bool is_registered(const char *name)
{
    g_autoptr(GPtrArray) entries = read_registry();

    for (unsigned i = 0; i < entries->len; i++)
        if (!strcmp(((char **)entries->pdata[i])[WORD_NAME], name))
            return true;
    /* The library may have been built to read another file, and then it is the judge. */
    return !g_file_test(registry_path(), G_FILE_TEST_EXISTS) && !g_getenv("DAT_OVERRIDE");
}

static double read_leading_number(const char *folder, const char *attribute)
{
    g_autofree char *path = g_build_filename(folder, attribute, nullptr), *text = nullptr;

    return g_file_get_contents(path, &text, nullptr, nullptr) ? g_ascii_strtod(text, nullptr) : 0;
}

/* Returns 0 if it cannot be used. An interface's rate is not known, so it counts only if nothing else does.
 */
static double usable_rate(const char *device, bool is_interface)
{
    enum {
        PORT_ACTIVE = 4
    };
    g_auto(GStrv) words = g_strsplit(device, " ", 2);

    if (g_strv_length(words) < 2)
        return 0;
    g_autofree char *folder =
        is_interface ? g_strconcat("/sys/class/net/", words[0], nullptr)
                     : g_strconcat("/sys/class/infiniband/", words[0], "/ports/", words[1], nullptr);
    if (is_interface)
        return read_leading_number(folder, "carrier") ? G_MINDOUBLE : 0;
    return read_leading_number(folder, "state") == PORT_ACTIVE ? read_leading_number(folder, "rate") : 0;
}

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    int order = (a->gbits_per_s < b->gbits_per_s) - (a->gbits_per_s > b->gbits_per_s);

    if (!order)
        order = strverscmp(a->port, b->port);
    return order ? order : (int)a->library - (int)b->library;
}

int choose_provider(unsigned local_rank, char **name)
{
    g_autoptr(GPtrArray) entries = read_registry();
    g_autofree struct candidate *candidates = g_new(struct candidate, entries->len + 1);
    unsigned count = 0, ports = 1;

    for (unsigned i = 0; i < entries->len; i++) {
        char **words = entries->pdata[i];
        struct candidate candidate = {words[WORD_NAME], words[WORD_DEVICE]};

        while (candidate.library < G_N_ELEMENTS(libraries) &&
               !strstr(words[WORD_LIBRARY], libraries[candidate.library]))
            candidate.library++;
        if (candidate.library < G_N_ELEMENTS(libraries))
            candidate.gbits_per_s =
                usable_rate(candidate.port, candidate.library == G_N_ELEMENTS(libraries) - 1);
        if (candidate.gbits_per_s > 0)
            candidates[count++] = candidate;
    }
    if (!count)
        return fail(ENODEV, "%s has no provider for an active port of this host", registry_path());
    qsort(candidates, count, sizeof(*candidates), compare_candidates);
    /* Keep one for each of the fastest ports. Providers of different libraries cannot reach each other. */
    for (unsigned i = 1; i < count && candidates[i].gbits_per_s == candidates->gbits_per_s; i++)
        if (candidates[i].library == candidates->library &&
            strcmp(candidates[i].port, candidates[ports - 1].port) != 0)
            candidates[ports++] = candidates[i];
    *name = g_strdup(candidates[local_rank % ports].name);
    return 0;
}
