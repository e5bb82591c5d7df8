/*
 * A standard input that is a pipe delivers in its own time. So guests get another pipe, which stays empty
 * until one of them reads it, and then gets all of ours at once.
 */
#include "emu/seeded/private.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* The largest pipe that needs no privilege. */
    LARGEST_INPUT_BYTES = 1 << 20,
    PATIENCE_MS = 20
};

int seeded_open_input(struct seeded *seeded)
{
    struct stat status;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC))
        return -1;
    fstat(ends[0], &status);
    seeded->world->input_inode = status.st_ino;
    seeded->input_pipe = ends[1];
    fcntl(ends[1], F_SETFL, O_NONBLOCK);
    fcntl(ends[1], F_SETPIPE_SZ, LARGEST_INPUT_BYTES);
    return ends[0];
}

static void refuse_input(struct world *world, const char *what)
{
    world->verdict = WORLD_REFUSED;
    world->refused_thread = world->input_reader;
    g_snprintf(world->refusal, sizeof(world->refusal),
               "reads a standard input that is %s; redirect it from a file", what);
}

void input_supply(struct seeded *seeded)
{
    struct world *world = seeded->world;
    static char bytes[LARGEST_INPUT_BYTES + 1];

    if (isatty(STDIN_FILENO)) {
        refuse_input(world, "a terminal");
        return;
    }
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN}, 1, PATIENCE_MS) <= 0)
        return;
    ssize_t count = read(STDIN_FILENO, bytes + seeded->input_bytes, sizeof(bytes) - seeded->input_bytes);
    if (count > 0) {
        seeded->input_bytes += (size_t)count;
        return;
    }
    if (write(seeded->input_pipe, bytes, seeded->input_bytes) != (ssize_t)seeded->input_bytes) {
        refuse_input(world, "a pipe with more than 1 MiB in it");
        return;
    }
    close(seeded->input_pipe);
    seeded->input_pipe = -1;
    world->input_inode = 0;
    world->input_reader = SERVER;
}
