#include "emu/seeded/world/world.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    START_BYTES = 4096,
    MOST_INTERPRETERS = 4
};

static const char *elf_obstacle(const void *start, size_t bytes, mode_t mode)
{
    Elf64_Ehdr header;

    if (bytes < sizeof(header) || memcmp(start, ELFMAG, SELFMAG) != 0)
        return nullptr;
    memcpy(&header, start, sizeof(header));
    if (mode & (S_ISUID | S_ISGID))
        return "is setuid or setgid";
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != EM_X86_64)
        return "is not an x86-64 program";
    for (size_t i = 0; i < header.e_phnum; i++) {
        Elf64_Phdr segment;
        size_t offset = header.e_phoff + i * sizeof(segment);
        if (offset > bytes - sizeof(segment))
            return nullptr;
        memcpy(&segment, (const char *)start + offset, sizeof(segment));
        if (segment.p_type == PT_INTERP)
            return nullptr;
    }
    return "is linked statically";
}

const char *program_obstacle(long folder, const char *path, char culprit[PATH_MAX])
{
    char start[START_BYTES];
    struct stat status;

    snprintf(culprit, PATH_MAX, "%s", path);
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++, folder = AT_FDCWD) {
        long fd = *culprit ? kernel(SYS_openat, folder, culprit, O_RDONLY | O_NONBLOCK) : folder;
        long bytes = kernel(SYS_pread64, fd, start, sizeof(start) - 1, 0);
        if (*culprit)
            kernel(SYS_close, fd);
        if (kernel(SYS_newfstatat, folder, culprit, &status, AT_EMPTY_PATH) || !S_ISREG(status.st_mode) ||
            !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
            return nullptr;
        if (bytes < 0)
            return "cannot be read";
        if (bytes < 2 || start[0] != '#' || start[1] != '!')
            return elf_obstacle(start, (size_t)bytes, status.st_mode);
        start[bytes] = '\0';
        const char *interpreter = start + 2 + strspn(start + 2, " \t");
        snprintf(culprit, PATH_MAX, "%.*s", (int)strcspn(interpreter, " \t\n"), interpreter);
    }
    return nullptr;
}
