#include "drivers/pm/config.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>

static thread_local char detail[PATH_MAX];

int fail(int error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(detail, sizeof(detail), format, arguments);
    va_end(arguments);
    /* It may quote a file, and must stay one line of text. */
    for (char *c = detail; *c; c++)
        if ((unsigned char)*c < ' ' || *c == '\x7f')
            *c = '?';
    return error;
}

int check_hal(int result, const char *action)
{
    return result < 0 ? fail(-result, "cannot %s: %s", action, strerror(-result)) : 0;
}

const char *pmErrorDetail(void)
{
    return detail;
}

const char *pmErrorString(int error)
{
    return error == ENOBUFS ? "No buffer yet; try again" : strerror(error);
}
