/* Whether the loader will put a preloaded library into a program. It is safe after vfork. */
#pragma once

#include <limits.h>

enum executable_kind {
    EXECUTABLE_ORDINARY, /* Or one that exec refuses anyway. */
    EXECUTABLE_UNREADABLE,
    EXECUTABLE_SETUID,
    EXECUTABLE_SETGID,
    EXECUTABLE_CAPABLE,
    EXECUTABLE_32_BIT,
    EXECUTABLE_STATIC,
    EXECUTABLE_STATIC_WITH_CORE, /* It has the guest-side core linked in. */
};

/* Our callers stand between a program and libc or the kernel, so each brings its own. Negative on failure. */
typedef long raw_system_call(long number, long a, long b, long c, long d, long e, long f);

/*
 * Follows "#!" lines, and leaves in `culprit` the file that the kernel would load. `folder` and `path` are as
 * for execveat.
 */
enum executable_kind executable_inspect(raw_system_call *call, long folder, const char *path,
                                        char culprit[PATH_MAX]);

/* Such as "is linked statically". nullptr for an ordinary one. */
const char *executable_describe(enum executable_kind kind);
