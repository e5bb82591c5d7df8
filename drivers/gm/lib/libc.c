/* GM had these so that one source would build in and out of the kernel. */
#include "drivers/gm/include/gm.h"
#include "drivers/hal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *gm_malloc(gm_size_t length)
{
    return malloc(length);
}

void *gm_calloc(gm_size_t count, gm_size_t length)
{
    return calloc(count, length);
}

void gm_free(void *memory)
{
    free(memory);
}

void gm_bcopy(const void *from, void *to, gm_size_t length)
{
    memmove(to, from, length);
}

void gm_bzero(void *memory, gm_size_t length)
{
    memset(memory, 0, length);
}

int gm_memcmp(const void *a, const void *b, gm_size_t length)
{
    return memcmp(a, b, length);
}

int gm_strcmp(const char *a, const char *b)
{
    return strcmp(a, b);
}

gm_size_t gm_strlen(const char *text)
{
    return strlen(text);
}

int gm_printf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int printed = vprintf(format, arguments);
    va_end(arguments);
    return printed;
}

int gm_sleep(unsigned seconds)
{
    hal_sleep(seconds * UINT64_C(1000000000));
    return 0;
}
