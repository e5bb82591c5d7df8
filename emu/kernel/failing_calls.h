/* The `fail` fault, for the control calls of libibverbs and librdmacm. */
#pragma once

#include "emu/server/service.h"

/* Counts the call. Returns the negative errno that a fault has it fail with, or 0. */
int injected_error(struct emu *emu, const struct request *request, const char *verb);
