/* As much of Win32 as Network Direct programs use. Link with -lndwin32. */
#pragma once

#include "sal.h"

#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#ifdef __cplusplus
#define EXTERN_C extern "C"
#else
#define EXTERN_C extern
#endif
#define WINBASEAPI EXTERN_C __attribute__((visibility("default")))

#define __cdecl
#define __stdcall
#define __declspec(attribute)
#define __forceinline __inline__
#define WINAPI
#define CALLBACK
#define VOID void
#define CONST const

/* As on 64-bit Windows, LONG has 32 bits. */
typedef int BOOL, INT;
typedef unsigned UINT;
typedef char CHAR, *LPSTR;
typedef const char *LPCSTR;
typedef wchar_t WCHAR, TCHAR, *LPWSTR, *LPTSTR;
typedef const wchar_t *LPCWSTR, *LPCTSTR;
typedef uint8_t BYTE, UCHAR, UINT8, BOOLEAN;
typedef int16_t SHORT, INT16;
typedef uint16_t WORD, USHORT, UINT16;
typedef int32_t LONG, INT32, HRESULT, NTSTATUS;
typedef uint32_t ULONG, DWORD, UINT32, *PULONG, *LPDWORD;
typedef long long LONGLONG, LONG64, INT64;
typedef unsigned long long ULONGLONG, ULONG64, UINT64, DWORD64;
typedef size_t SIZE_T, ULONG_PTR, UINT_PTR, DWORD_PTR, KAFFINITY, *PULONG_PTR;
typedef ptrdiff_t SSIZE_T, LONG_PTR, INT_PTR;
typedef void *PVOID, *LPVOID, *HANDLE;
typedef const void *LPCVOID;

#define DECLARE_HANDLE(name) typedef struct name##__ *name

typedef union _LARGE_INTEGER {
    __extension__ struct {
        DWORD LowPart;
        LONG HighPart;
    };
    LONGLONG QuadPart;
} LARGE_INTEGER;

/* Programs read it through a pointer to LONGLONG. */
typedef struct __attribute__((may_alias)) _FILETIME {
    DWORD dwLowDateTime;
    DWORD dwHighDateTime;
} FILETIME;

typedef struct _SYSTEM_INFO {
    DWORD dwPageSize;
    DWORD_PTR dwActiveProcessorMask;
    DWORD dwNumberOfProcessors;
    DWORD dwAllocationGranularity;
} SYSTEM_INFO;

typedef struct _OVERLAPPED {
    ULONG_PTR Internal; /* The status. */
    ULONG_PTR InternalHigh;
    __extension__ union {
        __extension__ struct {
            DWORD Offset;
            DWORD OffsetHigh;
        };
        void *Pointer;
    };
    HANDLE hEvent;
} OVERLAPPED, *LPOVERLAPPED;

typedef pthread_mutex_t CRITICAL_SECTION;
typedef DWORD (*LPTHREAD_START_ROUTINE)(void *parameter);

#define FALSE 0
#define TRUE 1
#define INFINITE 0xffffffffU
#define MAX_PATH 260
#define INVALID_HANDLE_VALUE ((HANDLE)-1)
#define HEAP_ZERO_MEMORY 0x8

#define S_OK ((HRESULT)0)
#define S_FALSE ((HRESULT)1)
#define E_NOTIMPL ((HRESULT)0x80004001)
#define E_NOINTERFACE ((HRESULT)0x80004002)
#define E_POINTER ((HRESULT)0x80004003)
#define E_FAIL ((HRESULT)0x80004005)
#define E_OUTOFMEMORY ((HRESULT)0x8007000E)
#define E_INVALIDARG ((HRESULT)0x80070057)
#define CLASS_E_NOAGGREGATION ((HRESULT)0x80040110)
#define SUCCEEDED(result) ((HRESULT)(result) >= 0)
#define FAILED(result) ((HRESULT)(result) < 0)
#define HRESULT_FROM_WIN32(error) ((HRESULT)((error) ? 0x80070000 | ((error) & 0xffff) : 0))

#define ERROR_SUCCESS 0
#define NO_ERROR 0
#define ERROR_INVALID_HANDLE 6
#define ERROR_NOT_ENOUGH_MEMORY 8
#define ERROR_GEN_FAILURE 31
#define ERROR_NOT_SUPPORTED 50
#define ERROR_INVALID_PARAMETER 87
#define ERROR_ABANDONED_WAIT_0 735
#define ERROR_OPERATION_ABORTED 995
#define WAIT_OBJECT_0 0U
#define WAIT_TIMEOUT 258U
#define WAIT_FAILED 0xffffffffU

#define MAKEWORD(low, high) ((WORD)((BYTE)(low) | (BYTE)(high) << 8))
#define RtlZeroMemory(address, bytes) memset(address, 0, bytes)
#define ZeroMemory RtlZeroMemory
#define CopyMemory memcpy
#define _countof(array) (sizeof(array) / sizeof((array)[0]))
#define ARRAYSIZE _countof
#define UNREFERENCED_PARAMETER(name) ((void)(name))
#define CONTAINING_RECORD(address, type, field) ((type *)((char *)(address) - offsetof(type, field)))
#define HasOverlappedIoCompleted(overlapped)                                                                 \
    (__atomic_load_n(&(overlapped)->Internal, __ATOMIC_ACQUIRE) != 0x103)

#ifndef NOMINMAX
#define min(a, b) ((a) < (b) ? (a) : (b))
#define max(a, b) ((a) > (b) ? (a) : (b))
#endif

#define InterlockedIncrement(target) __sync_add_and_fetch(target, 1)
#define InterlockedDecrement(target) __sync_sub_and_fetch(target, 1)
#define InterlockedExchangeAdd(target, value) __sync_fetch_and_add(target, value)
#define InterlockedExchangeAdd64 InterlockedExchangeAdd
#define InterlockedExchange(target, value) __atomic_exchange_n(target, value, __ATOMIC_SEQ_CST)
#define InterlockedCompareExchange(target, value, expected)                                                  \
    __sync_val_compare_and_swap(target, expected, value)
#define MemoryBarrier __sync_synchronize

#define EnterCriticalSection pthread_mutex_lock
#define LeaveCriticalSection pthread_mutex_unlock
#define DeleteCriticalSection pthread_mutex_destroy
WINBASEAPI void InitializeCriticalSection(CRITICAL_SECTION *section);

WINBASEAPI DWORD GetLastError(void);
WINBASEAPI void SetLastError(DWORD error);

WINBASEAPI BOOL QueryPerformanceCounter(LARGE_INTEGER *count);
WINBASEAPI BOOL QueryPerformanceFrequency(LARGE_INTEGER *frequency);
WINBASEAPI DWORD GetTickCount(void);
WINBASEAPI BOOL GetSystemTimes(FILETIME *idle, FILETIME *kernel, FILETIME *user);
WINBASEAPI void GetSystemInfo(SYSTEM_INFO *info);
WINBASEAPI DWORD GetCurrentProcessId(void);
WINBASEAPI void Sleep(DWORD milliseconds);

WINBASEAPI HANDLE GetProcessHeap(void);
WINBASEAPI void *HeapAlloc(HANDLE heap, DWORD flags, SIZE_T bytes);
WINBASEAPI BOOL HeapFree(HANDLE heap, DWORD flags, void *memory);

/* Events cannot have names. */
WINBASEAPI HANDLE CreateEvent(void *attributes, BOOL manual_reset, BOOL signalled, const void *name);
WINBASEAPI BOOL SetEvent(HANDLE event);
WINBASEAPI BOOL ResetEvent(HANDLE event);
WINBASEAPI HANDLE CreateThread(void *attributes, SIZE_T stack_bytes, LPTHREAD_START_ROUTINE routine,
                               void *parameter, DWORD flags, DWORD *thread_id);
WINBASEAPI DWORD WaitForSingleObject(HANDLE handle, DWORD milliseconds);
WINBASEAPI DWORD WaitForMultipleObjects(DWORD count, const HANDLE *handles, BOOL all, DWORD milliseconds);
WINBASEAPI BOOL CloseHandle(HANDLE handle);

WINBASEAPI HANDLE CreateIoCompletionPort(HANDLE file, HANDLE port, ULONG_PTR key, DWORD threads);
WINBASEAPI BOOL GetQueuedCompletionStatus(HANDLE port, DWORD *bytes, ULONG_PTR *key, OVERLAPPED **overlapped,
                                          DWORD milliseconds);
WINBASEAPI BOOL PostQueuedCompletionStatus(HANDLE port, DWORD bytes, ULONG_PTR key, OVERLAPPED *overlapped);
