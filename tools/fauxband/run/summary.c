/* What a run tells its user at the end. */
#include "emu/kernel/hosts.h"
#include "fabric/fault/faults.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/run/run.h"

#include <infiniband/verbs.h>
#include <inttypes.h>

enum {
    SHOWN_PER_KIND = 10
};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

bool run_is_routine(const struct journal_entry *entry)
{
    return entry->kind == JOURNAL_EVENT &&
           (entry->code == IBV_EVENT_COMM_EST || entry->code == IBV_EVENT_SQ_DRAINED ||
            entry->code == IBV_EVENT_SRQ_LIMIT_REACHED || entry->code == IBV_EVENT_QP_LAST_WQE_REACHED);
}

static void append_journal(const struct journal *journal, GString *text)
{
    static const char *const kinds[JOURNAL_KINDS] = {
        [JOURNAL_FAULT] = "changes by faults",
        [JOURNAL_EVENT] = "events",
        [JOURNAL_COMPLETION] = "error completions",
        [JOURNAL_DROP] = "drops",
        [JOURNAL_NOTE] = "notes",
    };
    uint64_t shown[JOURNAL_KINDS] = {}, left_out[JOURNAL_KINDS] = {};

    for (unsigned i = 0; i < journal->entries->len; i++) {
        const struct journal_entry *entry = journal->entries->pdata[i];

        if (run_is_routine(entry))
            continue;
        if (shown[entry->kind]++ >= SHOWN_PER_KIND)
            left_out[entry->kind] += entry->count;
        else if (entry->count > 1 && entry->kind != JOURNAL_NOTE)
            g_string_append_printf(text, "%s (%" PRIu64 " times)\n", entry->text, entry->count);
        else
            g_string_append_printf(text, "%s\n", entry->text);
    }
    for (int kind = 0; kind < JOURNAL_KINDS; kind++)
        if (left_out[kind] + journal->omitted[kind])
            g_string_append_printf(text, "and %" PRIu64 " more %s\n", left_out[kind] + journal->omitted[kind],
                                   kinds[kind]);
}

void run_traffic(struct emu *emu, GString *text)
{
    struct fabric_totals totals = emu_totals(emu);
    const struct host_table *hosts = hosts_table(emu->hosts);
    g_autofree char *size = g_format_size(totals.wire_bytes);
    g_autofree char *tcp_size = g_format_size(hosts->tcp_bytes);

    if (totals.packets)
        g_string_append_printf(text, "%" PRIu64 " packet%s (%s) crossed the fabric", totals.packets,
                               plural(totals.packets), size);
    else
        g_string_append(text, "no traffic crossed the fabric");
    if (totals.lost_packets)
        g_string_append_printf(text, "; %" PRIu64 " lost", totals.lost_packets);
    /* Most verbs programs meet by TCP first. That is no news. */
    if (hosts->tcp_bytes > totals.wire_bytes)
        g_string_append_printf(text,
                               "; %s went round the fabric, in %" PRIu64 " TCP connection%s between hosts",
                               tcp_size, (uint64_t)hosts->tcp_connections, plural(hosts->tcp_connections));
    g_string_append_c(text, '\n');
    /* GLib joins a number to its unit with a no-break space. */
    g_string_replace(text, "\u00a0", " ", 0);
}

void run_summary(struct emu *emu, GString *text)
{
    append_journal(emu->journal, text);
    run_traffic(emu, text);
}

bool run_unfired_faults(const struct emu *emu, GString *text)
{
    bool any = false;

    for (unsigned i = 0; i < faults_count(emu->faults); i++) {
        const struct fault *fault = faults_get(emu->faults, i);
        g_autofree char *reason = fault->fired ? nullptr : fault_explain_unfired(fault);

        any |= !fault->fired;
        if (reason && text)
            g_string_append_printf(text, "%s\n", reason);
    }
    return any;
}

static bool none_could_start(const struct run_result *result)
{
    int status = result->commands ? result->commands[0].status : 0;

    return (status == STATUS_NOT_FOUND || status == STATUS_CANNOT_EXECUTE) &&
           result->plan->commands->len == 1 && !fabric_totals(result->emu->fabric).packets;
}

int run_report(const struct run_result *result)
{
    g_autoptr(GString) text = g_string_new(nullptr);
    int status = result->status;

    if (!result->plan->quiet && !none_could_start(result))
        run_summary(result->emu, text);
    if (result->timed_out)
        g_string_append_printf(text, "timed out after %g s\n", (double)result->plan->timeout_ns / NS_PER_S);
    if (!none_could_start(result))
        run_unfired_faults(result->emu, text);
    if (result->emu->seeded && !none_could_start(result) &&
        !seed_report(result, status && status != STATUS_BAD_INPUT, text))
        status = STATUS_BAD_INPUT;
    say_lines(text->str);
    return status;
}
