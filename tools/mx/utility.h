/* What the utilities of MX and Network Direct have in common. */
#pragma once

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2
};

/* An option with only a `value` is a switch, which sets it to 1. The others take an argument. */
struct option_rule {
    char letter;
    uint32_t *value;
    uint32_t least, most;
    uint32_t (*parse)(const char *argument, uint32_t value_so_far);
    char **text;
};

/* -h is a request, and anything else a mistake. */
[[noreturn]] static inline void exit_with_usage(int option, const char *usage)
{
    fputs(usage, option == 'h' ? stdout : stderr);
    exit(option == 'h' ? EXIT_SUCCESS : EXIT_USAGE);
}

/* The argument of the option that getopt has just returned. */
static inline uint32_t number_option(int option, uint32_t least, uint32_t most)
{
    char *end;

    errno = 0;
    unsigned long long value = strtoull(optarg, &end, optarg[0] == '0' && optarg[1] == 'x' ? 16 : 10);

    if (!isdigit((unsigned char)*optarg) || *end || errno || value < least || value > most)
        errx(EXIT_USAGE, "-%c %s: expected a number from %u to %u", option, optarg, least, most);
    return value;
}

/* `rules` ends with an empty one. At most `operands` words may be left, from optind on. */
static inline void parse_options(int argc, char **argv, const struct option_rule *rules, int operands,
                                 const char *usage)
{
    char letters[UINT8_MAX] = "h", *end = letters + 1;
    const struct option_rule *rule;

    for (rule = rules; rule->letter; rule++) {
        *end++ = rule->letter;
        if (rule->most || rule->parse || rule->text)
            *end++ = ':';
    }
    for (int option; (option = getopt(argc, argv, letters)) != -1;) {
        for (rule = rules; rule->letter != option; rule++)
            if (!rule->letter)
                exit_with_usage(option, usage);
        if (rule->text)
            *rule->text = optarg;
        else if (rule->parse)
            *rule->value = rule->parse(optarg, *rule->value);
        else
            *rule->value = rule->most ? number_option(option, rule->least, rule->most) : 1;
    }
    if (argc - optind > operands)
        exit_with_usage(0, usage);
}

static inline double now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* Data that differs with the seed, and in which no shift or swap of blocks goes unseen. */
static inline uint8_t pattern_byte(uint32_t seed, uint32_t index)
{
    return (index + seed * 0x10001) * 0x9e3779b1U >> 24;
}

static inline void pattern_fill(uint8_t *data, uint32_t bytes, uint32_t seed)
{
    for (uint32_t i = 0; i < bytes; i++)
        data[i] = pattern_byte(seed, i);
}

/* The index of the first wrong byte, or `bytes`. */
static inline uint32_t pattern_check(const uint8_t *data, uint32_t bytes, uint32_t seed)
{
    uint32_t i = 0;

    while (i < bytes && data[i] == pattern_byte(seed, i))
        i++;
    return i;
}
