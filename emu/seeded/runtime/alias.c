/*
 * The run's folder has a random name, so guests know it by an alias of the same length. Only the kernel and
 * the loader, which runs before this library, get the real one.
 */
#include "emu/seeded/runtime/runtime.h"
#include "emu/server/protocol.h"

#include <link.h>
#include <stdio.h>

static void replace(char *text, size_t bytes, const char *from, const char *to)
{
    size_t length = strlen(from);

    for (char *end = text + bytes; (text = memmem(text, (size_t)(end - text), from, length)); text += length)
        memcpy(text, to, length);
}

void alias_apply(char *text, size_t bytes)
{
    replace(text, bytes, world->folder, world->alias);
}

void alias_undo(char *text, size_t bytes)
{
    replace(text, bytes, world->alias, world->folder);
}

void alias_apply_to_program(char **argv, char **environment, char *path)
{
    static char run[sizeof(ENV_RUN "=") + PATH_MAX];

    for (const struct link_map *library = _r_debug.r_map; library; library = library->l_next)
        alias_apply(library->l_name, strlen(library->l_name));
    alias_apply(path, strlen(path));
    for (; *argv; argv++)
        alias_apply(*argv, strlen(*argv));
    for (; *environment; environment++) {
        /* The original stays in /proc/PID/environ, by which guests are found if the server is killed. */
        if (!*run && strncmp(*environment, ENV_RUN "=", strlen(ENV_RUN "=")) == 0 &&
            snprintf(run, sizeof(run), "%s", *environment) < (int)sizeof(run))
            *environment = run;
        alias_apply(*environment, strlen(*environment));
    }
}
