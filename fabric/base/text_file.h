/* Reads a user's text file, however it was saved, as UTF-8 with LF line ends. */
#pragma once

#include <glib.h>
#include <stddef.h>

struct text_file {
    char *path;
    char *text; /* NUL-terminated, with no other NUL and no byte-order mark. */
    size_t bytes;
    size_t next;   /* Where the next line starts. */
    unsigned line; /* The number of the line last returned, from 1. */
};

/* `path` may be a pipe. The limit is whole MiB. On failure there is nothing to clear. */
bool text_file_read(struct text_file *file, const char *path, size_t max_bytes, GError **error);
/* The same for bytes in memory, which it copies. `name` stands in messages. */
bool text_file_from_bytes(struct text_file *file, const char *name, const void *data, size_t bytes,
                          GError **error);
void text_file_clear(struct text_file *file);

/* Text that was pasted from a mail or a web page has them for blanks. */
#define NO_BREAK_SPACE "\xc2\xa0"
void text_file_replace_no_break_spaces(struct text_file *file);

/* Cuts the next line out of `text`, less its trailing blanks; nullptr at the end. The caller may change it.
 */
char *text_file_next_line(struct text_file *file);

/* Sets *error to "PATH:LINE: message", or to "PATH: message" if `line` is 0. */
[[gnu::format(printf, 4, 5)]] void text_file_set_error(const struct text_file *file, unsigned line,
                                                       GError **error, const char *format, ...);

/* Blames the line last returned, and yields false. */
#define text_file_error(file, error, ...) (text_file_set_error(file, (file)->line, error, __VA_ARGS__), false)
