/* Hashes for GLib's tables. Its own g_int64_hash takes no notice of the upper 32 bits before version 2.76. */
#pragma once

#include <stdint.h>

static inline unsigned hash_64(uint64_t value)
{
    return (unsigned)(((value ^ value >> 32) * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

/* A GHashFunc, to go with g_int64_equal. */
static inline unsigned hash_64_at(const void *value)
{
    return hash_64(*(const uint64_t *)value);
}
