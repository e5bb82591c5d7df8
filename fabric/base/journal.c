#include "fabric/base/journal.h"

static void entry_free(void *data)
{
    struct journal_entry *entry = data;

    g_free(entry->text);
    g_free(entry);
}

struct journal *journal_new(const struct clock *clock)
{
    struct journal *journal = g_new0(struct journal, 1);

    journal->clock = clock;
    journal->entries = g_ptr_array_new_with_free_func(entry_free);
    journal->by_text = g_hash_table_new(g_str_hash, g_str_equal);
    return journal;
}

void journal_free(struct journal *journal)
{
    g_hash_table_unref(journal->by_text);
    g_ptr_array_unref(journal->entries);
    g_free(journal);
}

void journal_add(struct journal *journal, enum journal_kind kind, uint32_t host, int code, const char *format,
                 ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    struct journal_entry *entry = g_hash_table_lookup(journal->by_text, text);
    if (entry) {
        entry->count++;
    } else if (journal->kept[kind] == JOURNAL_MAX_PER_KIND) {
        journal->omitted[kind]++;
    } else {
        entry = g_new(struct journal_entry, 1);
        *entry =
            (struct journal_entry){clock_now_ns(journal->clock), kind, host, code, 1, g_steal_pointer(&text)};
        g_ptr_array_add(journal->entries, entry);
        g_hash_table_insert(journal->by_text, entry->text, entry);
        journal->kept[kind]++;
    }
}

void journal_name_qp(struct journal *journal, unsigned first, uint32_t qpn)
{
    for (unsigned i = first; i < journal->entries->len; i++)
        ((struct journal_entry *)journal->entries->pdata[i])->qpn = qpn;
}
