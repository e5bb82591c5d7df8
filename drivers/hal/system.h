/* The clock and waiting. In a seeded run time is virtual, so a driver reads it and waits only through these.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define HAL_FOREVER UINT64_MAX

/* Monotonic. */
uint64_t hal_now_ns(void);
void hal_sleep(uint64_t duration_ns);

/* Call it for each poll that finds nothing. `streak` counts such calls in a row: zero it after progress. */
void hal_idle(unsigned *streak);

/* The program now waits for its peers, so whoever launches them may go on. */
void hal_announce_ready(void);

/* Whether this process has all of that range. It touches none of it. */
bool hal_is_mapped(uint64_t address, size_t bytes);
/* A device has filled this memory. Memory checkers cannot see that for themselves. */
void hal_mark_written(const void *address, size_t bytes);
