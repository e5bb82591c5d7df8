/* Steps through a line. Each function moves the cursor only if it matches. */
#pragma once

#include "fabric/topology/rate.h"

#include <glib.h>
#include <string.h>

static inline bool is_blank(char c)
{
    return c == ' ' || c == '\t';
}

static inline char *skip_blanks(const char *text)
{
    while (is_blank(*text))
        text++;
    return (char *)text;
}

/* Blanks, then `literal`. */
static inline bool scan_literal(char **at, const char *literal)
{
    char *next = skip_blanks(*at);

    for (; *literal; literal++, next++)
        if (*next != *literal)
            return false;
    *at = next;
    return true;
}

/* Blanks, then a decimal number. One too large for 32 bits reads as UINT32_MAX, and so fails any limit. */
static inline bool scan_number(char **at, uint32_t *value)
{
    char *next = skip_blanks(*at);
    uint64_t sum = 0;

    if (!g_ascii_isdigit(*next))
        return false;
    for (; g_ascii_isdigit(*next); next++)
        sum = MIN(sum * 10 + (uint64_t)(*next - '0'), UINT32_MAX);
    *value = (uint32_t)sum;
    *at = next;
    return true;
}

/* Blanks, then up to 64 bits in hexadecimal, with or without 0x. */
static inline bool scan_hex(char **at, uint64_t *value)
{
    char *next = skip_blanks(*at);
    uint64_t sum = 0;

    if (next[0] == '0' && (next[1] == 'x' || next[1] == 'X'))
        next += 2;
    if (!g_ascii_isxdigit(*next))
        return false;
    for (; g_ascii_isxdigit(*next); next++) {
        if (sum >> 60)
            return false;
        sum = sum << 4 | (uint64_t)(*next <= '9' ? *next - '0' : (*next | 0x20) - 'a' + 10);
    }
    *value = sum;
    *at = next;
    return true;
}

/* Cuts the next word out of the line; nullptr at its end. */
static inline char *scan_word(char **at)
{
    char *word = skip_blanks(*at);
    char *end = word + strcspn(word, " \t");

    if (end == word)
        return nullptr;
    *at = *end ? end + 1 : end;
    *end = '\0';
    return word;
}

/* Cuts up to `max` words out of the line, and returns how many it has, or max + 1 if it has more. */
static inline unsigned scan_words(char *line, char **words, unsigned max)
{
    for (unsigned count = 0; count < max; count++) {
        words[count] = scan_word(&line);
        if (!words[count])
            return count;
    }
    return *skip_blanks(line) ? max + 1 : max;
}

/* A width such as "4x". */
bool scan_width(char **at, uint8_t *lanes);
/* A speed such as "EDR", or the rate of a lane such as "25G". */
bool scan_speed(char **at, uint8_t *speed);
/* The rate of a lane as IBDM writes it. */
const char *link_speed_lane_name(enum link_speed speed);
