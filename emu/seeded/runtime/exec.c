/* exec: the thread keeps the baton, and the next program's copy of this library takes over. */
#include "emu/preload/executable.h"
#include "emu/seeded/runtime/calls.h"

#include <fcntl.h>
#include <stdio.h>

enum {
    MOST_VARIABLES = 4096,
    COPIED_BYTES = 64 * 1024
};

struct copies {
    size_t used;
    char bytes[COPIED_BYTES];
};

/* The loader needs the real name of the run's folder. */
static const char *without_alias(const char *variable, struct copies *copies)
{
    size_t bytes = strlen(variable) + 1;

    if (!strstr(variable, world->alias))
        return variable;
    if (bytes > COPIED_BYTES - copies->used)
        refuse("passes on more than %d bytes of variables that name the run's folder", COPIED_BYTES);
    char *copy = memcpy(copies->bytes + copies->used, variable, bytes);
    copies->used += bytes;
    alias_undo(copy, bytes);
    return copy;
}

/* Returns the new number of variables. */
static size_t restore_setting(const struct setting *setting, const char **variables, size_t count, char *text,
                              size_t text_bytes)
{
    size_t length = strlen(setting->name), i = 0;

    while (i < count && (strncmp(variables[i], setting->name, length) != 0 || variables[i][length] != '='))
        i++;
    const char *value = i < count ? variables[i] + length + 1 : "";
    if (strstr(value, setting->item))
        return count;
    if (snprintf(text, text_bytes, "%s=%s%s%s", setting->name, value, *value ? ":" : "", setting->item) >=
        (int)text_bytes)
        refuse("sets too long a %s", setting->name);
    variables[i] = text;
    return i < count ? count : count + 1;
}

long sys_execve(struct call *call)
{
    bool at = call->number == SYS_execveat;
    long *environment = &call->arg[at ? 3 : 2];
    const char *const *given = (const char *const *)*environment;
    const char *variables[MOST_VARIABLES + WORLD_SETTINGS + 1];
    char texts[WORLD_SETTINGS][2 * PATH_MAX];
    struct copies copies;
    size_t count = 0;

    copies.used = 0;
    char culprit[PATH_MAX];
    const char *obstacle = executable_describe(
        executable_inspect(kernel_call, at ? call->arg[0] : AT_FDCWD, (const char *)call->arg[at], culprit));
    if (obstacle)
        refuse("runs %s, which %s", culprit, obstacle);
    for (; given && given[count]; count++) {
        if (count == MOST_VARIABLES)
            refuse("passes on more than %d environment variables", MOST_VARIABLES);
        variables[count] = without_alias(given[count], &copies);
    }
    for (size_t i = 0; i < WORLD_SETTINGS; i++)
        count = restore_setting(&world->settings[i], variables, count, texts[i], sizeof(texts[i]));
    variables[count] = nullptr;
    *environment = (long)variables;

    /* The loader reads the counter, and the handler for that is gone by then. */
    trap_instructions(false);
    own_process()->state = PROCESS_LOADING;
    long error = pass(call);
    own_process()->state = PROCESS_RUNNING;
    trap_instructions(true);
    return error;
}
