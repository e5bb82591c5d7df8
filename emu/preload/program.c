#include "emu/preload/program.h"

#include "emu/kernel/shared/host_calls.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Enough for the program headers, or for a segment of notes. */
enum {
    BUFFER_BYTES = 2048
};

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

/* Returns how many bytes it read, which leaves the last of the buffer alone. */
static size_t read_at(const char *path, uint64_t offset, char buffer[BUFFER_BYTES])
{
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return 0;
    long bytes = syscall(SYS_pread64, fd, buffer, BUFFER_BYTES - 1, offset);
    syscall(SYS_close, fd);
    return bytes < 0 ? 0 : (size_t)bytes;
}

static bool has_core_note(const char *path, const Elf64_Phdr *segment)
{
    char notes[BUFFER_BYTES];
    size_t bytes = read_at(path, segment->p_offset, notes);

    return memmem(notes, bytes < segment->p_filesz ? bytes : segment->p_filesz, CORE_NOTE, sizeof(CORE_NOTE));
}

/* A static program that has our core linked in needs no preload. */
static bool is_static_without_core(const char *path, const char *head, size_t bytes)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;

    memcpy(&header, head, sizeof(header));
    if (header.e_phoff > bytes || header.e_phnum > (bytes - header.e_phoff) / sizeof(segment))
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        memcpy(&segment, head + header.e_phoff + i * sizeof(segment), sizeof(segment));
        if (segment.p_type == PT_INTERP || (segment.p_type == PT_NOTE && has_core_note(path, &segment)))
            return false;
    }
    return true;
}

/* These have no interpreter because they load a program themselves, and the preload with it. */
static bool is_loader(const char *path)
{
    const char *name = basename(path);

    return strncmp(name, "ld-linux", strlen("ld-linux")) == 0 || strcmp(name, "ld.so") == 0 ||
           strstr(path, "/valgrind/");
}

/* Why the preload cannot enter it, or nullptr. */
static const char *obstacle(const char *path, bool is_interpreter)
{
    char head[BUFFER_BYTES] = "";
    struct stat status;

    if (syscall(SYS_newfstatat, AT_FDCWD, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return nullptr;
    size_t bytes = read_at(path, 0, head);
    if (strncmp(head, "#!", 2) == 0 && !is_interpreter) {
        char *interpreter = head + 2 + strspn(head + 2, " \t");

        interpreter[strcspn(interpreter, " \t\n")] = '\0';
        return obstacle(interpreter, true) ? "has a static or setuid interpreter" : nullptr;
    }
    if (bytes && memcmp(head, ELFMAG, SELFMAG) != 0)
        return nullptr;
    if (status.st_mode & S_ISUID && status.st_uid != getuid())
        return "is setuid";
    if (status.st_mode & S_ISGID && status.st_gid != getgid())
        return "is setgid";
    if (bytes && head[EI_CLASS] != ELFCLASS64)
        return "is not a 64-bit program";
    if (!bytes || is_loader(path) || !is_static_without_core(path, head, bytes))
        return nullptr;
    return "is linked statically";
}

bool program_check(const char *folder, const char *file, bool search_path)
{
    int saved_errno = errno;
    char found[PATH_MAX], text[512];
    const char *path = search_path && !strchr(file, '/') && find_on_path(file, found) ? found : file;
    const char *reason = obstacle(path, false);

    if (reason) {
        snprintf(text, sizeof(text), "%s/" RUN_UNATTACHED, folder);
        int fd = (int)syscall(SYS_openat, AT_FDCWD, text, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (fd >= 0) {
            syscall(SYS_write, fd, text, snprintf(text, sizeof(text), "%.400s %s\n", path, reason));
            syscall(SYS_close, fd);
        }
    }
    errno = saved_errno;
    return reason;
}
