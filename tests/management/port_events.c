/* Prints "ready", and then the name of each asynchronous event of the first adapter. */
#include <infiniband/verbs.h>
#include <stdio.h>

int main(void)
{
    struct ibv_device **devices = ibv_get_device_list(nullptr);
    struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : nullptr;
    struct ibv_async_event event;

    if (!context)
        return 1;
    setvbuf(stdout, nullptr, _IOLBF, 0);
    puts("ready");
    while (ibv_get_async_event(context, &event) == 0) {
        puts(ibv_event_type_str(event.event_type));
        ibv_ack_async_event(&event);
    }
    return 1;
}
