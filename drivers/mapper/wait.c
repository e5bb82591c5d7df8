#include "drivers/mapper/mapper.h"

enum {
    LOOK_EVERY_NS = 500000
};

bool mapper_wait(struct hal_lanai *lanai, const struct mapper *mapper, bool fresh, uint64_t deadline_ns)
{
    if (mapper->version && !fresh)
        return true;
    uint32_t request = ++((struct mapper *)mapper)->requested;

    hal_lanai_expire(lanai, MAPPER_TIMER);
    while ((int32_t)(mapper->served - request) < 0) {
        if (hal_now_ns() >= deadline_ns)
            return false;
        hal_sleep(LOOK_EVERY_NS);
    }
    return true;
}
