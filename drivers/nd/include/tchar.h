/* Microsoft's C library as a Unicode program sees it: wide arguments, and its own dialect of printf. */
#pragma once

#include "windows.h"

#include <errno.h>
#include <stdio.h>

#define _T(text) L##text
#define TEXT _T
#define _TEXT _T

#define _tcscmp wcscmp
#define _tcslen wcslen
#define _tcsicmp wcscasecmp
#define _wcsicmp wcscasecmp
#define _ttol(text) wcstol(text, NULL, 10)
#define _ttoi(text) ((int)_ttol(text))
#define _tprintf wprintf
#define _tfreopen _wfreopen

/* Like Microsoft's, it leaves the standard streams open. It only flushes the others. */
#define _fcloseall() fflush(NULL)

WINBASEAPI FILE *_wfreopen(const wchar_t *path, const wchar_t *mode, FILE *stream);
WINBASEAPI int wcscpy_s(wchar_t *to, size_t room, const wchar_t *from);

#ifdef __cplusplus
extern "C++" template <size_t room> int wcscpy_s(wchar_t (&to)[room], const wchar_t *from)
{
    return wcscpy_s(to, room, from);
}
#endif

/*
 * These know %I64d, %Id and %S, take %ld for 32 bits and, in the wide one, %s for a wide string. Both write
 * bytes, so a program can mix them on one stream.
 */
WINBASEAPI int NdWin32Printf(const char *format, ...);
WINBASEAPI int NdWin32WidePrintf(const wchar_t *format, ...);
#undef printf
#undef wprintf
#define printf NdWin32Printf
#define wprintf NdWin32WidePrintf
#ifdef __cplusplus
extern "C++" {
namespace std
{
using ::NdWin32Printf;
using ::NdWin32WidePrintf;
} // namespace std
}
#endif

WINBASEAPI int NdWin32CallWideMain(int argc, char **argv, int (*wide_main)(int, wchar_t **));

/* `int _tmain(int argc, TCHAR *argv[]) { ... }` also defines the main() that calls it. */
#define _tmain(...)                                                                                          \
    wmain(__VA_ARGS__);                                                                                      \
    int main(int count, char **words)                                                                        \
    {                                                                                                        \
        return NdWin32CallWideMain(count, words, (int (*)(int, wchar_t **))(void (*)(void))wmain);           \
    }                                                                                                        \
    int wmain(__VA_ARGS__)
