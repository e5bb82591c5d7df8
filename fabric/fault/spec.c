/* The syntax that users are shown is also what the parser follows. */
#include "fabric/fault/spec.h"

#include "fabric/base/clock.h"
#include "fabric/base/duration.h"
#include "fabric/base/input_error.h"
#include "fabric/base/size.h"

#include <errno.h>
#include <string.h>

enum {
    MAX_TEXT_BYTES = 1024,
    MAX_ERRNO = 255,
    MIN_FLAP_PERIOD_NS = 10 * NS_PER_US,
};

#define WHICH_PACKETS "[P%] [KIND] [over MIN_BYTES] [under MAX_BYTES] [packet NTH] on PORT"
#define WHEN "[at TIME] [after N packets] [for DURATION]"

static const struct {
    const char *name, *syntax;
    bool permanent;
} kinds[FAULT_KINDS] = {
#define KIND(name, rest) name, name rest
    [FAULT_LINK_DOWN] = {KIND("link-down", " PORT")},
    [FAULT_SWITCH_DOWN] = {KIND("switch-down", " SWITCH")},
    [FAULT_FLAP] = {KIND("flap", " PORT every PERIOD [down SPAN]")},
    [FAULT_DEGRADE] = {KIND("degrade", " PORT to RATE")},
    [FAULT_SWAP_CABLES] = {KIND("swap-cables", " PORT OTHER_PORT")},
    [FAULT_DROP] = {KIND("drop", " " WHICH_PACKETS)},
    [FAULT_CORRUPT] = {KIND("corrupt", " " WHICH_PACKETS)},
    [FAULT_DUPLICATE] = {KIND("duplicate", " " WHICH_PACKETS)},
    [FAULT_DELAY] = {KIND("delay", " SPAN " WHICH_PACKETS)},
    [FAULT_LID_CHANGE] = {KIND("lid-change", " PORT [to LID]"), .permanent = true},
    [FAULT_PKEY] = {KIND("pkey", " PORT to P_KEY")},
    [FAULT_MTU] = {KIND("mtu", " PORT to MTU")},
    [FAULT_REMOVE_DEVICE] = {KIND("remove-device", " ADAPTER"), .permanent = true},
    [FAULT_SM_DOWN] = {KIND("sm-down", "")},
    [FAULT_SA_OVERLOAD] = {KIND("sa-overload", " [P%]")},
    [FAULT_KILL] = {KIND("kill", " HOST"), .permanent = true},
    [FAULT_MEMLOCK] = {KIND("memlock", " BYTES [on HOST]")},
    [FAULT_PATH_MTU] = {KIND("path-mtu", " MTU on HOST")},
    [FAULT_FAIL_CALL] = {KIND("fail", " [P%] VERB [call NTH] [with ERRNO] [on HOST]")},
    [FAULT_LATE_DMA] = {KIND("late-dma", " [P%] by SPAN [on HOST]")},
    [FAULT_STALL] = {KIND("stall", " [P%] by SPAN [on HOST]")},
#undef KIND
};

const char *fault_kind_name(enum fault_kind kind)
{
    return kinds[kind].name;
}

static bool parse_number(const char *word, uint64_t min, uint64_t max, uint64_t *value, GError **error)
{
    bool hex = g_ascii_strncasecmp(word, "0x", 2) == 0;

    if (g_ascii_string_to_unsigned(hex ? word + 2 : word, hex ? 16 : 10, min, max, value, nullptr))
        return true;
    if (max == UINT64_MAX)
        return input_error(error, "'%s' is not a whole number from %" G_GUINT64_FORMAT " up", word, min);
    return input_error(error,
                       "'%s' is not a number from %#" G_GINT64_MODIFIER "x to %#" G_GINT64_MODIFIER "x", word,
                       min, max);
}

static bool parse_span(const char *word, uint64_t *ns, GError **error)
{
    return duration_parse(word, ns, error) && (*ns || input_error(error, "'%s' is no time at all", word));
}

static bool parse_percentage(const char *word, double *probability, GError **error)
{
    char *end;

    *probability = g_ascii_strtod(word, &end) / 100;
    if (strcmp(end, "%") != 0 || !(*probability > 0 && *probability <= 1))
        return input_error(error, "'%s' is not a percentage above 0%% and up to 100%%", word);
    return true;
}

static bool parse_errno(const char *word, uint64_t *value, GError **error)
{
    for (*value = 1; *value <= MAX_ERRNO; ++*value)
        if (g_strcmp0(word, strerrorname_np((int)*value)) == 0)
            return true;
    return input_error(error, "'%s' is not an error name such as ENOMEM or EIO", word);
}

static bool parse_mtu(const char *word, uint64_t *bytes, GError **error)
{
    if (!size_parse(word, bytes, nullptr) || *bytes < 256 || *bytes > 2048 || *bytes & (*bytes - 1))
        return input_error(error, "'%s' is not 256, 512, 1024 or 2048", word);
    return true;
}

static bool parse_bound(const char *word, bool lower, struct fault_spec *spec, GError **error)
{
    uint64_t bytes;

    if (!size_parse(word, &bytes, error))
        return false;
    bytes = MIN(bytes, UINT32_MAX - 1);
    if (lower)
        spec->min_bytes = (uint32_t)bytes + 1;
    else if (bytes)
        spec->max_bytes = (uint32_t)bytes - 1;
    if ((!lower && !bytes) || spec->min_bytes > spec->max_bytes)
        return input_error(error, "no packet has such a size");
    return true;
}

static bool set_trigger(struct fault_spec *spec, enum fault_trigger trigger, GError **error)
{
    if (spec->trigger != TRIGGER_AT_START)
        return input_error(error, "it can have 'at' or 'after', but not both");
    spec->trigger = trigger;
    return true;
}

static bool is(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static bool parse_value(const char *slot, const char *word, struct fault_spec *spec, GError **error)
{
    if (is(slot, "P%"))
        return parse_percentage(word, &spec->probability, error);
    if (is(slot, "TIME"))
        return set_trigger(spec, TRIGGER_AT_TIME, error) && duration_parse(word, &spec->at_ns, error);
    if (is(slot, "N"))
        return set_trigger(spec, TRIGGER_AFTER_PACKETS, error) &&
               parse_number(word, 1, UINT64_MAX, &spec->after_packets, error);
    if (is(slot, "DURATION"))
        return parse_span(word, &spec->for_ns, error);
    if (is(slot, "SPAN"))
        return parse_span(word, &spec->delay_ns, error);
    if (is(slot, "PERIOD"))
        return parse_span(word, &spec->period_ns, error);
    if (is(slot, "NTH"))
        return parse_number(word, 1, UINT64_MAX, &spec->nth, error);
    if (is(slot, "LID"))
        return parse_number(word, 1, 0xbfff, &spec->value, error);
    if (is(slot, "P_KEY"))
        return parse_number(word, 1, 0xffff, &spec->value, error);
    if (is(slot, "BYTES"))
        return size_parse(word, &spec->value, error);
    if (is(slot, "MTU"))
        return parse_mtu(word, &spec->value, error);
    if (is(slot, "ERRNO"))
        return parse_errno(word, &spec->value, error);
    if (is(slot, "MIN_BYTES") || is(slot, "MAX_BYTES"))
        return parse_bound(word, is(slot, "MIN_BYTES"), spec, error);

    if (is(slot, "KIND") || is(slot, "VERB"))
        spec->word =
            g_strdelimit(g_ascii_strdown(word + (g_str_has_prefix(word, "ibv_") ? 4 : 0), -1), "-", '_');
    else if (is(slot, "RATE"))
        spec->word = g_strdup(word);
    else if (is(slot, "OTHER_PORT"))
        spec->second_target = g_strdup(word);
    else
        spec->target = g_strdup(word);
    return true;
}

/* Whether the word is what the slot stands for, as far as one can tell without parsing it. */
static bool fits(const char *slot, const char *word)
{
    static const char *const keywords[] = {"on",    "over", "under", "packet", "at",
                                           "after", "for",  "call",  "with",   nullptr};

    if (!word || !*word)
        return false;
    if (g_ascii_islower(*slot))
        return is(slot, word) || (is(slot, "packets") && is(word, "packet"));
    if (is(slot, "P%"))
        return g_str_has_suffix(word, "%");
    if (is(slot, "KIND") || is(slot, "VERB"))
        return g_ascii_isalpha(*word) && !strchr(word, '/') && !g_strv_contains(keywords, word);
    return true;
}

static bool unexpected(const char *slot, const char *word, enum fault_kind kind, GError **error)
{
    const char *quote = g_ascii_islower(*slot) ? "'" : "";
    g_autofree char *found = word ? g_strdup_printf("'%s'", word) : g_strdup("the end");

    return input_error(error, "expected %s%s%s but found %s; write %s [at TIME | after N packets]%s", quote,
                       *slot ? slot : "the end", quote, found, kinds[kind].syntax,
                       kinds[kind].permanent ? "" : " [for DURATION]");
}

static bool follow_syntax(char **words, struct fault_spec *spec, GError **error)
{
    g_autofree char *syntax = g_strconcat(kinds[spec->kind].syntax, " " WHEN, nullptr);
    g_auto(GStrv) slots = g_strsplit(syntax, " ", -1);
    bool skipping = false;

    for (char **next = slots; *next; next++) {
        bool opens = **next == '[', closes = g_str_has_suffix(*next, "]");
        char *slot = g_strdelimit(*next + opens, "]", '\0');

        if (opens)
            skipping = !fits(slot, *words);
        if (!skipping) {
            if (!fits(slot, *words))
                return unexpected(slot, *words, spec->kind, error);
            if (!g_ascii_islower(*slot) && !parse_value(slot, *words, spec, error))
                return false;
            words++;
        }
        skipping &= !closes;
    }
    return !*words || unexpected("", *words, spec->kind, error);
}

static bool find_kind(const char *name, enum fault_kind *kind, GError **error)
{
    g_autoptr(GString) names = g_string_new(nullptr);

    for (*kind = 0; *kind < FAULT_KINDS; ++*kind) {
        if (is(name, kinds[*kind].name))
            return true;
        g_string_append_printf(names, "%s%s", *kind ? ", " : "", kinds[*kind].name);
    }
    return input_error(error, "there is no fault called '%s'; there are %s", name, names->str);
}

static bool complete(struct fault_spec *spec, GError **error)
{
    if (spec->for_ns && kinds[spec->kind].permanent)
        return input_error(error, "%s cannot be undone, so it takes no 'for'", kinds[spec->kind].name);
    if (spec->nth && spec->probability < 1)
        return input_error(error, "it can name a percentage or a single one, but not both");
    if (spec->kind == FAULT_FAIL_CALL && !spec->value)
        spec->value = ENOMEM;
    if (spec->kind != FAULT_FLAP)
        return true;
    if (spec->period_ns < MIN_FLAP_PERIOD_NS)
        return input_error(error, "a link cannot flap more often than every 10us");
    if (!spec->delay_ns)
        spec->delay_ns = spec->period_ns / 10;
    return spec->delay_ns < spec->period_ns ||
           input_error(error, "the link would never be up; use link-down");
}

bool fault_spec_parse(const char *text, struct fault_spec *spec, GError **error)
{
    g_auto(GStrv) words = nullptr;

    *spec = (struct fault_spec){.probability = 1, .max_bytes = UINT32_MAX};
    if (strlen(text) > MAX_TEXT_BYTES)
        return input_error(error, "it is longer than %d bytes", MAX_TEXT_BYTES);

    g_autofree char *line = g_strdelimit(g_strdup(text), "\r\n", ' ');
    if (!g_shell_parse_argv(line, nullptr, &words, nullptr))
        return input_error(error, "it is empty, or has a quotation mark without its partner");
    if (find_kind(words[0], &spec->kind, error) && follow_syntax(words, spec, error) && complete(spec, error))
        return true;
    fault_spec_clear(spec);
    return false;
}

void fault_spec_clear(struct fault_spec *spec)
{
    g_clear_pointer(&spec->target, g_free);
    g_clear_pointer(&spec->second_target, g_free);
    g_clear_pointer(&spec->word, g_free);
}
