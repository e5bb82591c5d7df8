/* Finding and ending a run's processes. */
#pragma once

#include <signal.h>
#include <stdint.h>

#define ANY_HOST UINT32_MAX

/*
 * Signals the processes, the caller apart, whose environment puts them on this host of the run in `folder`.
 * They need not descend from the caller. Returns how many there were, which is all that signal 0 does.
 */
unsigned guests_signal(const char *folder, uint32_t host, int signal);

/* Signals every descendant of the caller. */
void descendants_signal(int signal);

bool has_children(void);

/* Kills and reaps every descendant of the caller, which must be a subreaper. */
void descendants_kill(void);

/* A status from waitpid, as a shell would give it. */
int shell_status(int wait_status);

static const int ending_signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};

/* Blocks those and SIGCHLD, for a caller that waits for children and passes such signals on to them. */
void signals_block(sigset_t *blocked, sigset_t *old_mask);
