/* Files that stand for memory or a device, and so are not what `ulimit -f` is meant for. */
#pragma once

#include <sys/types.h>

/* As ftruncate(), but bound only by the hard limit on a file's size. */
int memory_file_resize(int fd, off_t bytes);

/* As strerror(), for an error of such a file: it names the limit to lift. */
const char *memory_file_error(int error);
