/* A peer in a process of its own, on the first adapter. */
#pragma once

#include "tests/verbs/rig.h"

#include <sys/types.h>

/* Connects `side` to a peer that does the same at the socket's other end, and closes the socket. */
void side_connect_over(struct side *side, int socket);

/* Connects `side`, whose QP is new, to a child that then runs `body` and exits with 0. */
pid_t child_start(struct side *side, void (*body)(struct side *child));
void child_expect_success(pid_t child);
void child_kill(pid_t child);
