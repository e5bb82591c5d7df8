/* The debug library's log. Standard error stands in for Windows' OutputDebugString. */
#include "drivers/nd/provider/settings.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static FILE *log_file;

static void open_log_file(void)
{
    char path[32];

    snprintf(path, sizeof path, "debug_%d.txt", (int)getpid());
    log_file = fopen(path, "ae");
    if (!log_file)
        warn("%s: %s; logging to standard error", path, strerror(errno));
}

static FILE *destination(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (settings.log_to_stdout)
        return stdout;
    if (!settings.log_to_file)
        return stderr;
    pthread_once(&once, open_log_file);
    return log_file ? log_file : stderr;
}

void log_line(const char *area, const char *format, ...)
{
    FILE *stream = destination();
    va_list arguments;

    flockfile(stream);
    fprintf(stream, "ndprov-mx %s: ", area);
    va_start(arguments, format);
    vfprintf(stream, format, arguments);
    va_end(arguments);
    fputc('\n', stream);
    fflush(stream);
    funlockfile(stream);
}
