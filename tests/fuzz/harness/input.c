#include "tests/fuzz/harness/fuzz.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char *folder;

static struct input take(struct input *input, size_t bytes)
{
    const struct input taken = {input->data, MIN(bytes, input->bytes)};

    input->data += taken.bytes;
    input->bytes -= taken.bytes;
    return taken;
}

void take_bytes(struct input *input, void *to, size_t bytes)
{
    const struct input taken = take(input, bytes);

    memset(to, 0, bytes);
    memcpy(to, taken.data, taken.bytes);
}

uint8_t take_byte(struct input *input)
{
    return input->bytes ? *take(input, 1).data : 0;
}

bool take_record(struct input *input, uint8_t *tag, struct input *record)
{
    uint16_t bytes;

    if (!input->bytes)
        return false;
    *tag = take_byte(input);
    take_bytes(input, &bytes, sizeof(bytes));
    *record = take(input, bytes);
    return true;
}

struct input take_part(struct input *input)
{
    const struct input part = take(input, strnlen((const char *)input->data, input->bytes));

    take(input, 1);
    return part;
}

char *take_text(struct input *input)
{
    const struct input rest = take(input, SIZE_MAX);

    return g_strndup((const char *)rest.data, rest.bytes);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static void remove_folder(void)
{
    nftw(folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

const char *take_file(struct input *input, const char *name)
{
    static char path[PATH_MAX];
    const struct input rest = take(input, SIZE_MAX);

    if (!folder) {
        folder = g_dir_make_tmp("fauxband-fuzz-XXXXXX", nullptr);
        atexit(remove_folder);
    }
    g_snprintf(path, sizeof(path), "%s/%s", folder, name);

    /* It is written over, because emptying or removing a file can take a millisecond. */
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool written =
        write(fd, rest.data, rest.bytes) == (ssize_t)rest.bytes && !ftruncate(fd, (off_t)rest.bytes);
    assert(folder && written);
    close(fd);
    return path;
}

void expect_result_or_error(bool has_result, const GError *error, const char *prefix)
{
    assert(has_result == !error);
    if (error && !g_str_has_prefix(error->message, prefix))
        g_error("the error does not start with '%s': %s", prefix, error->message);
}

void silence_errors(bool silent)
{
    static FILE *sink, *original;

    if (!sink) {
        sink = fopen("/dev/null", "we");
        original = stderr;
    }
    stderr = silent ? sink : original;
}
