#include "fabric/base/memory_file.h"

#include <errno.h>
#include <glib.h>
#include <sys/resource.h>
#include <unistd.h>

int memory_file_resize(int fd, off_t bytes)
{
    struct rlimit limit;

    getrlimit(RLIMIT_FSIZE, &limit);
    if (limit.rlim_cur >= (rlim_t)bytes)
        return ftruncate(fd, bytes);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    int result = ftruncate(fd, bytes);
    setrlimit(RLIMIT_FSIZE, &limit);
    return result;
}

const char *memory_file_error(int error)
{
    return error == EFBIG    ? "File too large; see ulimit -Hf (a soft limit, ulimit -Sf, does no harm)"
           : error == ENOMEM ? "Cannot allocate memory; see ulimit -v"
                             : g_strerror(error);
}
