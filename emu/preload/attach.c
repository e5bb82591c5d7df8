/* Which run and host this process belongs to, and the way to the server. */
#include "emu/preload/preload.h"
#include "emu/preload/program.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

const struct guest_core *_Atomic core;

static struct attachment self;
static pid_t own_pid;

/* Another library's constructor may call us before ours has run, and before there is a second thread. */
const struct attachment *attachment(void)
{
    static bool looked;

    if (!looked && environ) {
        const char *folder = getenv(ENV_RUN), *host = getenv(ENV_HOST);

        looked = true;
        if (folder && host && strlen(folder) < sizeof(self.folder)) {
            self.host = (uint32_t)strtoul(host, nullptr, 10);
            snprintf(self.folder, sizeof(self.folder), "%s", folder);
            snprintf(self.tree, sizeof(self.tree), "%s/" RUN_TREE "%u", folder, self.host);
        }
    }
    return self.folder[0] ? &self : nullptr;
}

static struct host_table *map_hosts(void)
{
    char path[FOLDER_MAX_BYTES + sizeof(RUN_HOST_TABLE) + 1];
    struct stat status;
    struct host_table *table = MAP_FAILED;

    snprintf(path, sizeof(path), "%s/" RUN_HOST_TABLE, self.folder);
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return nullptr;
    if (syscall(SYS_fstat, fd, &status) == 0)
        table = mmap(nullptr, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    syscall(SYS_close, fd);
    return table != MAP_FAILED && self.host < table->host_count ? table : nullptr;
}

struct host_table *run_hosts(void)
{
    static struct host_table *_Atomic table;

    if (!table && attachment()) {
        int saved_errno = errno;

        table = map_hosts();
        errno = saved_errno;
    }
    return table;
}

const struct guest_core *load_core(void)
{
    static atomic_flag complained = ATOMIC_FLAG_INIT;

    if (core || !attachment())
        return core;

    char path[FOLDER_MAX_BYTES + sizeof(RUN_CORE) + 1];
    int saved_errno = errno;
    snprintf(path, sizeof(path), "%s/" RUN_CORE, self.folder);
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (library) {
        const struct guest_core *loaded = dlsym(library, CORE_SYMBOL);

        loaded->join(self.folder, self.host);
        core = loaded;
    } else if (!atomic_flag_test_and_set(&complained)) {
        dprintf(STDERR_FILENO, "fauxband: this program cannot reach the fabric: %s\n", dlerror());
    }
    errno = saved_errno;
    return core;
}

int64_t call_server(enum service_id service, uint16_t op, const void *in, size_t in_bytes)
{
    return load_core() ? core->call(&(struct guest_call){service, op, .in = in, .in_bytes = in_bytes})
                       : -ENODEV;
}

bool in_vfork_child(void)
{
    return own_pid && own_pid != getpid();
}

static void after_fork(void)
{
    own_pid = getpid();
    forget_marks();
}

[[gnu::constructor]] static void start(void)
{
    struct stat status;

    if (!attachment())
        return;
    own_pid = getpid();
    pthread_atfork(nullptr, nullptr, after_fork);
    /* As on a terminal: otherwise the last lines of a command that is stopped would die in its buffer. */
    if (syscall(SYS_fstat, STDOUT_FILENO, &status) == 0 && status.st_mode == LINE_PIPE_MODE)
        setvbuf(stdout, nullptr, _IOLBF, 0);
}

/* For a program whose ASAN_OPTIONS were replaced inside the run. */
EXPORT const char *__asan_default_options(void)
{
    return ASAN_SETTING;
}
