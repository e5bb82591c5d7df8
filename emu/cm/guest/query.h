/* rdma_cm's queries, answered from an identifier's view. */
#pragma once

#include "emu/cm/shared/ucma.h"

/* Takes QUERY, QUERY_ROUTE or INIT_QP_ATTR. Returns 0 or a negative errno. */
int ucma_answer(const struct ucma_command *command, const struct ucma_view *view);

/* Writes as much of a response as the program has room for. */
int ucma_respond(const struct ucma_command *command, uint64_t address, const void *response, size_t bytes);
