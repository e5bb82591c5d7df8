/* An emulator with no guests, whose clock the test drives. */
#pragma once

#include "emu/agents/shared/sma_get.h"
#include "emu/kernel/mad.h"

/* cmocka.h needs these first. */
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* `source` is a generator, or the text of a file if it has several lines. */
struct emu *subnet_new(const char *source);
void subnet_free(struct emu *emu);
void subnet_run(struct emu *emu, uint64_t duration_ns);
/* The fault begins at once. */
void subnet_break(struct emu *emu, const char *fault);

uint32_t port_named(const struct emu *emu, const char *name);
uint16_t lid_named(const struct emu *emu, const char *name);

/* Sends a request from a port, and returns the response, or nullptr after a second. */
GBytes *subnet_ask(struct emu *emu, struct mad_address address, const void *request, size_t bytes);
