/* time_pm COUNT CONFIG, on the host of node 0. It writes to itself. */
#include "tests/timing/laps.h"

#include <pm.h>

#define MUST(call) assert_int_equal(call, PM_SUCCESS)

static void write_once(pmContext *context, pmAddrHandle to, pmAddrHandle from)
{
    int result;

    while ((result = pmWrite(context, 0, to, from, sizeof(uint64_t))) == ENOBUFS)
        ;
    MUST(result);
    while ((result = pmIsWriteDone(context)) == EBUSY)
        ;
    MUST(result);
}

int main(int argc, char **argv)
{
    size_t count = laps_begin(argc, argv, 2, "COUNT CONFIG");
    pmAddrHandle *handles = calloc(count, sizeof(*handles));
    uint64_t *words = calloc(count, sizeof(*words));
    pmDevice *device;
    pmContext *context;

    MUST(pmOpenDevice("infiniband", 2, (char *[]){"-config", argv[2]}, &device));
    MUST(pmOpenContext(device, 0, &context));
    MUST(pmBindChannel(context, 0));
    lap("open", 1);
    for (size_t i = 0; i < count; i++)
        MUST(pmMLock(context, PM_NODE_ANY, &words[i], sizeof(*words), &handles[i]));
    lap("register", count);
    write_once(context, handles[0], handles[count - 1]);
    lap("connect", 1);
    for (size_t i = 0; i < count; i++)
        write_once(context, handles[count - 1 - i], handles[i]);
    lap("write", count);
    for (size_t i = 0; i < count; i++)
        MUST(pmMUnlock(context, PM_NODE_ANY, &words[i], sizeof(*words)));
    lap("deregister", count);
    MUST(pmCloseContext(context));
    MUST(pmCloseDevice(device));
    lap("close", 1);
    free(words);
    free(handles);
    return 0;
}
