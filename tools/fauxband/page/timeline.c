/* The journal along the run's time: a lane for each of the first faults, and one for each other kind. */
#include "fabric/base/markup.h"
#include "tools/fauxband/page/figures.h"
#include "tools/fauxband/run/run.h"

#include <math.h>

enum {
    LEFT = 80,
    SPAN = 860,
    RIGHT = 40,
    LANE_HEIGHT = 22,
    MAX_FAULT_LANES = 8,
    MAX_LANES = MAX_FAULT_LANES + JOURNAL_KINDS,
};

struct timeline {
    const struct emu *emu;
    FILE *out;
    double seconds;
    unsigned fault_lanes, lanes;
};

static int place(const struct timeline *timeline, double seconds)
{
    return (int)lround(SPAN * MIN(seconds / timeline->seconds, 1));
}

static unsigned lane_of(const struct timeline *timeline, const struct journal_entry *entry)
{
    return entry->kind == JOURNAL_FAULT ? MIN((unsigned)entry->code, timeline->fault_lanes) - 1
                                        : timeline->fault_lanes + entry->kind - JOURNAL_EVENT;
}

static void write_axes(const struct timeline *timeline)
{
    double step = pow(10, floor(log10(timeline->seconds / 2)));
    unsigned bottom = timeline->lanes * LANE_HEIGHT;

    step *= timeline->seconds / step > 10 ? 2 : 1;
    for (int i = 0; i * step <= timeline->seconds; i++) {
        int x = LEFT + place(timeline, i * step);

        fprintf(timeline->out,
                "<path class=\"grid\" d=\"M%d 0V%u\"/><text x=\"%d\" y=\"%u\" text-anchor=\"middle\">%g "
                "s</text>\n",
                x, bottom, x, bottom + 15, i * step);
    }
    for (unsigned lane = 0; lane < timeline->lanes; lane++) {
        bool shared = lane + 1 == MAX_FAULT_LANES && faults_count(timeline->emu->faults) > MAX_FAULT_LANES;

        fprintf(timeline->out, "<path class=\"grid\" d=\"M%d %uh%d\"/><text y=\"%u\">", LEFT,
                (lane + 1) * LANE_HEIGHT, SPAN, lane * LANE_HEIGHT + 15);
        if (lane < timeline->fault_lanes)
            fprintf(timeline->out, "fault %u%s</text>\n", lane + 1, shared ? "+" : "");
        else
            fprintf(timeline->out, "%ss</text>\n", kind_name(lane - timeline->fault_lanes + JOURNAL_EVENT));
    }
}

/* From the fault's first entry to its last, or to the end if it still holds. */
static void write_span(const struct timeline *timeline, const struct fault *fault)
{
    const GPtrArray *entries = timeline->emu->journal->entries;
    int first = -1, last = 0;

    for (unsigned i = 0; i < entries->len; i++) {
        const struct journal_entry *entry = entries->pdata[i];

        if (entry->kind == JOURNAL_FAULT && (unsigned)entry->code == fault->number) {
            last = place(timeline, run_seconds(timeline->emu, entry->time_ns));
            first = first < 0 ? last : first;
        }
    }
    if (first >= 0)
        fprintf(timeline->out,
                "<rect class=\"fault\" opacity=\"0.25\" x=\"%d\" y=\"%u\" width=\"%d\" height=\"8\"/>\n",
                LEFT + first, (fault->number - 1) * LANE_HEIGHT + 7, (fault->active ? SPAN : last) - first);
}

static void write_marks(const struct timeline *timeline)
{
    const GPtrArray *entries = timeline->emu->journal->entries;
    bool taken[MAX_LANES][SPAN + 1] = {};

    for (unsigned i = 0; i < entries->len; i++) {
        const struct journal_entry *entry = entries->pdata[i];
        unsigned lane = lane_of(timeline, entry);
        int x = place(timeline, run_seconds(timeline->emu, entry->time_ns));

        if (run_is_routine(entry) || taken[lane][x])
            continue;
        taken[lane][x] = true;
        fprintf(timeline->out, "<circle class=\"%s\" cx=\"%d\" cy=\"%u\" r=\"5\"><title>",
                kind_name(entry->kind), LEFT + x, lane * LANE_HEIGHT + LANE_HEIGHT / 2);
        markup_write(timeline->out, entry->text);
        fputs("</title></circle>\n", timeline->out);
    }
}

void write_timeline(const struct emu *emu, FILE *out)
{
    struct timeline timeline = {emu, out, MAX(run_seconds(emu, clock_now_ns(emu->clock)), 1e-6),
                                MIN(faults_count(emu->faults), MAX_FAULT_LANES)};

    timeline.lanes = timeline.fault_lanes + JOURNAL_KINDS - JOURNAL_EVENT;
    fprintf(out, "<svg id=\"timeline\" class=\"figure\" width=\"%d\" viewBox=\"0 0 %d %u\">\n",
            LEFT + SPAN + RIGHT, LEFT + SPAN + RIGHT, (timeline.lanes + 1) * LANE_HEIGHT);
    write_axes(&timeline);
    for (unsigned i = 0; i < timeline.fault_lanes; i++)
        write_span(&timeline, faults_get(emu->faults, i));
    write_marks(&timeline);
    fputs("</svg>\n", out);
}
