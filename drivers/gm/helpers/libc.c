/* GM had these so that one source would build in and out of the kernel. */
#include "drivers/gm/include/gm.h"
#include "drivers/hal.h"

#include <ctype.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct gm_mutex {
    pthread_mutex_t mutex;
};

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

void *gm_alloc_pages(gm_size_t length)
{
    void *memory;

    return posix_memalign(&memory, (size_t)getpagesize(), length) ? nullptr : memory;
}

void gm_free_pages(void *memory, gm_size_t length)
{
    free(memory);
}

void *gm_page_alloc(void)
{
    return gm_alloc_pages((gm_size_t)getpagesize());
}

void gm_page_free(void *memory)
{
    free(memory);
}

void *gm_memset(void *memory, int byte, gm_size_t length)
{
    return memset(memory, byte, length);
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

int gm_strncmp(const char *a, const char *b, int length)
{
    return strncmp(a, b, (size_t)length);
}

int gm_strncasecmp(const char *a, const char *b, int length)
{
    return strncasecmp(a, b, (size_t)length);
}

char *gm_strncpy(char *to, const char *from, int length)
{
    return strncpy(to, from, (size_t)length);
}

char *gm_strdup(const char *text)
{
    return strdup(text);
}

int gm_isprint(int character)
{
    return isprint(character);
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

int gm_eprintf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int printed = vfprintf(stderr, format, arguments);
    va_end(arguments);
    return printed;
}

void _gm_assertion_failed(const char *claim, int line, const char *file)
{
    gm_eprintf("%s:%d: GM assertion failed: %s\n", file, line, claim);
    gm_abort();
}

struct gm_mutex *gm_create_mutex(void)
{
    struct gm_mutex *mutex = malloc(sizeof *mutex);

    if (mutex)
        pthread_mutex_init(&mutex->mutex, nullptr);
    return mutex;
}

void gm_destroy_mutex(struct gm_mutex *mutex)
{
    if (mutex)
        pthread_mutex_destroy(&mutex->mutex);
    free(mutex);
}

void gm_mutex_enter(struct gm_mutex *mutex)
{
    pthread_mutex_lock(&mutex->mutex);
}

void gm_mutex_exit(struct gm_mutex *mutex)
{
    pthread_mutex_unlock(&mutex->mutex);
}

gm_pid_t gm_getpid(void)
{
    return (gm_pid_t)getpid();
}

int gm_sleep(unsigned seconds)
{
    hal_sleep(seconds * UINT64_C(1000000000));
    return 0;
}
