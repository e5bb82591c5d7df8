/* A pipe of fixed-size events. The program reads it with plain system calls, so poll and signals just work.
 */
#pragma once

#include <stddef.h>

/* Returns the server's descriptor, which reads, writes and never blocks, or a negative errno. */
int event_pipe_open(int *reader);
void event_pipe_write(int pipe, const void *event, size_t bytes);

/* Takes back the unread events that start with these `key_bytes`, and returns how many there were. */
unsigned event_pipe_withdraw(int pipe, size_t event_bytes, const void *key, size_t key_bytes);

/* Makes sure of room for this much. */
void event_pipe_reserve(int pipe, size_t bytes);
