#include "tools/fauxband/replay/record.h"

#include "fabric/base/input_error.h"

#include <inttypes.h>
#include <string.h>

#define FORMAT_KEY "fauxband_replay"

enum {
    FORMAT_VERSION = 1,
    LARGEST_FILE_BYTES = 8 << 20
};

static const char *const readiness_names[] = {
    [READY_AUTO] = "auto",     [READY_LISTENING] = "listening", [READY_SUBNET_UP] = "subnet-up",
    [READY_OUTPUT] = "output", [READY_DELAY] = "delay",         [READY_EXIT] = "exit",
};

bool option_shapes_run(const char *name)
{
    return !g_strv_contains((const char *[]){"pcap", "report", "quiet", "replay-file", "timeout", nullptr},
                            name);
}

json_t *json_from_bytes(const char *text)
{
    if (g_utf8_validate(text, -1, nullptr))
        return json_string(text);
    g_autofree char *encoded = g_base64_encode((const guchar *)text, strlen(text));
    return json_pack("{ss}", "base64", encoded);
}

char *json_to_bytes(const json_t *value)
{
    const char *encoded = json_string_value(json_object_get(value, "base64"));
    gsize bytes;

    if (!encoded)
        return g_strdup(json_string_value(value));
    g_autofree char *decoded = (char *)g_base64_decode(encoded, &bytes);
    return g_strndup(decoded, bytes);
}

static json_t *pack_strings(char *const *strings, size_t count)
{
    json_t *array = json_array();

    for (size_t i = 0; strings && i < count && strings[i]; i++)
        json_array_append_new(array, json_from_bytes(strings[i]));
    return array;
}

static json_t *pack_commands(const struct run_plan *plan)
{
    json_t *array = json_array();

    for (unsigned i = 0; i < plan->commands->len; i++) {
        const struct plan_command *command = plan->commands->pdata[i];
        json_array_append_new(
            array, json_pack("{ss* so so sb ss sI ss*}", "host", command->host, "argv",
                             pack_strings(command->argv, SIZE_MAX), "environment",
                             pack_strings(command->environment, SIZE_MAX), "may_fail", command->may_fail,
                             "ready", readiness_names[command->ready], "ready_delay_ns",
                             (json_int_t)command->ready_delay_ns, "ready_output",
                             command->ready_output ? g_regex_get_pattern(command->ready_output) : nullptr));
    }
    return array;
}

static json_t *pack_options(const struct run_result *result)
{
    const struct run_plan *plan = result->plan;
    json_t *array = json_array();

    for (unsigned i = 0; i < plan->settings->len; i++) {
        char **setting = plan->settings->pdata[i];
        bool is_listed_apart = strcmp(setting[0], "seed") == 0 || strcmp(setting[0], "fault") == 0;
        if (option_shapes_run(setting[0]) ? !is_listed_apart
                                          : result->timed_out && strcmp(setting[0], "timeout") == 0)
            json_array_append_new(array, pack_strings(setting, 2));
    }
    return array;
}

static json_t *pack_trail(const struct trail *trail)
{
    g_autofree char *digest = g_strdup_printf("%016" PRIx64, trail->digest);
    g_autofree char *marks =
        g_base64_encode((const guchar *)trail->marks, trail_mark_count(trail) * sizeof(*trail->marks));

    return json_pack("{sI ss sI ss}", "events", (json_int_t)trail->events, "digest", digest, "stride",
                     (json_int_t)trail->stride, "marks", marks);
}

bool record_write(const char *path, const struct run_result *result, GError **error)
{
    const struct run_plan *plan = result->plan;
    g_autofree char *seed = g_strdup_printf("%" PRIu64, plan->emu.fabric.seed),
                    *input = seed_find_input(plan);
    json_t *root = json_pack(
        "{si ss so so so so si sb so so}", FORMAT_KEY, FORMAT_VERSION, "seed", seed, "options",
        pack_options(result), "faults", pack_strings((char **)plan->faults->pdata, plan->faults->len),
        "commands", pack_commands(plan), "input", json_from_bytes(input), "status", result->status,
        "timed_out", result->timed_out, "trail", pack_trail(&seeded_trace(result->emu->seeded)->trail),
        "surroundings", surroundings_describe(result));
    if (plan->folder)
        json_object_set_new(root, "folder", json_from_bytes(plan->folder));
    if (plan->seed.scenario)
        json_object_set_new(root, "scenario", json_from_bytes(plan->seed.scenario));
    g_autofree char *json = json_dumps(root, JSON_INDENT(1));
    g_autofree char *text = g_strconcat(json, "\n", nullptr);

    json_decref(root);
    if (!json)
        return input_error(error, "cannot write %s: a host or a pattern is not UTF-8", path);
    /* In place, so that /dev/null and /dev/stdout stay what they are. */
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0666, error);
}

static char **unpack_strings(const json_t *array)
{
    char **strings = g_new0(char *, json_array_size(array) + 1);
    bool valid = json_is_array(array);

    for (size_t i = 0; valid && i < json_array_size(array); i++)
        valid = (strings[i] = json_to_bytes(json_array_get(array, i))) != nullptr;
    if (!valid)
        g_clear_pointer(&strings, g_strfreev);
    return strings;
}

static bool are_settings(char **environment)
{
    while (*environment && **environment != '=' && strchr(*environment, '='))
        environment++;
    return !*environment;
}

static bool unpack_command(struct run_plan *plan, json_t *object, GError **error)
{
    const char *host = nullptr, *ready, *pattern = nullptr;
    json_t *argv, *environment;
    json_int_t delay_ns;
    json_error_t problem;
    int may_fail;

    if (json_unpack_ex(object, &problem, 0, "{s?s so so sb ss sI s?s}", "host", &host, "argv", &argv,
                       "environment", &environment, "may_fail", &may_fail, "ready", &ready, "ready_delay_ns",
                       &delay_ns, "ready_output", &pattern))
        return input_error(error, "command %u: %s", plan->commands->len + 1, problem.text);

    struct plan_command *command = plan_add_command(plan, g_strdup(host), unpack_strings(argv));
    command->environment = unpack_strings(environment);
    command->may_fail = may_fail;
    command->ready_delay_ns = (uint64_t)delay_ns;
    while (command->ready < G_N_ELEMENTS(readiness_names) &&
           strcmp(readiness_names[command->ready], ready) != 0)
        command->ready++;
    if (!command->argv || !command->argv[0] || !command->environment || !are_settings(command->environment) ||
        delay_ns < 0 || command->ready == G_N_ELEMENTS(readiness_names) ||
        (command->ready == READY_OUTPUT && !pattern))
        return input_error(error, "command %u is malformed", plan->commands->len);
    return !pattern || (command->ready_output = g_regex_new(pattern, 0, 0, error));
}

static bool unpack_plan(struct run_plan *plan, json_t *options, json_t *faults, json_t *commands,
                        GError **error)
{
    g_auto(GStrv) fault_texts = unpack_strings(faults);

    if (!json_is_array(options) || !fault_texts || !json_array_size(commands))
        return input_error(error, "options, faults and commands must be lists, and there must be a command");
    for (size_t i = 0; i < json_array_size(options); i++) {
        g_auto(GStrv) setting = unpack_strings(json_array_get(options, i));
        /* So a file from elsewhere cannot choose where captures and reports are written. */
        if (!setting || g_strv_length(setting) != 2 ||
            (!option_shapes_run(setting[0]) && strcmp(setting[0], "timeout") != 0))
            return input_error(error, "option %zu is malformed", i + 1);
        if (!plan_set(plan, setting[0], setting[1], error))
            return false;
    }
    for (char **fault = fault_texts; *fault; fault++)
        if (!plan_set(plan, "fault", *fault, error))
            return false;
    for (size_t i = 0; i < json_array_size(commands); i++)
        if (!unpack_command(plan, json_array_get(commands, i), error))
            return false;
    return true;
}

static bool unpack_trail(struct trail *trail, json_t *object, GError **error)
{
    const char *digest, *encoded;
    json_int_t events, stride;
    guint64 value;
    gsize bytes;

    if (json_unpack(object, "{sI ss sI ss}", "events", &events, "digest", &digest, "stride", &stride, "marks",
                    &encoded) ||
        events < 0 || stride < 1 || !g_ascii_string_to_unsigned(digest, 16, 0, G_MAXUINT64, &value, nullptr))
        return input_error(error, "its trail is malformed");
    g_autofree guchar *marks = g_base64_decode(encoded, &bytes);
    *trail = (struct trail){(uint64_t)events, value, (uint64_t)stride};
    if (trail_mark_count(trail) > TRAIL_MARKS || bytes != trail_mark_count(trail) * sizeof(*trail->marks))
        return input_error(error, "its trail has the wrong number of marks");
    memcpy(trail->marks, marks, bytes);
    return true;
}

static bool unpack_record(struct record *record, json_t *root, GError **error)
{
    json_t *version = json_object_get(root, FORMAT_KEY), *options, *faults, *commands, *input, *trail;
    json_error_t problem;
    const char *seed;
    int timed_out;

    if (!json_is_integer(version))
        return input_error(error, "not a replay file");
    if (json_integer_value(version) != FORMAT_VERSION)
        return input_error(error, "a replay file of version %lld, but this program reads version %d",
                           json_integer_value(version), FORMAT_VERSION);
    if (json_unpack_ex(root, &problem, 0, "{ss so so so so si sb so sO}", "seed", &seed, "options", &options,
                       "faults", &faults, "commands", &commands, "input", &input, "status", &record->status,
                       "timed_out", &timed_out, "trail", &trail, "surroundings", &record->surroundings))
        return input_error(error, "%s", problem.text);
    record->timed_out = timed_out;
    record->plan->folder = json_to_bytes(json_object_get(root, "folder"));
    record->plan->seed.scenario = json_to_bytes(json_object_get(root, "scenario"));
    /* A scenario's judge and its conditions on output read what the commands print. */
    record->plan->capture = record->plan->seed.scenario != nullptr;
    record->plan->seed.options.expected = &record->trail;
    if (!(record->plan->seed.input = json_to_bytes(input)))
        return input_error(error, "its input is malformed");
    return plan_set(record->plan, "seed", seed, error) &&
           unpack_plan(record->plan, options, faults, commands, error) &&
           unpack_trail(&record->trail, trail, error);
}

static json_t *load(const char *path, GError **error)
{
    struct text_file file;
    json_error_t problem;

    if (!text_file_read(&file, path, LARGEST_FILE_BYTES, error))
        return nullptr;

    json_t *root = json_loadb(file.text, file.bytes, 0, &problem);
    if (!root)
        text_file_set_error(&file, (unsigned)MAX(problem.line, 0), error, "not a replay file: %s",
                            problem.text);
    text_file_clear(&file);
    return root;
}

struct record *record_read(const char *path, GError **error)
{
    json_t *root = load(path, error);

    if (!root)
        return nullptr;
    struct record *record = g_new0(struct record, 1);
    record->plan = plan_new();
    if (!unpack_record(record, root, error)) {
        g_prefix_error(error, "%s: ", path);
        g_clear_pointer(&record, record_free);
    }
    json_decref(root);
    return record;
}

void record_free(struct record *record)
{
    plan_free(record->plan);
    json_decref(record->surroundings);
    g_free(record);
}
