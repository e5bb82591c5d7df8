/* Starting and ending the library, and its settings. */
#include "drivers/mx/endpoint.h"
#include "drivers/mx/include/mx_io.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

struct settings settings;

static _Atomic bool initialised;

static uint32_t setting(const char *name, uint32_t fallback)
{
    const char *text = getenv(name);
    char *end;

    if (!text || !*text)
        return fallback;
    errno = 0;
    unsigned long long value = strtoull(text, &end, 10);

    if (!*end && !errno && value <= UINT32_MAX)
        return value;
    fprintf(stderr, "MX: %s=%s is not a number from 0 to %u; using %u\n", name, text, UINT32_MAX, fallback);
    return fallback;
}

mx_return_t mx__init_api(int api)
{
    if (initialised)
        return raise_error(nullptr, MX_ALREADY_INITIALIZED, "mx_init");
    if (!setting("MX_ERRORS_ARE_FATAL", true)) {
        mx_error_handler_t chosen = mx_set_error_handler(MX_ERRORS_RETURN);

        if (chosen != MX_ERRORS_ARE_FATAL)
            mx_set_error_handler(chosen);
    }
    if (api >> 8 != MX_API >> 8)
        return raise_error(nullptr, MX_BAD_LIB_VERSION, "mx_init: built for API %#x, and this is %#x", api,
                           MX_API);
    if (!board_count())
        return raise_error(nullptr, MX_NO_DEV,
                           "mx_init: this host has no Myrinet board (see fauxband run --nic)");
    settings = (struct settings){
        .disable_self = setting("MX_DISABLE_SELF", false),
        .disable_shmem = setting("MX_DISABLE_SHMEM", false),
        .verbose = setting("MX_VERBOSE", false),
        .zombie_sends = setting("MX_ZOMBIE_SEND", true),
        .immediate_acks = setting("MX_IMM_ACK", false),
        .max_retries = setting("MX_MAX_RETRIES", 1000),
    };
    initialised = true;
    return MX_SUCCESS;
}

mx_return_t library_check(const char *call)
{
    if (initialised)
        return MX_SUCCESS;
    mx_return_t code = raise_error(nullptr, MX_NOT_INITIALIZED, "%s", call);

    return code ? code : MX_NOT_INITIALIZED;
}

mx_return_t mx_finalize(void)
{
    mx_return_t code = library_check(__func__);

    if (code)
        return code;
    endpoints_close_all();
    initialised = false;
    return MX_SUCCESS;
}

mx_return_t mx_announce_ready(void)
{
    hal_announce_ready();
    return MX_SUCCESS;
}

int mx__regcache_clean(void *address, size_t length)
{
    return 0;
}
