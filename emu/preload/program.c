#include "emu/preload/program.h"

#include "emu/kernel/shared/host_calls.h"
#include "emu/preload/executable.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool find_on_path(const char *name, char path[PATH_MAX])
{
    const char *folders = getenv("PATH");

    for (const char *folder = folders ? folders : DEFAULT_PATH;; folder += strcspn(folder, ":") + 1) {
        int bytes = (int)strcspn(folder, ":");

        snprintf(path, PATH_MAX, "%.*s%s%s", bytes, folder, bytes ? "/" : "", name);
        if (syscall(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
            return true;
        if (!folder[bytes])
            return false;
    }
}

/* These have no interpreter because they load a program themselves, and the preload with it. */
static bool is_loader(const char *path)
{
    const char *name = basename(path);

    return strncmp(name, "ld-linux", strlen("ld-linux")) == 0 || strcmp(name, "ld.so") == 0 ||
           strstr(path, "/valgrind/");
}

static long system_call(long number, long a, long b, long c, long d, long e, long f)
{
    return syscall(number, a, b, c, d, e, f);
}

const char *program_check(const char *folder, const char *file, bool search_path)
{
    int saved_errno = errno;
    char found[PATH_MAX], culprit[PATH_MAX], text[512];
    const char *path = search_path && !strchr(file, '/') && find_on_path(file, found) ? found : file;
    enum executable_kind kind = executable_inspect(system_call, AT_FDCWD, path, culprit);
    bool may_attach = kind == EXECUTABLE_UNREADABLE || kind == EXECUTABLE_STATIC_WITH_CORE ||
                      (kind == EXECUTABLE_STATIC && is_loader(culprit));
    const char *reason = may_attach ? nullptr : executable_describe(kind);

    if (reason) {
        bool is_script = strcmp(culprit, path) != 0;

        snprintf(text, sizeof(text), "%s/" RUN_UNATTACHED, folder);
        int fd = (int)syscall(SYS_openat, AT_FDCWD, text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (fd >= 0) {
            syscall(SYS_write, fd, text,
                    snprintf(text, sizeof(text), "%.400s %s%s\n", path,
                             is_script ? "has an interpreter that " : "", reason));
            syscall(SYS_close, fd);
        }
    }
    errno = saved_errno;
    return reason;
}
