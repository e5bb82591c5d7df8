#include "tools/fauxband/page/page.h"

#include "fabric/base/input_error.h"
#include "fabric/base/markup.h"
#include "tools/fauxband/command.h"
#include "tools/fauxband/page/figures.h"
#include "tools/fauxband/run/run.h"

#include <errno.h>
#include <inttypes.h>

enum {
    ROWS_PER_KIND = 100
};

struct page {
    char *path;
    FILE *out;
    struct recorder recorder;
};

static const char head[] = {
#embed "head.html" suffix(, 0)
};

static bool cannot_write(const char *path, GError **error)
{
    return input_error(error, "cannot write the report %s: %s", path, g_strerror(errno));
}

struct page *page_open(const char *path, struct emu *emu, GError **error)
{
    FILE *out = fopen(path, "we");

    if (!out) {
        cannot_write(path, error);
        return nullptr;
    }
    struct page *page = g_new(struct page, 1);
    *page = (struct page){g_strdup(path), out};
    recorder_start(&page->recorder, emu);
    return page;
}

static void write_element(FILE *out, const char *name, const char *text)
{
    fprintf(out, "<%s>", name);
    markup_write(out, text);
    fprintf(out, "</%s>\n", name);
}

static void write_outcome(const struct recorder *recorder, int status, FILE *out)
{
    struct emu *emu = recorder->emu;
    g_autoptr(GString) text = g_string_new(nullptr);
    g_autofree char *command = invocation();

    fprintf(out, "<h1>Fauxband report: <span class=\"%s\">%s with status %d</span></h1>\n",
            status ? "error" : "passed", status ? "failed" : "passed", status);
    g_string_printf(text, "In %.6f s of %s time, ", run_seconds(emu, clock_now_ns(emu->clock)),
                    emu->options.virtual_time ? "virtual" : "real");
    run_traffic(emu, text);
    write_element(out, "p", text->str);
    if (recorder->failures->len) {
        fputs("<p id=\"cause\">The first failure: <b>", out);
        markup_write(out, g_array_index(recorder->failures, struct failure, 0).entry->text);
        fputs("</b></p>\n", out);
    }
    if (run_unfired_faults(emu, g_string_truncate(text, 0)))
        write_element(out, "pre", text->str);
    write_element(out, "p",
                  emu->options.virtual_time
                      ? "This command repeats the run exactly:"
                      : "This command runs it again. Only with --seed does a run repeat exactly.");
    write_element(out, "pre", command);
}

static void write_journal(const struct emu *emu, FILE *out)
{
    const struct journal *journal = emu->journal;
    uint64_t rows[JOURNAL_KINDS] = {}, left_out = 0;

    fputs("<table id=\"journal\">\n", out);
    for (unsigned i = 0; i < journal->entries->len; i++) {
        const struct journal_entry *entry = journal->entries->pdata[i];

        if (run_is_routine(entry))
            continue;
        if (rows[entry->kind]++ >= ROWS_PER_KIND) {
            left_out += entry->count;
            continue;
        }
        fprintf(out, "<tr><td class=\"faint\">%.6f s</td><td class=\"%s\">%s</td><td>",
                run_seconds(emu, entry->time_ns), kind_name(entry->kind), kind_name(entry->kind));
        markup_write(out, entry->text);
        if (entry->count > 1)
            fprintf(out, " <span class=\"faint\">(%" PRIu64 " times from then on)</span>", entry->count);
        fputs("</td></tr>\n", out);
    }
    fputs("</table>\n", out);
    for (int kind = 0; kind < JOURNAL_KINDS; kind++)
        left_out += journal->omitted[kind];
    if (left_out)
        fprintf(out, "<p>And %" PRIu64 " more.</p>\n", left_out);
}

static void write_failures(const struct recorder *recorder, FILE *out)
{
    fputs("<h2>Failures</h2>\n", out);
    if (!recorder->emu->options.fabric.timed)
        fputs("<p class=\"faint\">Messages that took the express path made no packets, and are not drawn. "
              "With --seed or --pace, all are.</p>\n",
              out);
    for (unsigned i = 0; i < recorder->failures->len; i++) {
        const struct failure *failure = &g_array_index(recorder->failures, struct failure, i);

        fprintf(out, "<details%s>", i ? "" : " open=\"\"");
        write_element(out, "summary", failure->entry->text);
        if (failure->packet_count)
            write_ladder(recorder->emu, failure, out);
        else
            write_element(out, "p", "No packet of this QP is on record.");
        fputs("</details>\n", out);
    }
    if (recorder->failure_count > recorder->failures->len)
        fprintf(out, "<p>And %u more.</p>\n", recorder->failure_count - recorder->failures->len);
}

bool page_close(struct page *page, int status, GError **error)
{
    struct emu *emu = page->recorder.emu;
    FILE *out = page->out;

    recorder_catch_up(&page->recorder);
    fputs(head, out);
    write_outcome(&page->recorder, status, out);
    fputs("<h2>Fabric</h2>\n<input type=\"checkbox\" id=\"zoom\"/> <label for=\"zoom\">Actual size</label>\n"
          "<div id=\"map\">",
          out);
    write_map(emu, out);
    fputs("</div>\n<h2>Timeline</h2>\n", out);
    write_timeline(emu, out);
    write_journal(emu, out);
    if (page->recorder.failure_count)
        write_failures(&page->recorder, out);
    fputs("</body></html>\n", out);

    bool written = !ferror(out);
    written = (fclose(out) == 0 && written) || cannot_write(page->path, error);
    recorder_clear(&page->recorder);
    g_free(page->path);
    g_free(page);
    return written;
}
