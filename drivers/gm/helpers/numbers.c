/* Checksums, logarithms and random numbers. */
#include "drivers/gm/include/gm.h"

#include <limits.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static constexpr uint32_t CRC32_REFLECTED = 0xedb88320;

/* Apart from the program's rand(). */
static unsigned random_state = 1;

unsigned long gm_crc(void *memory, gm_size_t length)
{
    uint32_t crc = UINT32_MAX;

    for (const uint8_t *byte = memory; length; length--) {
        crc ^= *byte++;
        for (int bit = 0; bit < CHAR_BIT; bit++)
            crc = crc >> 1 ^ (crc & 1 ? CRC32_REFLECTED : 0);
    }
    return ~crc;
}

unsigned long gm_crc_str(const char *text)
{
    return gm_crc((char *)text, strlen(text));
}

unsigned long gm_log2_roundup(unsigned long number)
{
    return number > 1 ? ULONG_WIDTH - (unsigned)__builtin_clzl(number - 1) : 0;
}

void gm_srand(int seed)
{
    random_state = (unsigned)seed;
}

int gm_rand(void)
{
    return rand_r(&random_state);
}

unsigned gm_rand_mod(unsigned modulus)
{
    uint64_t high = (unsigned)gm_rand();

    return modulus ? (unsigned)((high << 31 | (unsigned)gm_rand()) % modulus) : 0;
}
