#include "tools/fauxband/top/screen.h"

#include "tools/fauxband/run/run.h"
#include "tools/fauxband/top/sample.h"

enum {
    MIN_NAME_WIDTH = 12,
    MAX_NAME_WIDTH = 40,
    HEADING_LINES = 4,
};

struct row {
    const json_t *port;
    double sent, received, packets; /* A second. */
};

static json_int_t number(const json_t *port, enum sample_field field)
{
    return json_integer_value(json_array_get(port, field));
}

static const char *word(const json_t *port, enum sample_field field)
{
    return json_string_value(json_array_get(port, field));
}

/* A counter that has shrunk was reset. */
static double growth(const json_t *before, const json_t *now, enum sample_field field)
{
    json_int_t old = number(before, field), new = number(now, field);

    return (double)(new < old ? new : new - old);
}

static int trouble(const json_t *port)
{
    return number(port, SAMPLE_STATE) == PORT_DOWN
               ? 2
               : number(port, SAMPLE_ERRORS) || number(port, SAMPLE_FAILED_QPS);
}

/* The sort is stable, so equals stay in the topology's order. */
static int compare_rows(const void *first, const void *second)
{
    const struct row *a = first, *b = second;
    double busier = b->sent + b->received - a->sent - a->received;

    if (trouble(a->port) != trouble(b->port))
        return trouble(b->port) - trouble(a->port);
    return busier != 0 ? (busier > 0) - (busier < 0)
                       : (int)(number(b->port, SAMPLE_QPS) - number(a->port, SAMPLE_QPS));
}

static GArray *make_rows(const json_t *before, const json_t *now)
{
    const json_t *old_ports = json_object_get(before, "ports"), *ports = json_object_get(now, "ports");
    json_int_t elapsed_ns = json_integer_value(json_object_get(now, "time_ns")) -
                            json_integer_value(json_object_get(before, "time_ns"));
    double seconds = (double)MAX(elapsed_ns, 1) / NS_PER_S;
    GArray *rows = g_array_sized_new(false, false, sizeof(struct row), (unsigned)json_array_size(ports) + 1);

    for (size_t i = 0, j = 0; i < json_array_size(ports); i++) {
        const json_t *port = json_array_get(ports, i), *old;

        while ((old = json_array_get(old_ports, j)) && number(old, SAMPLE_INDEX) < number(port, SAMPLE_INDEX))
            j++;
        if (number(old, SAMPLE_INDEX) != number(port, SAMPLE_INDEX))
            old = nullptr;

        struct row row = {port, growth(old, port, SAMPLE_SENT_BYTES) / seconds,
                          growth(old, port, SAMPLE_RECEIVED_BYTES) / seconds,
                          growth(old, port, SAMPLE_SENT_PACKETS) / seconds};
        g_array_append_val(rows, row);
    }
    g_array_sort(rows, compare_rows);
    return rows;
}

/* Names come from users' files, and must not steer the terminal. */
static void append_plain(GString *text, const char *words, int width)
{
    for (; *words; words = g_utf8_next_char(words), width--)
        g_string_append_unichar(text,
                                g_unichar_iscntrl(g_utf8_get_char(words)) ? '?' : g_utf8_get_char(words));
    g_string_append_printf(text, "%*s", MAX(width, 0), "");
}

static void append_rows(const struct row *rows, unsigned count, GString *text)
{
    int width = MIN_NAME_WIDTH;

    for (unsigned i = 0; i < count; i++)
        width = CLAMP((int)g_utf8_strlen(word(rows[i].port, SAMPLE_NAME), -1), width, MAX_NAME_WIDTH);
    g_string_append_printf(text, "\n%-*s %-6s %-7s %9s %9s %9s %5s %6s %7s\n", width, "PORT", "STATE", "RATE",
                           "TX MB/s", "RX MB/s", "TX pkt/s", "QPS", "FAILED", "ERRORS");
    for (const struct row *row = rows; row < rows + count; row++) {
        append_plain(text, word(row->port, SAMPLE_NAME), width);
        g_string_append_printf(text, " %-6s %-7s %9.2f %9.2f %9.0f %5lld %6lld %7lld\n",
                               port_state_name((enum port_state)number(row->port, SAMPLE_STATE)),
                               word(row->port, SAMPLE_RATE), row->sent / 1e6, row->received / 1e6,
                               row->packets, number(row->port, SAMPLE_QPS),
                               number(row->port, SAMPLE_FAILED_QPS), number(row->port, SAMPLE_ERRORS));
    }
}

void screen_compose(const json_t *before, const json_t *now, unsigned max_lines, GString *text)
{
    g_autoptr(GArray) rows = make_rows(before, now);
    const struct row *all = (const void *)rows->data;
    const json_t *latest = json_object_get(now, "latest");
    size_t entries = MIN(json_array_size(latest), max_lines / 4);
    size_t other_lines = HEADING_LINES + (entries ? entries + 1 : 0);
    unsigned shown = MIN(rows->len, max_lines - MIN(max_lines, other_lines));
    json_int_t down = 0, qps = 0, failed = 0;

    for (unsigned i = 0; i < rows->len; i++) {
        down += number(all[i].port, SAMPLE_STATE) == PORT_DOWN;
        qps += number(all[i].port, SAMPLE_QPS);
        failed += number(all[i].port, SAMPLE_FAILED_QPS);
    }
    g_string_append_printf(text, "%s\nports: %u of %u shown, %lld down; QPs: %lld, %lld failed\n",
                           json_string_value(json_object_get(now, "traffic")), shown, rows->len, down, qps,
                           failed);
    append_rows(all, shown, text);
    g_string_append(text, entries ? "\n" : "");
    for (size_t i = json_array_size(latest) - entries; i < json_array_size(latest); i++) {
        append_plain(text, json_string_value(json_array_get(latest, i)), 0);
        g_string_append_c(text, '\n');
    }
}
