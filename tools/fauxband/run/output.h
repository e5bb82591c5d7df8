/* The commands' output, line by line: passed on to our own streams behind the host's name, or captured. */
#pragma once

#include <glib.h>
#include <uv.h>

struct output;

/*
 * With a loop, lines are handled there. Without one a thread handles them, so that a slow reader of our own
 * streams holds up the commands that write and not the fabric.
 */
struct output *output_new(uv_loop_t *loop);

/* Caller-owned. `line` includes its newline. Returns false if nobody wants more. */
struct line_sink {
    bool (*take)(struct line_sink *sink, int stream, const char *line, size_t bytes);
    bool takes_anything; /* It gets the bytes as they come, and not in lines. */
};

/* Returns the end of a new pipe that a command should have as `stream`, or a negative errno. */
int output_add(struct output *output, int stream, struct line_sink *sink);

/* Handles what is waiting, without blocking on the commands. For an output with a loop. */
void output_drain(struct output *output);

/* Handles what is left, and frees it; with a loop, on that loop's next turn. */
void output_close(struct output *output);

/* Writes all of it, also to a stream that does not block. */
bool write_fully(int fd, const char *bytes, size_t count);
