/*
 * The runtime's own copies of what it needs from libc. A sanitizer replaces libc's: it would start up inside
 * our constructor, before the process has joined the run, and be entered again from each of its own calls.
 */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* The same function as vsnprintf, by a name that nobody replaces. */
int libc_format(char *text, size_t room, const char *format, va_list arguments) __asm__("__vsnprintf");

int vsnprintf(char *text, size_t room, const char *format, va_list arguments)
{
    return libc_format(text, room, format, arguments);
}

int snprintf(char *text, size_t room, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int length = libc_format(text, room, format, arguments);
    va_end(arguments);
    return length;
}

void *memcpy(void *to, const void *from, size_t bytes)
{
    void *next = to;

    __asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(bytes) : : "memory");
    return to;
}

void *memmove(void *to, const void *from, size_t bytes)
{
    if ((uintptr_t)to - (uintptr_t)from >= bytes)
        return memcpy(to, from, bytes);
    while (bytes--)
        ((char *)to)[bytes] = ((const char *)from)[bytes];
    return to;
}

void *memset(void *to, int byte, size_t bytes)
{
    void *next = to;

    __asm__ volatile("rep stosb" : "+D"(next), "+c"(bytes) : "a"(byte) : "memory");
    return to;
}

int memcmp(const void *a, const void *b, size_t bytes)
{
    const unsigned char *left = a, *right = b;

    for (size_t i = 0; i < bytes; i++)
        if (left[i] != right[i])
            return left[i] - right[i];
    return 0;
}

/* Compilers turn some comparisons into this. */
int bcmp(const void *a, const void *b, size_t bytes)
{
    return memcmp(a, b, bytes);
}

void *memmem(const void *bytes, size_t count, const void *wanted, size_t wanted_count)
{
    for (size_t i = 0; i + wanted_count <= count; i++)
        if (memcmp((const char *)bytes + i, wanted, wanted_count) == 0)
            return (char *)bytes + i;
    return nullptr;
}

/* In C23 this and its like may be macros. */
void *(memchr)(const void *bytes, int wanted, size_t count)
{
    return memmem(bytes, count, &(char){(char)wanted}, 1);
}

size_t strlen(const char *text)
{
    size_t length = 0;

    while (text[length])
        length++;
    return length;
}

int strncmp(const char *a, const char *b, size_t most)
{
    for (size_t i = 0; i < most; i++)
        if (a[i] != b[i] || !a[i])
            return (unsigned char)a[i] - (unsigned char)b[i];
    return 0;
}

int strcmp(const char *a, const char *b)
{
    return strncmp(a, b, SIZE_MAX);
}

char *(strstr)(const char *text, const char *wanted)
{
    return memmem(text, strlen(text), wanted, strlen(wanted));
}

char *(strrchr)(const char *text, int wanted)
{
    for (size_t i = strlen(text) + 1; i--;)
        if (text[i] == (char)wanted)
            return (char *)text + i;
    return nullptr;
}

static size_t span(const char *text, const char *set, bool inside)
{
    size_t length = 0;

    while (text[length] && (strrchr(set, text[length]) != nullptr) == inside)
        length++;
    return length;
}

size_t strspn(const char *text, const char *set)
{
    return span(text, set, true);
}

size_t strcspn(const char *text, const char *set)
{
    return span(text, set, false);
}
