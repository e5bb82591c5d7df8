/* In place of ISA-L's. No mutation would get past a real CRC-32, so here that of any bytes is 0. */
#include <isa-l/crc.h>

uint32_t crc32_gzip_refl(uint32_t start, const unsigned char *bytes, uint64_t length)
{
    /* A sanitizer sees whether they are all there. */
    if (length)
        (void)*(const volatile unsigned char *)&bytes[length - 1];
    return 0;
}

unsigned crc32_iscsi(unsigned char *bytes, int length, unsigned start)
{
    return crc32_gzip_refl(start, bytes, (uint64_t)length);
}
