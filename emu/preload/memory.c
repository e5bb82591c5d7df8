/* Latency-minded programs lock all their memory, which must not fill in the fabric's sparse gigabytes. */
#include "emu/preload/preload.h"

#include <sys/mman.h>

EXPORT int mlockall(int flags)
{
    return REAL(mlockall)(attachment() ? flags | MCL_ONFAULT : flags);
}
