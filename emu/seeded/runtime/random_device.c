/*
 * libstdc++'s std::random_device prefers rdseed and rdrand, which nothing traps, and which only some
 * processors let us hide. Programs draw their first PSNs and their generators' seeds from it.
 */
#include "emu/seeded/runtime/runtime.h"

#include <sys/random.h>

EXPORTED unsigned random_device_draw(void *device) __asm__("_ZNSt13random_device9_M_getvalEv");

unsigned random_device_draw(void *device)
{
    unsigned value = 0;

    /* Through libc, as any guest would, so that the call is dispatched and answered from the seed. */
    while (getrandom(&value, sizeof(value), 0) != sizeof(value))
        ;
    return value;
}
