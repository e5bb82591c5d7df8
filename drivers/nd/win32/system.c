/* Time, processors, the heap and Winsock. */
#include "drivers/nd/include/winsock2.h"

#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define SECOND_NS 1000000000LL
#define FILETIME_TICKS_PER_SECOND 10000000ULL

static thread_local DWORD last_error;

DWORD GetLastError(void)
{
    return last_error;
}

void SetLastError(DWORD error)
{
    last_error = error;
}

void InitializeCriticalSection(CRITICAL_SECTION *section)
{
    *section = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

BOOL QueryPerformanceCounter(LARGE_INTEGER *count)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    count->QuadPart = now.tv_sec * SECOND_NS + now.tv_nsec;
    return TRUE;
}

BOOL QueryPerformanceFrequency(LARGE_INTEGER *frequency)
{
    frequency->QuadPart = SECOND_NS;
    return TRUE;
}

DWORD GetTickCount(void)
{
    LARGE_INTEGER now;

    QueryPerformanceCounter(&now);
    return (DWORD)(now.QuadPart / 1000000);
}

static void store_time(FILETIME *time, unsigned long long clock_ticks)
{
    unsigned long long ticks = clock_ticks * (FILETIME_TICKS_PER_SECOND / sysconf(_SC_CLK_TCK));

    if (time)
        memcpy(time, &(FILETIME){(DWORD)ticks, (DWORD)(ticks >> 32)}, sizeof *time);
}

/* Windows counts idle time as kernel time too. */
BOOL GetSystemTimes(FILETIME *idle, FILETIME *kernel, FILETIME *user)
{
    enum {
        USER,
        NICE,
        SYSTEM,
        IDLE,
        IO_WAIT,
        IRQ,
        SOFT_IRQ,
        COLUMNS
    };
    unsigned long long ticks[COLUMNS];
    char line[256], *cursor = line + strlen("cpu");
    FILE *file = fopen("/proc/stat", "re");
    BOOL read = file && fgets(line, sizeof line, file);

    if (file)
        fclose(file);
    if (!read) {
        SetLastError(ERROR_GEN_FAILURE);
        return FALSE;
    }
    for (unsigned i = 0; i < COLUMNS; i++)
        ticks[i] = strtoull(cursor, &cursor, 10);
    store_time(idle, ticks[IDLE] + ticks[IO_WAIT]);
    store_time(kernel, ticks[IDLE] + ticks[IO_WAIT] + ticks[SYSTEM] + ticks[IRQ] + ticks[SOFT_IRQ]);
    store_time(user, ticks[USER] + ticks[NICE]);
    return TRUE;
}

void GetSystemInfo(SYSTEM_INFO *info)
{
    DWORD processors = sysconf(_SC_NPROCESSORS_ONLN), page_bytes = sysconf(_SC_PAGESIZE);

    *info = (SYSTEM_INFO){
        .dwPageSize = page_bytes,
        .dwActiveProcessorMask =
            processors < sizeof(DWORD_PTR) * CHAR_BIT ? ((DWORD_PTR)1 << processors) - 1 : SIZE_MAX,
        .dwNumberOfProcessors = processors,
        .dwAllocationGranularity = page_bytes,
    };
}

DWORD GetCurrentProcessId(void)
{
    return getpid();
}

void Sleep(DWORD milliseconds)
{
    struct timespec left = {milliseconds / 1000, milliseconds % 1000 * 1000000L};

    if (!milliseconds)
        sched_yield();
    if (milliseconds == INFINITE)
        for (;;)
            pause();
    while (milliseconds && nanosleep(&left, &left) && errno == EINTR)
        ;
}

HANDLE GetProcessHeap(void)
{
    static char heap;

    return &heap;
}

void *HeapAlloc(HANDLE heap, DWORD flags, SIZE_T bytes)
{
    return flags & HEAP_ZERO_MEMORY ? calloc(1, bytes) : malloc(bytes);
}

BOOL HeapFree(HANDLE heap, DWORD flags, void *memory)
{
    free(memory);
    return TRUE;
}

int WSAStartup(WORD version, WSADATA *data)
{
    if (!data)
        return WSAEFAULT;
    *data = (WSADATA){.wVersion = version, .wHighVersion = MAKEWORD(2, 2)};
    return 0;
}

int WSACleanup(void)
{
    return 0;
}

static INT socket_error(DWORD error)
{
    SetLastError(error);
    return SOCKET_ERROR;
}

INT WSAStringToAddressA(const char *text, INT family, void *protocol, struct sockaddr *address, INT *bytes)
{
    struct sockaddr_in parsed = {.sin_family = AF_INET};
    char host[INET_ADDRSTRLEN] = "";
    size_t host_length = strcspn(text, ":");
    const char *digits = text + host_length + (text[host_length] == ':');
    unsigned long port = strtoul(digits, nullptr, 10);

    if (host_length < sizeof host)
        memcpy(host, text, host_length);
    if (family != AF_INET || inet_pton(AF_INET, host, &parsed.sin_addr) != 1 || port > UINT16_MAX ||
        digits[strspn(digits, "0123456789")])
        return socket_error(WSAEINVAL);
    INT room = *bytes;

    *bytes = sizeof parsed;
    if (room < *bytes)
        return socket_error(WSAEFAULT);
    parsed.sin_port = htons(port);
    memcpy(address, &parsed, sizeof parsed);
    return 0;
}

INT WSAStringToAddressW(const wchar_t *text, INT family, void *protocol, struct sockaddr *address, INT *bytes)
{
    char narrow[sizeof "255.255.255.255:65535"];

    if (wcstombs(narrow, text, sizeof narrow) >= sizeof narrow)
        return socket_error(WSAEINVAL);
    return WSAStringToAddressA(narrow, family, protocol, address, bytes);
}
