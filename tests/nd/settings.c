/* Uses a connection, and prints what settings.sh needs to tell whether a setting took effect. */
#include "tests/nd/pair.h"

#include <dlfcn.h>
#include <myriexpress.h>
#include <sched.h>
#include <sys/resource.h>

enum {
    MESSAGE_BYTES = 100000,
    IDLE_MS = 100,
};

static thread_local unsigned polls, polls_before_sleep;
static thread_local bool slept;
static _Atomic unsigned rendezvous;
static _Atomic bool main_has_slept;

#define REAL(name) ((typeof(name) *)dlsym(RTLD_NEXT, #name))

/* These three stand between the provider and MX, to count what it does there. */
mx_return_t mx_test_any(mx_endpoint_t endpoint, uint64_t match, uint64_t mask, mx_status_t *status,
                        uint32_t *result)
{
    mx_return_t code = REAL(mx_test_any)(endpoint, match, mask, status, result);

    polls += !*result;
    return code;
}

mx_return_t mx_wait_any(mx_endpoint_t endpoint, uint32_t timeout, uint64_t match, uint64_t mask,
                        mx_status_t *status, uint32_t *result)
{
    if (!slept)
        polls_before_sleep = polls;
    slept = true;
    main_has_slept |= gettid() == getpid();
    return REAL(mx_wait_any)(endpoint, timeout, match, mask, status, result);
}

mx_return_t mx_issend(mx_endpoint_t endpoint, mx_segment_t *segments, uint32_t count, mx_endpoint_addr_t to,
                      uint64_t match, void *context, mx_request_t *request)
{
    rendezvous += count > 0;
    return REAL(mx_issend)(endpoint, segments, count, to, match, context, request);
}

static long idle_wakeups, idle_cpu_us;

/* Counts how often any thread runs while the main one is blocked, and then ends its wait. */
static DWORD watch_idling(void *unused)
{
    struct rusage before, after;

    while (!main_has_slept)
        Sleep(1);
    Sleep(IDLE_MS / 4);
    getrusage(RUSAGE_SELF, &before);
    Sleep(IDLE_MS);
    getrusage(RUSAGE_SELF, &after);
    idle_wakeups = after.ru_nvcsw - before.ru_nvcsw;
    idle_cpu_us =
        (after.ru_utime.tv_sec + after.ru_stime.tv_sec - before.ru_utime.tv_sec - before.ru_stime.tv_sec) *
            1000000 +
        after.ru_utime.tv_usec + after.ru_stime.tv_usec - before.ru_utime.tv_usec - before.ru_stime.tv_usec;
    return CALL(active.cq, CancelOverlappedRequests);
}

int main(void)
{
    ND2_ADAPTER_INFO info;
    cpu_set_t processors;

    pair_open(nullptr);
    pair_connect(0);
    post_receive(&passive, MESSAGE_BYTES);
    post_send(&active, MESSAGE_BYTES, 0);
    next_result(&passive, ND_SUCCESS, Nd2RequestTypeReceive);
    next_result(&active, ND_SUCCESS, Nd2RequestTypeSend);

    polls = 0;
    slept = false;
    main_has_slept = false;
    HRESULT status = CALL(active.cq, Notify, ND_CQ_NOTIFY_ANY, &active.overlapped);
    HANDLE watcher = CreateThread(nullptr, 0, watch_idling, nullptr, 0, nullptr);

    EXPECT(finish(&active, status), ND_CANCELED);
    WaitForSingleObject(watcher, INFINITE);
    CloseHandle(watcher);

    OK(CALL(active.adapter, Query, &info, &(ULONG){sizeof info}));
    sched_getaffinity(0, sizeof processors, &processors);
    printf("spins=%u threshold=%u zero_copy=%u processors=%d address=%s idle_wakeups=%ld idle_cpu_us=%ld\n",
           polls_before_sleep, info.LargeRequestThreshold, rendezvous, CPU_COUNT(&processors),
           inet_ntoa(listening_address.sin_addr), idle_wakeups, idle_cpu_us);
    return pair_close(nullptr);
}
