#include "fabric/base/plain_text.h"

#include <glib.h>

char *blank_controls(char *text)
{
    for (guchar *at = (guchar *)text; *at; at++) {
        if (at[0] == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0) /* U+0080 to U+009F. */
            at[0] = at[1] = ' ';
        else if (g_ascii_iscntrl(*at))
            *at = ' ';
    }
    return text;
}
