/* For guest_call alone. */
#pragma once

#include "emu/guest/guest.h"
#include "emu/server/shared/lane.h"

/* False if the call must take the socket, on which this thread has so far made `socket_calls`. */
bool lane_post(struct lane *lane, uint32_t socket_calls, const struct call_header *header,
               const struct guest_call *call);

/* False if the reply will come by the socket. */
bool lane_await(struct lane *lane, int cpu, struct guest_call *call, int64_t *result);
