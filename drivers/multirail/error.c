#include "drivers/multirail/private.h"

enum {
    ERROR_BYTES = 512
};

static thread_local char text[ERROR_BYTES];

const char *multirail_error(void)
{
    return text;
}

int fail(int error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    g_strdelimit(text, "\n\r", ' ');
    return -error;
}

int check_dat(const struct rail *rail, DAT_RETURN result, const char *action)
{
    const char *major = "an unknown error", *minor;

    if (result == DAT_SUCCESS)
        return 0;
    dat_strerror(result, &major, &minor);
    return fail(EIO, "%s: cannot %s: %s", rail->provider.name, action, major);
}

void fail_job(struct multirail *job)
{
    if (!job->failure)
        job->failure = g_strdup(text);
}
