#include "fabric/base/markup.h"

#include <glib.h>
#include <string.h>

void markup_write_bytes(FILE *out, const char *text, size_t bytes)
{
    g_autofree char *valid = g_utf8_make_valid(text, (gssize)bytes);
    g_autoptr(GString) allowed = g_string_new(nullptr);

    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar c = g_utf8_get_char(next);

        g_string_append_unichar(
            allowed, (c < ' ' && c != '\n' && c != '\t') || c == 0xfffe || c == 0xffff ? 0xfffd : c);
    }
    g_autofree char *escaped = g_markup_escape_text(allowed->str, -1);
    fputs(escaped, out);
}

void markup_write(FILE *out, const char *text)
{
    markup_write_bytes(out, text, strlen(text));
}
