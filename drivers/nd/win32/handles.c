/* Events, threads, files and completion ports. One lock and one condition serve them all. */
#include "drivers/nd/common/table.h"
#include "drivers/nd/include/ndstatus.h"
#include "drivers/nd/include/ndwin32_provider.h"

#include <errno.h>
#include <sys/queue.h>
#include <time.h>

enum handle_kind {
    HANDLE_EVENT, /* A thread is an event too, which its end sets. */
    HANDLE_FILE,
    HANDLE_PORT,
};

enum {
    HANDLE_BITS = 30,
    /* In OVERLAPPED's hEvent, this asks for no packet on the completion port. */
    NO_PACKET_BIT = 1,
};

struct packet {
    STAILQ_ENTRY(packet) link;
    OVERLAPPED *overlapped;
    ULONG_PTR key;
    DWORD bytes;
    HRESULT status;
};

struct handle {
    enum handle_kind kind;
    bool signalled, manual_reset;
    HANDLE port; /* A file's. */
    ULONG_PTR key;
    STAILQ_HEAD(, packet) packets;
};

struct thread_start {
    LPTHREAD_START_ROUTINE routine;
    void *parameter;
    HANDLE handle;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct table handles;

static uint32_t number_of(HANDLE handle)
{
    return (uintptr_t)handle >> 2 >> HANDLE_BITS ? 0 : (uintptr_t)handle >> 2;
}

static struct handle *find(HANDLE handle, enum handle_kind kind)
{
    struct handle *found = table_find(&handles, number_of(handle));

    return found && found->kind == kind ? found : nullptr;
}

/* Unlocks, and returns whether the call succeeded. */
static BOOL leave(DWORD error)
{
    pthread_mutex_unlock(&mutex);
    if (error)
        SetLastError(error);
    return !error;
}

static HANDLE create(struct handle model)
{
    struct handle *handle = malloc(sizeof *handle);

    pthread_mutex_lock(&mutex);
    uintptr_t number = handle ? table_add(&handles, handle, HANDLE_BITS) : 0;

    if (number) {
        *handle = model;
        STAILQ_INIT(&handle->packets);
    } else {
        free(handle);
    }
    leave(number ? 0 : ERROR_NOT_ENOUGH_MEMORY);
    return (HANDLE)(number << 2);
}

BOOL CloseHandle(HANDLE handle)
{
    pthread_mutex_lock(&mutex);
    struct handle *found = table_find(&handles, number_of(handle));

    if (!found)
        return leave(ERROR_INVALID_HANDLE);
    for (struct packet *packet = STAILQ_FIRST(&found->packets), *next; packet; packet = next) {
        next = STAILQ_NEXT(packet, link);
        free(packet);
    }
    table_remove(&handles, number_of(handle));
    free(found);
    pthread_cond_broadcast(&changed);
    return leave(0);
}

HANDLE CreateEvent(void *attributes, BOOL manual_reset, BOOL signalled, const void *name)
{
    if (!name)
        return create(
            (struct handle){.kind = HANDLE_EVENT, .signalled = signalled, .manual_reset = manual_reset});
    SetLastError(ERROR_NOT_SUPPORTED);
    return nullptr;
}

static DWORD change_event(HANDLE handle, bool signalled)
{
    struct handle *event = find(handle, HANDLE_EVENT);

    if (!event)
        return ERROR_INVALID_HANDLE;
    event->signalled = signalled;
    if (signalled)
        pthread_cond_broadcast(&changed);
    return 0;
}

BOOL SetEvent(HANDLE event)
{
    pthread_mutex_lock(&mutex);
    return leave(change_event(event, true));
}

BOOL ResetEvent(HANDLE event)
{
    pthread_mutex_lock(&mutex);
    return leave(change_event(event, false));
}

static void *run_thread(void *argument)
{
    struct thread_start start = *(struct thread_start *)argument;

    free(argument);
    start.routine(start.parameter);
    SetEvent(start.handle);
    return nullptr;
}

HANDLE CreateThread(void *attributes, SIZE_T stack_bytes, LPTHREAD_START_ROUTINE routine, void *parameter,
                    DWORD flags, DWORD *thread_id)
{
    HANDLE handle = CreateEvent(nullptr, TRUE, FALSE, nullptr);
    struct thread_start *start = malloc(sizeof *start);
    pthread_t thread;

    if (start)
        *start = (struct thread_start){routine, parameter, handle};
    if (flags || !handle || !start || pthread_create(&thread, nullptr, run_thread, start)) {
        free(start);
        CloseHandle(handle);
        SetLastError(flags ? ERROR_NOT_SUPPORTED : ERROR_NOT_ENOUGH_MEMORY);
        return nullptr;
    }
    pthread_detach(thread);
    if (thread_id)
        *thread_id = number_of(handle);
    return handle;
}

static struct timespec deadline_after(DWORD milliseconds)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    long long nanoseconds = now.tv_nsec + milliseconds * 1000000LL;

    return (struct timespec){now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
}

/* False once the time is up. */
static bool await_change(DWORD milliseconds, const struct timespec *deadline)
{
    if (milliseconds == INFINITE)
        return !pthread_cond_wait(&changed, &mutex);
    return milliseconds && pthread_cond_clockwait(&changed, &mutex, CLOCK_MONOTONIC, deadline) != ETIMEDOUT;
}

static DWORD take_events(DWORD count, const HANDLE *events, bool all)
{
    DWORD first = count, signalled = 0;

    for (DWORD i = count; i--;) {
        const struct handle *event = find(events[i], HANDLE_EVENT);

        if (!event)
            return WAIT_FAILED;
        signalled += event->signalled;
        first = event->signalled ? i : first;
    }
    if (signalled < (all ? count : 1))
        return WAIT_TIMEOUT;
    for (DWORD i = first; i < (all ? count : first + 1); i++)
        find(events[i], HANDLE_EVENT)->signalled = find(events[i], HANDLE_EVENT)->manual_reset;
    return WAIT_OBJECT_0 + first;
}

DWORD WaitForMultipleObjects(DWORD count, const HANDLE *events, BOOL all, DWORD milliseconds)
{
    struct timespec deadline = deadline_after(milliseconds);
    DWORD result = WAIT_FAILED;

    pthread_mutex_lock(&mutex);
    while (count && (result = take_events(count, events, all)) == WAIT_TIMEOUT &&
           await_change(milliseconds, &deadline))
        ;
    leave(result == WAIT_FAILED ? ERROR_INVALID_HANDLE : 0);
    return result;
}

DWORD WaitForSingleObject(HANDLE handle, DWORD milliseconds)
{
    return WaitForMultipleObjects(1, &handle, FALSE, milliseconds);
}

HANDLE CreateIoCompletionPort(HANDLE file, HANDLE port, ULONG_PTR key, DWORD threads)
{
    HANDLE made = port ? nullptr : create((struct handle){.kind = HANDLE_PORT});

    if (file == INVALID_HANDLE_VALUE && !port)
        return made;
    port = port ? port : made;
    pthread_mutex_lock(&mutex);
    struct handle *found = find(file, HANDLE_FILE);

    if (found && !found->port && find(port, HANDLE_PORT)) {
        found->port = port;
        found->key = key;
        leave(0);
        return port;
    }
    leave(0);
    CloseHandle(made);
    SetLastError(ERROR_INVALID_PARAMETER);
    return nullptr;
}

static DWORD queue_packet(HANDLE handle, struct packet model)
{
    struct handle *port = find(handle, HANDLE_PORT);
    struct packet *packet = port ? malloc(sizeof *packet) : nullptr;

    if (!packet)
        return port ? ERROR_NOT_ENOUGH_MEMORY : ERROR_INVALID_HANDLE;
    *packet = model;
    STAILQ_INSERT_TAIL(&port->packets, packet, link);
    pthread_cond_broadcast(&changed);
    return 0;
}

BOOL PostQueuedCompletionStatus(HANDLE port, DWORD bytes, ULONG_PTR key, OVERLAPPED *overlapped)
{
    pthread_mutex_lock(&mutex);
    return leave(queue_packet(port, (struct packet){.overlapped = overlapped, .key = key, .bytes = bytes}));
}

BOOL GetQueuedCompletionStatus(HANDLE handle, DWORD *bytes, ULONG_PTR *key, OVERLAPPED **overlapped,
                               DWORD milliseconds)
{
    struct timespec deadline = deadline_after(milliseconds);

    *overlapped = nullptr;
    pthread_mutex_lock(&mutex);
    struct handle *port = find(handle, HANDLE_PORT);

    if (!port)
        return leave(ERROR_INVALID_HANDLE);
    while (STAILQ_EMPTY(&port->packets)) {
        if (!await_change(milliseconds, &deadline))
            return leave(WAIT_TIMEOUT);
        if (!(port = find(handle, HANDLE_PORT)))
            return leave(ERROR_ABANDONED_WAIT_0);
    }
    struct packet *packet = STAILQ_FIRST(&port->packets);
    HRESULT status = packet->status;

    STAILQ_REMOVE_HEAD(&port->packets, link);
    *bytes = packet->bytes;
    *key = packet->key;
    *overlapped = packet->overlapped;
    free(packet);
    return leave(SUCCEEDED(status) ? 0 : status == ND_CANCELED ? ERROR_OPERATION_ABORTED : ERROR_GEN_FAILURE);
}

HANDLE NdWin32CreateFile(void)
{
    return create((struct handle){.kind = HANDLE_FILE});
}

BOOL NdWin32IsFile(HANDLE handle)
{
    pthread_mutex_lock(&mutex);
    return leave(find(handle, HANDLE_FILE) ? 0 : ERROR_INVALID_HANDLE);
}

void NdWin32BeginRequest(OVERLAPPED *overlapped)
{
    pthread_mutex_lock(&mutex);
    change_event(overlapped->hEvent, false);
    overlapped->InternalHigh = 0;
    __atomic_store_n(&overlapped->Internal, ND_PENDING, __ATOMIC_RELAXED);
    leave(0);
}

void NdWin32CompleteRequest(HANDLE file, OVERLAPPED *overlapped, HRESULT status)
{
    HANDLE event = overlapped->hEvent;

    pthread_mutex_lock(&mutex);
    const struct handle *found = find(file, HANDLE_FILE);

    /* From here on its owner may free it. Pairs with HasOverlappedIoCompleted(). */
    __atomic_store_n(&overlapped->Internal, (ULONG)status, __ATOMIC_RELEASE);
    change_event(event, true);
    if (found && found->port && !((uintptr_t)event & NO_PACKET_BIT))
        queue_packet(found->port,
                     (struct packet){.overlapped = overlapped, .key = found->key, .status = status});
    leave(0);
}
