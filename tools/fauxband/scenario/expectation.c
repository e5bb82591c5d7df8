/* Reading expectations. */
#include "tools/fauxband/scenario/expectation.h"

#include "emu/kernel/sysfs.h"
#include "fabric/base/duration.h"

#include <infiniband/verbs.h>

#define WC(name) [IBV_WC_##name] = "IBV_WC_" #name
#define EVENT(name) [IBV_EVENT_##name] = "IBV_EVENT_" #name

/* clang-format off */
const char *const completion_names[] = {
    WC(SUCCESS), WC(LOC_LEN_ERR), WC(LOC_QP_OP_ERR), WC(LOC_EEC_OP_ERR), WC(LOC_PROT_ERR), WC(WR_FLUSH_ERR),
    WC(MW_BIND_ERR), WC(BAD_RESP_ERR), WC(LOC_ACCESS_ERR), WC(REM_INV_REQ_ERR), WC(REM_ACCESS_ERR),
    WC(REM_OP_ERR), WC(RETRY_EXC_ERR), WC(RNR_RETRY_EXC_ERR), WC(LOC_RDD_VIOL_ERR), WC(REM_INV_RD_REQ_ERR),
    WC(REM_ABORT_ERR), WC(INV_EECN_ERR), WC(INV_EEC_STATE_ERR), WC(FATAL_ERR), WC(RESP_TIMEOUT_ERR),
    WC(GENERAL_ERR), nullptr,
};

const char *const event_names[] = {
    EVENT(CQ_ERR), EVENT(QP_FATAL), EVENT(QP_REQ_ERR), EVENT(QP_ACCESS_ERR), EVENT(COMM_EST), EVENT(SQ_DRAINED),
    EVENT(PATH_MIG), EVENT(PATH_MIG_ERR), EVENT(DEVICE_FATAL), EVENT(PORT_ACTIVE), EVENT(PORT_ERR),
    EVENT(LID_CHANGE), EVENT(PKEY_CHANGE), EVENT(SM_CHANGE), EVENT(SRQ_ERR), EVENT(SRQ_LIMIT_REACHED),
    EVENT(QP_LAST_WQE_REACHED), EVENT(CLIENT_REREGISTER), EVENT(GID_CHANGE), nullptr,
};
/* clang-format on */

void expectation_free(void *data)
{
    struct expectation *expectation = data;

    g_free(expectation->place);
    g_clear_pointer(&expectation->pattern, g_regex_unref);
    g_free(expectation);
}

static struct expectation *add(struct scenario *scenario, enum expectation_kind kind, unsigned line)
{
    struct expectation *expectation = g_new(struct expectation, 1);

    *expectation = (struct expectation){.kind = kind,
                                        .line = line,
                                        .command = scenario->plan->commands->len - 1,
                                        .range = {1, UINT64_MAX},
                                        .at_ns = {0, UINT64_MAX}};
    g_ptr_array_add(scenario->expectations, expectation);
    return expectation;
}

GRegex *read_pattern(struct document *document, const yaml_node_t *node)
{
    const char *text = node_text(document, node);
    GRegex *pattern = text ? g_regex_new(text, G_REGEX_MULTILINE, 0, document->error) : nullptr;

    if (text && !pattern)
        node_blame(document, node);
    return pattern;
}

static bool is_number(const yaml_node_t *node, uint64_t max, uint64_t *number)
{
    return node->type == YAML_SCALAR_NODE &&
           g_ascii_string_to_unsigned((const char *)node->data.scalar.value, 10, 0, max, number, nullptr);
}

/* Leaves *bound as it is if there is no node. */
static bool read_bound(struct document *document, const yaml_node_t *node, bool is_time, uint64_t *bound)
{
    const char *text = node ? node_text(document, node) : nullptr;

    if (!text)
        return !node;
    if (is_time)
        return duration_parse(text, bound, document->error) || node_blame(document, node);
    return is_number(node, UINT64_MAX, bound) ||
           node_error(document, node, "'%s' is not a whole number", text);
}

/* {min: A, max: B}, either of which may be left out, or for a count one number. */
static bool read_range(struct document *document, const yaml_node_t *node, bool is_time, struct range *range)
{
    if (!node)
        return true;
    if (node->type == YAML_SCALAR_NODE && !is_time)
        return read_bound(document, node, false, &range->min) &&
               read_bound(document, node, false, &range->max);
    *range = (struct range){0, UINT64_MAX};
    if (!node_check_keys(document, node, (const char *[]){"max", "min", nullptr}) ||
        !read_bound(document, node_get(document, node, "min"), is_time, &range->min) ||
        !read_bound(document, node_get(document, node, "max"), is_time, &range->max))
        return false;
    if (range->min > range->max)
        return node_error(document, node, "min is above max");
    return range->min || range->max != UINT64_MAX ||
           node_error(document, node, "anything would meet this range");
}

static bool read_place(struct document *document, const yaml_node_t *node, struct expectation *expectation)
{
    return !node || (expectation->place = g_strdup(node_text(document, node)));
}

static bool read_code(struct document *document, const yaml_node_t *node, struct expectation *expectation)
{
    bool is_event = expectation->kind == EXPECT_EVENT;
    uint64_t number;

    if (is_number(node, (is_event ? G_N_ELEMENTS(event_names) : G_N_ELEMENTS(completion_names)) - 2, &number))
        expectation->code = (int)number;
    else if (is_event)
        expectation->code = node_choice(document, node, "event", event_names);
    else
        expectation->code = node_choice(document, node, "completion status", completion_names);
    if (!is_event && (expectation->code == IBV_WC_SUCCESS || expectation->code == IBV_WC_WR_FLUSH_ERR))
        return node_error(document, node,
                          "successes and flushes are not recorded; expect the error before them");
    return expectation->code >= 0;
}

static bool read_journal_entry(struct document *document, const yaml_node_t *node, const char *key,
                               struct expectation *expectation)
{
    const yaml_node_t *cause = node_get(document, node, "cause");

    return node_check_keys(document, node, (const char *[]){key, "host", "cause", "count", "at", nullptr}) &&
           read_code(document, node_get(document, node, key), expectation) &&
           read_place(document, node_get(document, node, "host"), expectation) &&
           (!cause || (expectation->pattern = read_pattern(document, cause))) &&
           read_range(document, node_get(document, node, "count"), false, &expectation->range) &&
           read_range(document, node_get(document, node, "at"), true, &expectation->at_ns);
}

static bool read_counter(struct document *document, const yaml_node_t *node, struct expectation *expectation)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    do
        g_ptr_array_add(names, (char *)sysfs_counter_name(names->len));
    while (names->pdata[names->len - 1]);
    if (!node_check_keys(document, node, (const char *[]){"counter", "port", "value", nullptr}))
        return false;
    expectation->code =
        node_choice(document, node_get(document, node, "counter"), "counter", (const char **)names->pdata);
    return expectation->code >= 0 && read_place(document, node_get(document, node, "port"), expectation) &&
           read_range(document, node_get(document, node, "value"), false, &expectation->range);
}

bool read_run_expectation(struct scenario *scenario, struct document *document, yaml_node_t *node)
{
    /* Those that name a kind come first, in its order. */
    static const char *const keys[] = {"completion", "event", "counter", "summary", "time",  "host",
                                       "cause",      "count", "at",      "port",    "value", nullptr};
    enum expectation_kind kind = EXPECT_COMPLETION;

    if (!node_check_keys(document, node, keys))
        return false;
    while (kind <= EXPECT_RUN_TIME && !node_get(document, node, keys[kind]))
        kind++;
    if (kind > EXPECT_RUN_TIME)
        return node_error(document, node,
                          "an expectation needs one of completion, event, counter, summary and time");

    struct expectation *expectation = add(scenario, kind, node_line(node));
    const yaml_node_t *value = node_get(document, node, keys[kind]);
    if (kind == EXPECT_COMPLETION || kind == EXPECT_EVENT)
        return read_journal_entry(document, node, keys[kind], expectation);
    if (kind == EXPECT_COUNTER)
        return read_counter(document, node, expectation);
    if (!node_check_keys(document, node, (const char *[]){keys[kind], nullptr}))
        return false;
    if (kind == EXPECT_SUMMARY)
        return (expectation->pattern = read_pattern(document, value));
    return read_range(document, value, true, &expectation->range);
}

static bool read_status(struct document *document, const yaml_node_t *node, struct expectation *expectation)
{
    static const char *const outcomes[] = {"failure", "killed", "stopped", "any", nullptr};
    uint64_t number;

    if (is_number(node, UINT64_MAX, &number)) {
        expectation->code = (int)number;
        return number <= UINT8_MAX || node_error(document, node, "an exit status is at most 255");
    }
    int choice = node_choice(document, node, "status", outcomes);
    expectation->code = OUTCOME_FAILURE + choice;
    return choice >= 0;
}

static bool read_patterns(struct scenario *scenario, struct document *document, yaml_node_t *node,
                          enum expectation_kind kind)
{
    yaml_node_t *item;

    FOR_EACH_ITEM(item, document, node) {
        if (!(add(scenario, kind, node_line(item))->pattern = read_pattern(document, item)))
            return false;
    }
    return true;
}

bool read_command_expectations(struct scenario *scenario, struct document *document, yaml_node_t *node,
                               unsigned command_line)
{
    struct expectation *status = add(scenario, EXPECT_STATUS, command_line);
    struct plan_command *command = scenario->plan->commands->pdata[status->command];

    status->code = OUTCOME_NO_FAILURE;
    if (!node)
        return true;
    if (!node_check_keys(document, node, (const char *[]){"status", "output", "no-output", "time", nullptr}))
        return false;

    const yaml_node_t *given = node_get(document, node, "status"), *time = node_get(document, node, "time");
    if (given) {
        status->line = node_line(given);
        if (!read_status(document, given, status))
            return false;
        command->may_fail = status->code && status->code != OUTCOME_STOPPED;
    }
    return read_patterns(scenario, document, node_get(document, node, "output"), EXPECT_OUTPUT) &&
           read_patterns(scenario, document, node_get(document, node, "no-output"), EXPECT_NO_OUTPUT) &&
           (!time ||
            read_range(document, time, true, &add(scenario, EXPECT_COMMAND_TIME, node_line(time))->range));
}
