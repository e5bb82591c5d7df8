#include "drivers/hal/system.h"

#include "emu/guest/guest.h"
#include "emu/lanai/shared/calls.h"

void hal_idle(unsigned *streak)
{
    guest_idle(streak);
}

void hal_announce_ready(void)
{
    guest_call(&(struct guest_call){SERVICE_LANAI, LANAI_OP_READY, .one_way = true});
}
