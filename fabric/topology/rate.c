#include "fabric/base/input_error.h"
#include "fabric/topology/scan.h"
#include "fabric/topology/topology.h"

#include <assert.h>

static const struct {
    const char *name, *lane_name;
    uint64_t lane_bits_per_s;
} speeds[SPEED_COUNT] = {
    /* 8b/10b coding up to QDR, then 64b/66b. From EDR on, the nominal rate is what is left after coding. */
    [SPEED_SDR] = {"SDR", "2.5G", 2000000000},
    [SPEED_DDR] = {"DDR", "5G", 4000000000},
    [SPEED_QDR] = {"QDR", "10G", 8000000000},
    [SPEED_FDR10] = {"FDR10", "FDR10", 10000000000},
    [SPEED_FDR] = {"FDR", "14G", 14062500000 * 64 / 66},
    [SPEED_EDR] = {"EDR", "25G", 25000000000},
    [SPEED_HDR] = {"HDR", "50G", 50000000000},
    [SPEED_NDR] = {"NDR", "100G", 100000000000},
    [SPEED_XDR] = {"XDR", "200G", 200000000000},
};

bool scan_width(char **at, uint8_t *lanes)
{
    char *next = *at;
    uint32_t count;

    if (!scan_number(&next, &count) || (*next != 'x' && *next != 'X'))
        return false;
    if (count != 1 && count != 2 && count != 4 && count != 8 && count != 12)
        return false;
    *lanes = (uint8_t)count;
    *at = next + 1;
    return true;
}

bool scan_speed(char **at, uint8_t *speed)
{
    char *word = skip_blanks(*at);
    size_t length = 0;

    while (g_ascii_isalnum(word[length]) || word[length] == '.')
        length++;
    for (unsigned i = 0; i < SPEED_COUNT; i++) {
        const char *name = g_ascii_isdigit(*word) ? speeds[i].lane_name : speeds[i].name;

        if (length && g_ascii_strncasecmp(word, name, length) == 0 && !name[length]) {
            *speed = (uint8_t)i;
            *at = word + length;
            return true;
        }
    }
    return false;
}

bool link_rate_parse(const char *text, struct link_rate *rate, GError **error)
{
    char *at = (char *)text;
    struct link_rate parsed = {.lanes = 4};

    scan_width(&at, &parsed.lanes);
    /* "100G" would mean the link to most people and a lane to IBDM. */
    if (g_ascii_isdigit(*skip_blanks(at)) || !scan_speed(&at, &parsed.speed) || *at)
        return input_error(
            error,
            "'%s' is no link rate: give 1x, 2x, 4x, 8x or 12x, then SDR, DDR, QDR, FDR10, FDR, "
            "EDR, HDR, NDR or XDR",
            text);
    *rate = parsed;
    return true;
}

const char *link_speed_name(enum link_speed speed)
{
    assert(speed < SPEED_COUNT);
    return speeds[speed].name;
}

const char *link_speed_lane_name(enum link_speed speed)
{
    assert(speed < SPEED_COUNT);
    return speeds[speed].lane_name;
}

uint64_t link_rate_bits_per_s(struct link_rate rate)
{
    assert(rate.speed < SPEED_COUNT);
    return rate.lanes * speeds[rate.speed].lane_bits_per_s;
}
