#include "fabric/base/size.h"

#include "fabric/base/input_error.h"

#include <string.h>

bool size_parse(const char *text, uint64_t *bytes, GError **error)
{
    static const char prefixes[] = "KMG";
    char *unit;
    uint64_t number = g_ascii_strtoull(text, &unit, 10);
    const char *prefix = *unit ? strchr(prefixes, g_ascii_toupper(*unit)) : nullptr;
    unsigned shift = prefix ? 10 * (unsigned)(prefix - prefixes + 1) : 0;

    if (prefix)
        unit += g_ascii_strcasecmp(unit + 1, "iB") == 0 ? 2 : 1;
    if (!g_ascii_isdigit(*text) || (*unit && g_ascii_strcasecmp(unit, "B") != 0))
        return input_error(error, "'%s' is not a size such as 4096, 64K or 2M", text);
    if (number >= UINT64_C(1) << (50 - shift))
        return input_error(error, "'%s' is a petabyte or more", text);
    *bytes = number << shift;
    return true;
}
