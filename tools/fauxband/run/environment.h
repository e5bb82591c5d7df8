/* What makes a process a guest: its environment, and the files in the run's folder that this names. */
#pragma once

#include "tools/fauxband/run/plan.h"

#include <stdint.h>

/* In the run's folder: this program, under the name that makes it `fauxband ssh`. */
#define SSH_ALIAS "fauxband-ssh"

/* Puts in the folder all that guest_environment() needs, there and in `fauxband on`. */
bool environment_prepare(const char *folder, GError **error);

/* Our own environment and `settings` (NAME=VALUE, or nullptr), as a guest on this host must have them. */
char **guest_environment(const char *folder, uint32_t host, char *const *settings);

/* Becomes the command; or says why not, and exits as a shell would. */
[[noreturn]] void guest_exec(const char *folder, char **argv, char **environment, bool in_run);

/* Moves into the journal what guests have reported of programs that we cannot attach to. */
void note_unattached(const char *folder, struct journal *journal);

/* Links one of the libraries beside our own `program` into the run's folder. */
bool link_library(const char *folder, const char *program, const char *name, GError **error);
