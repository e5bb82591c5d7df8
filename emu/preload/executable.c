#include "emu/preload/executable.h"

#include "emu/kernel/shared/host_calls.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

enum {
    BUFFER_BYTES = 2048, /* Enough for the program headers, or for a segment of notes. */
    MOST_INTERPRETERS = 4
};

struct file {
    raw_system_call *call;
    long folder;
    const char *path; /* Empty for `folder` itself. */
};

/* Returns how many bytes it read, or a negative number. It leaves the last of the buffer alone. */
static long read_at(const struct file *file, uint64_t offset, char buffer[BUFFER_BYTES])
{
    long fd = *file->path
                  ? file->call(SYS_openat, file->folder, (long)file->path, O_RDONLY | O_CLOEXEC, 0, 0, 0)
                  : file->folder;
    long bytes = file->call(SYS_pread64, fd, (long)buffer, BUFFER_BYTES - 1, (long)offset, 0, 0);

    if (*file->path)
        file->call(SYS_close, fd, 0, 0, 0, 0, 0);
    return bytes;
}

static bool has_core_note(const struct file *file, const Elf64_Phdr *segment)
{
    char notes[BUFFER_BYTES];
    long bytes = read_at(file, segment->p_offset, notes);

    return bytes > 0 && memmem(notes, (size_t)bytes < segment->p_filesz ? (size_t)bytes : segment->p_filesz,
                               CORE_NOTE, sizeof(CORE_NOTE));
}

static enum executable_kind kind_of_linking(const struct file *file, const char *head, size_t bytes)
{
    enum executable_kind kind = EXECUTABLE_STATIC;
    Elf64_Ehdr header;
    Elf64_Phdr segment;

    memcpy(&header, head, sizeof(header));
    if (header.e_ident[EI_CLASS] != ELFCLASS64)
        return EXECUTABLE_32_BIT;
    if (header.e_phoff > bytes || header.e_phnum > (bytes - header.e_phoff) / sizeof(segment))
        return EXECUTABLE_ORDINARY;
    for (size_t i = 0; i < header.e_phnum; i++) {
        memcpy(&segment, head + header.e_phoff + i * sizeof(segment), sizeof(segment));
        if (segment.p_type == PT_INTERP)
            return EXECUTABLE_ORDINARY;
        if (segment.p_type == PT_NOTE && has_core_note(file, &segment))
            kind = EXECUTABLE_STATIC_WITH_CORE;
    }
    return kind;
}

/* The loader ignores LD_PRELOAD in a program that gains privilege. Capabilities give root none. */
static enum executable_kind kind_of_privilege(const struct file *file, const struct stat *status)
{
    long user = file->call(SYS_getuid, 0, 0, 0, 0, 0, 0);

    if (status->st_mode & S_ISUID && status->st_uid != user)
        return EXECUTABLE_SETUID;
    if (status->st_mode & S_ISGID && status->st_gid != file->call(SYS_getgid, 0, 0, 0, 0, 0, 0))
        return EXECUTABLE_SETGID;
    if (user && file->call(SYS_getxattr, (long)file->path, (long)"security.capability", 0, 0, 0, 0) > 0)
        return EXECUTABLE_CAPABLE;
    return EXECUTABLE_ORDINARY;
}

enum executable_kind executable_inspect(raw_system_call *call, long folder, const char *path,
                                        char culprit[PATH_MAX])
{
    struct file file = {call, folder, culprit};

    snprintf(culprit, PATH_MAX, "%s", path);
    for (int depth = 0; depth <= MOST_INTERPRETERS; depth++, file.folder = AT_FDCWD) {
        char head[BUFFER_BYTES] = "";
        struct stat status;

        if (call(SYS_newfstatat, file.folder, (long)culprit, (long)&status, AT_EMPTY_PATH, 0, 0) ||
            !S_ISREG(status.st_mode) || !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
            break;
        long bytes = read_at(&file, 0, head);
        if (bytes < 0 || memcmp(head, ELFMAG, SELFMAG) == 0) {
            enum executable_kind kind = kind_of_privilege(&file, &status);

            if (kind != EXECUTABLE_ORDINARY)
                return kind;
            return bytes < 0 ? EXECUTABLE_UNREADABLE : kind_of_linking(&file, head, (size_t)bytes);
        }
        if (strncmp(head, "#!", 2) != 0)
            break;
        const char *interpreter = head + 2 + strspn(head + 2, " \t");
        snprintf(culprit, PATH_MAX, "%.*s", (int)strcspn(interpreter, " \t\n"), interpreter);
    }
    return EXECUTABLE_ORDINARY;
}

const char *executable_describe(enum executable_kind kind)
{
    static const char *const descriptions[] = {
        [EXECUTABLE_UNREADABLE] = "cannot be read",
        [EXECUTABLE_SETUID] = "is setuid",
        [EXECUTABLE_SETGID] = "is setgid",
        [EXECUTABLE_CAPABLE] = "has file capabilities",
        [EXECUTABLE_32_BIT] = "is not a 64-bit program",
        [EXECUTABLE_STATIC] = "is linked statically",
        [EXECUTABLE_STATIC_WITH_CORE] = "is linked statically",
    };

    return descriptions[kind];
}
