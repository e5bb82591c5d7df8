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

/* For getopt's default case: -h is a request, and anything else a mistake. */
static inline _Noreturn void exit_with_usage(int option, const char *usage)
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
