/* Reading a scenario's run. */
#include "fabric/base/duration.h"
#include "tools/fauxband/scenario/expectation.h"

#include <string.h>

#define FORMAT_VERSION "1"
#define DEFAULT_TIMEOUT_NS (60 * NS_PER_S)

static const char *const own_keys[] = {"version", "name", "commands", "expect"};

/* Lets an error that shows only when the run starts name the line that this text came from. */
static void remember_place(struct scenario *scenario, const yaml_node_t *node, const char *text)
{
    g_hash_table_insert(scenario->plan->places, g_strdup(text),
                        g_strdup_printf("%s:%u", scenario->path, node_line(node)));
}

static bool apply_option(struct scenario *scenario, struct document *document, const yaml_node_t *node,
                         const struct plan_option *option)
{
    const char *text = node_text(document, node);

    if (!text)
        return false;
    /* A file is looked for from the scenario's folder. Other topologies are generators. */
    g_autofree char *path =
        g_path_is_absolute(text) ? g_strdup(text) : g_build_filename(scenario->plan->folder, text, nullptr);
    if (g_strcmp0(option->value_name, "FILE") == 0 ||
        g_str_has_prefix(option->value_name ? option->value_name : "", "FILE.") ||
        (strcmp(option->name, "topology") == 0 && g_file_test(path, G_FILE_TEST_IS_REGULAR)))
        text = path;
    remember_place(scenario, node, text);
    return plan_set(scenario->plan, option->name, text, document->error) || node_blame(document, node);
}

/* An option's key is its name, but a list of faults reads better in the plural. */
static const char *key_of(const struct plan_option *option)
{
    return strcmp(option->name, "fault") == 0 ? "faults" : option->name;
}

static bool read_options(struct scenario *scenario, struct document *document, const yaml_node_t *root)
{
    for (const struct plan_option *option = plan_options; option->name; option++) {
        yaml_node_t *node = node_get(document, root, key_of(option)), *item;

        if (key_of(option) == option->name) {
            if (node && !apply_option(scenario, document, node, option))
                return false;
            continue;
        }
        FOR_EACH_ITEM(item, document, node) {
            if (!apply_option(scenario, document, item, option))
                return false;
        }
    }
    return true;
}

/* One string goes to a shell; a list is the words themselves. */
static bool read_words(struct document *document, yaml_node_t *node, struct plan_command *command)
{
    g_autoptr(GStrvBuilder) words = g_strv_builder_new();
    yaml_node_t *item;

    if (node->type != YAML_SEQUENCE_NODE)
        g_strv_builder_add_many(words, "/bin/sh", "-c", nullptr);
    FOR_EACH_ITEM(item, document, node) {
        const char *word = node_text(document, item);

        if (!word)
            return false;
        g_strv_builder_add(words, word);
    }
    command->argv = g_strv_builder_end(words);
    return command->argv[0] || node_error(document, node, "the command is empty");
}

static bool read_environment(struct document *document, const yaml_node_t *node, struct plan_command *command)
{
    if (!node_check_keys(document, node, nullptr))
        return false;

    char **next = command->environment =
        g_new0(char *, node->data.mapping.pairs.top - node->data.mapping.pairs.start + 1);
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = yaml_document_get_node(&document->yaml, pair->key);
        const char *name = node_text(document, key);
        const char *value = node_text(document, yaml_document_get_node(&document->yaml, pair->value));

        if (!value)
            return false;
        if (!name[0] || strchr(name, '='))
            return node_error(document, key, "'%s' cannot name a variable", name);
        *next++ = g_strconcat(name, "=", value, nullptr);
    }
    return true;
}

static bool read_readiness(struct document *document, const yaml_node_t *node, struct plan_command *command)
{
    static const char *const names[] = {"listening", "subnet-up", "exit", nullptr};
    static const enum readiness conditions[] = {READY_LISTENING, READY_SUBNET_UP, READY_EXIT};

    if (node->type == YAML_MAPPING_NODE) {
        const yaml_node_t *pattern = node_get(document, node, "output");

        command->ready = READY_OUTPUT;
        return node_check_keys(document, node, (const char *[]){"output", nullptr}) &&
               (pattern || node_error(document, node, "'output' is missing")) &&
               (command->ready_output = read_pattern(document, pattern));
    }

    const char *text = node_text(document, node);
    if (text && g_ascii_isdigit(text[0])) {
        command->ready = READY_DELAY;
        return duration_parse(text, &command->ready_delay_ns, document->error) || node_blame(document, node);
    }
    int choice = text ? node_choice(document, node, "condition", names) : -1;
    if (choice >= 0)
        command->ready = conditions[choice];
    return choice >= 0;
}

static bool read_command(struct scenario *scenario, struct document *document, const yaml_node_t *node)
{
    if (!node_check_keys(document, node, (const char *[]){"run", "host", "env", "ready", "expect", nullptr}))
        return false;

    struct plan_command *command = plan_add_command(scenario->plan, nullptr, nullptr);
    yaml_node_t *words = node_get(document, node, "run"), *host = node_get(document, node, "host");
    yaml_node_t *environment = node_get(document, node, "env"), *ready = node_get(document, node, "ready");
    if (!words)
        return node_error(document, node, "the command has no 'run'");
    if (host && !(command->host = g_strdup(node_text(document, host))))
        return false;
    if (host)
        remember_place(scenario, host, command->host);
    return read_words(document, words, command) &&
           (!environment || read_environment(document, environment, command)) &&
           (!ready || read_readiness(document, ready, command)) &&
           read_command_expectations(scenario, document, node_get(document, node, "expect"), node_line(node));
}

static bool check_top_keys(struct document *document, const yaml_node_t *root)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    const yaml_node_t *version = node_get(document, root, "version");
    const char *text = version ? node_text(document, version) : FORMAT_VERSION;

    /* The version is judged first, since a later format would have keys that we do not know. */
    if (!text)
        return false;
    if (strcmp(text, FORMAT_VERSION) != 0)
        return node_error(document, version,
                          "the format's version is '%s', but this fauxband reads " FORMAT_VERSION, text);
    for (size_t i = 0; i < G_N_ELEMENTS(own_keys); i++)
        g_ptr_array_add(keys, (char *)own_keys[i]);
    for (const struct plan_option *option = plan_options; option->name; option++)
        g_ptr_array_add(keys, (char *)key_of(option));
    g_ptr_array_add(keys, nullptr);
    return node_check_keys(document, root, (const char **)keys->pdata) &&
           (version || node_error(document, root, "'version: " FORMAT_VERSION "' is missing"));
}

static bool read_scenario(struct scenario *scenario, struct document *document, const yaml_node_t *root)
{
    if (!check_top_keys(document, root) || !read_options(scenario, document, root))
        return false;

    yaml_node_t *name = node_get(document, root, "name"), *item;
    scenario->name = name ? g_strdup(node_text(document, name)) : g_utf8_make_valid(scenario->path, -1);
    if (!scenario->name)
        return false;
    FOR_EACH_ITEM(item, document, node_get(document, root, "commands")) {
        if (!read_command(scenario, document, item))
            return false;
    }
    if (!scenario->plan->commands->len)
        return node_error(document, root, "the scenario has no 'commands'");
    FOR_EACH_ITEM(item, document, node_get(document, root, "expect")) {
        if (!read_run_expectation(scenario, document, item))
            return false;
    }
    return true;
}

struct scenario *scenario_load(const char *path, GError **error)
{
    struct document document;
    const yaml_node_t *root = document_read(&document, path, error);

    if (!root)
        return nullptr;

    struct scenario *scenario = g_new0(struct scenario, 1);
    scenario->path = g_strdup(path);
    scenario->expectations = g_ptr_array_new_with_free_func(expectation_free);
    scenario->plan = plan_new();
    scenario->plan->capture = true;
    scenario->plan->timeout_ns = DEFAULT_TIMEOUT_NS;
    scenario->plan->folder = g_path_get_dirname(path);
    scenario->plan->seed.scenario = g_strdup(path);
    if (!read_scenario(scenario, &document, root))
        g_clear_pointer(&scenario, scenario_free);
    document_clear(&document);
    return scenario;
}

void scenario_free(struct scenario *scenario)
{
    g_free(scenario->path);
    g_free(scenario->name);
    plan_free(scenario->plan);
    g_ptr_array_unref(scenario->expectations);
    g_free(scenario);
}
