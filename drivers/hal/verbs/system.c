/* system.h on a real machine, apart from the clock. */
#include "drivers/hal/system.h"

#include <sched.h>

enum {
    POLLS_PER_YIELD = 128
};

void hal_idle(unsigned *streak)
{
    if (++*streak % POLLS_PER_YIELD == 0)
        sched_yield();
}

void hal_announce_ready(void)
{
}
