/* What lies outside a run's plan and may still sway it. */
#include "tools/fauxband/replay/record.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

/* Stands for the folder above our own program, which differs from machine to machine. */
#define OWN_FOLDER "$FAUXBAND/"

enum {
    LARGEST_INPUT_BYTES = 256 << 20,
    MOST_FILES_NAMED = 10
};

/* Only these are recorded, since others may hold secrets. */
static const char *const variable_prefixes[] = {
    "LD_",       "GLIBC_",    "MALLOC_",   "LANG",       "LC_", "TZ",     "RDMAV_", "IBV_", "UCX_",
    "OMPI_MCA_", "PMIX_MCA_", "PRTE_MCA_", "MPIR_CVAR_", "FI_", "HWLOC_", "OMP_",   "GM_",  "MX_"};

static void add_fact(json_t *object, const char *name, const char *value)
{
    g_autofree char *valid_name = g_utf8_make_valid(name, -1), *valid_value = g_utf8_make_valid(value, -1);

    json_object_set_new(object, valid_name, json_string(valid_value));
}

static char *hash_text(const char *text, size_t bytes)
{
    return g_strdup_printf("%016" PRIx64, digest_bytes(0, text, bytes));
}

static char *processor_fact(const char *name)
{
    g_autofree char *text = nullptr, *pattern = g_strdup_printf("^%s\\s*: (.*)$", name);
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_MULTILINE, 0, nullptr);
    g_autoptr(GMatchInfo) match = nullptr;

    if (!g_file_get_contents("/proc/cpuinfo", &text, nullptr, nullptr) ||
        !g_regex_match(regex, text, 0, &match))
        return g_strdup("");
    return g_match_info_fetch(match, 1);
}

static json_t *describe_machine(void)
{
    g_autofree char *model = processor_fact("model name"), *flags = processor_fact("flags");
    g_autofree char *features = hash_text(flags, strlen(flags));
    g_auto(GStrv) names = g_listenv();
    json_t *facts = json_object();
    struct utsname system;

    uname(&system);
    add_fact(facts, "the version of Fauxband", VERSION);
    add_fact(facts, "the kernel", system.release);
    add_fact(facts, "the processor", model);
    add_fact(facts, "the hash of the processor's features", features);
    add_fact(facts, "the user", geteuid() ? "not root" : "root");
    for (char **name = names; *name; name++)
        for (size_t i = 0; i < G_N_ELEMENTS(variable_prefixes); i++)
            if (g_str_has_prefix(*name, variable_prefixes[i]))
                add_fact(facts, *name, g_getenv(*name));
    return facts;
}

static char *own_folder(void)
{
    g_autofree char *program = g_file_read_link("/proc/self/exe", nullptr);

    return g_canonicalize_filename("../..", program);
}

/* nullptr if there is no such file. */
static char *hash_file(const char *path)
{
    g_autoptr(GMappedFile) file =
        g_file_test(path, G_FILE_TEST_IS_REGULAR) ? g_mapped_file_new(path, false, nullptr) : nullptr;

    return file ? hash_text(g_mapped_file_get_contents(file), g_mapped_file_get_length(file)) : nullptr;
}

static const char *below(const char *path, const char *folder)
{
    return g_str_has_prefix(path, folder) && path[strlen(folder)] == '/' ? path + strlen(folder) + 1
                                                                         : nullptr;
}

static void add_file(json_t *files, const char *path)
{
    g_autofree char *hash = hash_file(path), *own = own_folder(), *current = g_get_current_dir();
    bool is_systems = strcmp(own, "/usr") == 0;
    g_autofree char *name = below(path, own) && !is_systems
                                ? g_strconcat(OWN_FOLDER, below(path, own), nullptr)
                                : g_strdup(below(path, current) ? below(path, current) : path);

    if (hash && g_utf8_validate(name, -1, nullptr))
        add_fact(files, name, hash);
}

/* A word that names a file is taken for an input, unless the run may have written that file. */
static void add_if_input(json_t *files, const char *word, const struct run_result *result)
{
    struct stat status;

    if (stat(word, &status) == 0 && status.st_size <= LARGEST_INPUT_BYTES &&
        (int64_t)status.st_mtim.tv_sec * G_USEC_PER_SEC + status.st_mtim.tv_nsec / 1000 <
            result->wall_start_us)
        add_file(files, word);
}

json_t *surroundings_describe(const struct run_result *result)
{
    const struct run_plan *plan = result->plan;
    g_autofree char *input = seed_find_input(plan), *program = g_file_read_link("/proc/self/exe", nullptr);
    json_t *files = json_object();

    add_file(files, program);
    for (const char *path = seeded_code_files(result->emu->seeded); *path; path += strlen(path) + 1)
        add_file(files, path);
    add_if_input(files, input, result);
    if (plan->seed.scenario)
        add_if_input(files, plan->seed.scenario, result);
    for (unsigned i = 0; i < plan->settings->len; i++) {
        char **setting = plan->settings->pdata[i];
        if (option_shapes_run(setting[0]))
            add_if_input(files, setting[1], result);
    }
    for (unsigned i = 0; i < plan->commands->len; i++)
        for (char **word = ((struct plan_command *)plan->commands->pdata[i])->argv + 1; *word; word++)
            add_if_input(files, *word, result);
    return json_pack("{so so}", "machine", describe_machine(), "files", files);
}

static void compare_machine(json_t *then, GString *text)
{
    json_t *now = describe_machine(), *value;
    const char *name;

    json_object_foreach(then, name, value)
    {
        const char *was = json_string_value(value), *is = json_string_value(json_object_get(now, name));
        if (was && !is)
            g_string_append_printf(text, "  %s was '%s', and is not set\n", name, was);
        else if (was && strcmp(was, is) != 0)
            g_string_append_printf(text, "  %s was '%s', and is '%s'\n", name, was, is);
    }
    json_object_foreach(now, name, value)
    {
        if (!json_object_get(then, name))
            g_string_append_printf(text, "  %s was not set, and is '%s'\n", name, json_string_value(value));
    }
    json_decref(now);
}

void surroundings_compare(json_t *recorded, GString *text)
{
    g_autofree char *own = own_folder();
    unsigned differing = 0;
    const char *name;
    json_t *value;

    compare_machine(json_object_get(recorded, "machine"), text);
    json_object_foreach(json_object_get(recorded, "files"), name, value)
    {
        g_autofree char *path = g_str_has_prefix(name, OWN_FOLDER)
                                    ? g_build_filename(own, name + strlen(OWN_FOLDER), nullptr)
                                    : g_strdup(name);
        g_autofree char *hash = hash_file(path);
        if (g_strcmp0(hash, json_string_value(value)) != 0 && ++differing <= MOST_FILES_NAMED)
            g_string_append_printf(text, "  %s %s\n", path, hash ? "has changed" : "is missing");
    }
    if (differing > MOST_FILES_NAMED)
        g_string_append_printf(text, "  and %u more files\n", differing - MOST_FILES_NAMED);
}
