#include "drivers/nd/provider/settings.h"

#include "drivers/mx/include/mx_fauxband.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct settings settings;

void warn(const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "ndprov-mx: %s\n", text);
}

static const char *skip_blanks(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    return text;
}

static const char *variable(const char *name)
{
    const char *text = getenv(name);

    return text && *skip_blanks(text) ? skip_blanks(text) : nullptr;
}

static uint32_t number(const char *name, uint32_t least, uint32_t most, uint32_t fallback)
{
    const char *text = variable(name);
    char *end;

    if (!text)
        return fallback;
    errno = 0;
    unsigned long long value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);

    if (isdigit((unsigned char)*text) && !*skip_blanks(end) && !errno && value >= least && value <= most)
        return value;
    warn("%s=%s is not a number from %u to %u; using %u", name, text, least, most, fallback);
    return fallback;
}

/* Any value but 0 sets it. */
static bool is_set(const char *name)
{
    const char *text = variable(name);

    return text && (*text != '0' || *skip_blanks(text + 1));
}

static void read_subnet(void)
{
    const char *text = variable("NDPROV_MX_SUBNET"), *cursor = text;
    uint32_t prefix = 0, mask = 0;

    if (!text)
        return;
    for (int shift = 24; shift >= 0 && isdigit((unsigned char)*cursor); shift -= 8) {
        char *end;
        unsigned long octet = strtoul(cursor, &end, 10);

        if (octet > UINT8_MAX)
            break;
        prefix |= octet << shift;
        mask |= (uint32_t)UINT8_MAX << shift;
        cursor = end + (*end == '.');
    }
    if (*skip_blanks(cursor)) {
        warn("NDPROV_MX_SUBNET=%s is not a dotted prefix such as 192.168.0; using every address", text);
        return;
    }
    settings.subnet = htonl(prefix);
    settings.subnet_mask = htonl(mask);
}

void settings_read(void)
{
    settings = (struct settings){};
    settings.spin_count = number("NDPROV_MX_SPIN_COUNT", 0, UINT32_MAX, 200);
    if (number("NDPROV_MX_BLOCKING", 0, 1, 0))
        settings.spin_count = 0;
    settings.zero_copy_bytes = number("NDPROV_MX_ZCOPY_THRESHOLD", 0, UINT32_MAX, 128 * 1024);
    settings.timeout_ms = number("NDPROV_MX_TIMEOUT", 10, UINT32_MAX, 10000);
    settings.board =
        variable("NDPROV_MX_BOARD") ? number("NDPROV_MX_BOARD", 0, MX_MAX_BOARDS - 1, 0) : ANY_BOARD;
    settings.affinity = is_set("NDPROV_MX_ENABLE_AFFINITY");
    read_subnet();
    if (NDPROV_DEBUG) {
        settings.debug_mask = number("NDPROV_MX_DBG_LEVEL", 0, DEBUG_ALL, 0);
        settings.log_to_stdout = is_set("NDPROV_MX_LOG_STDOUT");
        settings.log_to_file = is_set("NDPROV_MX_LOG_FILE");
    }
}
