#include "fabric/base/duration.h"

#include "fabric/base/input_error.h"

#include <string.h>

/* Ten years: sums of a few such spans cannot overflow. */
#define MAX_NS (3650 * 86400e9)

bool duration_parse(const char *text, uint64_t *ns, GError **error)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6},   {"s", 1e9},
                 {"", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}};
    size_t digits = strspn(text, "0123456789.");
    char *unit;
    double number = g_ascii_strtod(text, &unit);

    for (size_t i = 0; digits && unit == text + digits && i < G_N_ELEMENTS(units); i++) {
        if (strcmp(unit, units[i].name) != 0)
            continue;
        if (number * units[i].ns > MAX_NS)
            return input_error(error, "'%s' is longer than ten years", text);
        *ns = (uint64_t)(number * units[i].ns + 0.5);
        return true;
    }
    return input_error(error, "'%s' is not a duration such as 50us, 200ms, 1.5s or 2m", text);
}
