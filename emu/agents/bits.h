/* Fields of a MAD that tables describe. Bits count from the top of byte 0, as the specification has them. */
#pragma once

#include <stdint.h>

static inline uint64_t get_bits(const void *data, unsigned offset, unsigned width)
{
    uint64_t value = 0;

    for (unsigned bit = offset; bit < offset + width; bit++)
        value = value << 1 | (((const uint8_t *)data)[bit / 8] >> (7 - bit % 8) & 1);
    return value;
}

static inline void put_bits(void *data, unsigned offset, unsigned width, uint64_t value)
{
    for (unsigned bit = offset + width; bit-- > offset; value >>= 1) {
        uint8_t *byte = (uint8_t *)data + bit / 8, mask = (uint8_t)(0x80 >> bit % 8);
        *byte = (uint8_t)(value & 1 ? *byte | mask : *byte & ~mask);
    }
}
