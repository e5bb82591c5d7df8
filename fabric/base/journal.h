/* What happened in a run and why, in topology names: the source of the summary, scenarios and reports. */
#pragma once

#include "fabric/base/clock.h"

#include <glib.h>

enum journal_kind {
    JOURNAL_FAULT,      /* A fault began or ended. */
    JOURNAL_EVENT,      /* An asynchronous event; `code` is an enum ibv_event_type. */
    JOURNAL_COMPLETION, /* An error completion other than a flush; `code` is an enum ibv_wc_status. */
    JOURNAL_DROP,       /* An adapter discarded or refused something. */
    JOURNAL_NOTE,       /* Anything else that the user should know. */
    JOURNAL_KINDS,
};

#define JOURNAL_NO_HOST UINT32_MAX

struct journal_entry {
    uint64_t time_ns; /* Of the first occurrence. */
    enum journal_kind kind;
    uint32_t host;
    int code;
    uint64_t count; /* Entries with the same text are folded into one. */
    char *text;     /* Such as "node0 QP 0x12: retry exceeded (12): 8 packets lost at leaf0/P2". */
    uint32_t qpn;   /* The QP that it is about, or 0. */
};

/* Beyond this many distinct entries of one kind, the journal only counts. */
enum {
    JOURNAL_MAX_PER_KIND = 10000
};

struct journal {
    const struct clock *clock;
    GPtrArray *entries; /* Of struct journal_entry, oldest first. */
    GHashTable *by_text;
    uint64_t kept[JOURNAL_KINDS], omitted[JOURNAL_KINDS];
};

struct journal *journal_new(const struct clock *clock);
void journal_free(struct journal *journal);
[[gnu::format(printf, 5, 6)]] void journal_add(struct journal *journal, enum journal_kind kind, uint32_t host,
                                               int code, const char *format, ...);
/* Says that the entries from index `first` on are about this QP. */
void journal_name_qp(struct journal *journal, unsigned first, uint32_t qpn);
