/* The page's drawings, each an <svg> element. */
#pragma once

#include "fabric/fault/faults.h"
#include "tools/fauxband/page/recorder.h"

#include <stdio.h>

/* From the start of the first command, as in the causes of failures. */
static inline double run_seconds(const struct emu *emu, uint64_t time_ns)
{
    return (double)(time_ns - MIN(time_ns, faults_start_ns(emu->faults))) / NS_PER_S;
}

/* As a heading, and as a class of the page's style sheet. */
static inline const char *kind_name(enum journal_kind kind)
{
    static const char *const names[JOURNAL_KINDS] = {
        [JOURNAL_FAULT] = "fault", [JOURNAL_EVENT] = "event", [JOURNAL_COMPLETION] = "error",
        [JOURNAL_DROP] = "drop",   [JOURNAL_NOTE] = "note",
    };

    return names[kind];
}

void write_map(struct emu *emu, FILE *out);
void write_timeline(const struct emu *emu, FILE *out);
void write_ladder(const struct emu *emu, const struct failure *failure, FILE *out);
