#include "fabric/base/text_file.h"

#include "fabric/base/input_error.h"
#include "fabric/base/plain_text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FIRST_READ_BYTES = 65536,
    MESSAGE_MAX_CHARACTERS = 400
};

static bool decode(struct text_file *file, GError **error)
{
    bool utf16 = g_str_has_prefix(file->text, "\xff\xfe") || g_str_has_prefix(file->text, "\xfe\xff");

    if (utf16 || !g_utf8_validate_len(file->text, file->bytes, nullptr)) {
        char *decoded = g_convert(file->text, (gssize)file->bytes, "UTF-8", utf16 ? "UTF-16" : "WINDOWS-1252",
                                  nullptr, &file->bytes, nullptr);

        g_free(file->text);
        file->text = decoded;
        if (!decoded || strlen(decoded) != file->bytes)
            return text_file_error(file, error, "not a text file; save it as UTF-8");
    }
    return true;
}

static void normalise(struct text_file *file)
{
    const char *from = file->text + (g_str_has_prefix(file->text, "\xef\xbb\xbf") ? 3 : 0);
    char *to = file->text;

    if (from == to && !memchr(from, '\r', file->bytes))
        return;
    while (*from) {
        if (*from != '\r') {
            *to++ = *from++;
            continue;
        }
        from += strspn(from, "\r");
        if (*from != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    file->bytes = (size_t)(to - file->text);
}

/* Returns 0 or a negative errno. */
static int read_all(struct text_file *file, int fd, size_t max_bytes)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return -errno;
    if ((size_t)status.st_size > max_bytes)
        return -EFBIG;

    size_t room = MAX((size_t)status.st_size + 1, FIRST_READ_BYTES);

    for (file->text = g_malloc(room + 1); file->bytes <= max_bytes;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, file->text + file->bytes, room - file->bytes));

        if (got <= 0) {
            file->text[file->bytes] = '\0';
            return got < 0 ? -errno : 0;
        }
        file->bytes += (size_t)got;
        if (file->bytes == room) {
            room = MIN(2 * room, max_bytes + 1);
            file->text = g_realloc(file->text, room + 1);
        }
    }
    return -EFBIG;
}

static bool prepare(struct text_file *file, GError **error)
{
    if (!decode(file, error)) {
        text_file_clear(file);
        return false;
    }
    normalise(file);
    return true;
}

bool text_file_read(struct text_file *file, const char *path, size_t max_bytes, GError **error)
{
    *file = (struct text_file){.path = g_strdup(path)};

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    int status = fd < 0 ? -errno : read_all(file, fd, max_bytes);

    if (fd >= 0)
        close(fd);
    if (fd >= 0 && status == 0)
        return prepare(file, error);
    if (status == -EFBIG)
        text_file_set_error(file, 0, error, "larger than the limit of %zu MiB", max_bytes >> 20);
    else
        text_file_set_error(file, 0, error, "%s", g_strerror(-status));
    text_file_clear(file);
    return false;
}

bool text_file_from_bytes(struct text_file *file, const char *name, const void *data, size_t bytes,
                          GError **error)
{
    *file = (struct text_file){.path = g_strdup(name), .text = g_malloc0(bytes + 1), .bytes = bytes};
    if (bytes)
        memcpy(file->text, data, bytes);
    return prepare(file, error);
}

void text_file_clear(struct text_file *file)
{
    g_free(file->path);
    g_free(file->text);
    *file = (struct text_file){};
}

void text_file_replace_no_break_spaces(struct text_file *file)
{
    static const char no_break_space[] = NO_BREAK_SPACE;
    char *to = strstr(file->text, no_break_space);

    if (!to)
        return;
    for (const char *from = to; *from; from++) {
        bool found = from[0] == no_break_space[0] && from[1] == no_break_space[1];

        from += found;
        *to++ = found ? ' ' : *from;
    }
    *to = '\0';
    file->bytes = (size_t)(to - file->text);
}

char *text_file_next_line(struct text_file *file)
{
    if (file->next >= file->bytes)
        return nullptr;

    char *line = file->text + file->next;
    char *end = strchrnul(line, '\n');

    file->next = (size_t)(end - file->text) + 1;
    file->line++;
    while (end > line && g_ascii_isspace(end[-1]))
        end--;
    *end = '\0';
    return line;
}

void text_file_set_error(const struct text_file *file, unsigned line, GError **error, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *formatted = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *message = g_utf8_make_valid(formatted, -1);

    /* It may quote the file, which must neither flood a terminal nor send it commands. */
    if (g_utf8_strlen(message, -1) > MESSAGE_MAX_CHARACTERS)
        *g_utf8_offset_to_pointer(message, MESSAGE_MAX_CHARACTERS) = '\0';
    blank_controls(message);
    if (line)
        g_set_error(error, INPUT_ERROR, 0, "%s:%u: %s", file->path, line, message);
    else
        g_set_error(error, INPUT_ERROR, 0, "%s: %s", file->path, message);
}
