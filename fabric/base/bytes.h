/* Big-endian fields of wire formats, at any alignment. Needs libc alone. */
#pragma once

#include <stdint.h>

/* Returns the byte after the field. */
static inline uint8_t *store_be(uint8_t *at, uint64_t value, unsigned bytes)
{
    for (unsigned i = 0; i < bytes; i++)
        at[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
    return at + bytes;
}

static inline uint64_t load_be(const uint8_t *at, unsigned bytes)
{
    uint64_t value = 0;

    for (unsigned i = 0; i < bytes; i++)
        value = value << 8 | at[i];
    return value;
}
