/* The process's one DPDK port, which the variable FAUXBAND_DPDK_PORT names. Callers take turns. */
#pragma once

#include "drivers/hal/ether.h"

enum wire_user {
    WIRE_UNUSED,
    WIRE_FOR_ETHER,
    WIRE_FOR_LANAI,
};

/* How long whoever has found nothing to do rests. A port cannot wake anyone. */
#define WIRE_REST_NS UINT64_C(250000)

/* Opens the port at the first call. Returns false, having said why, if there is none. Any thread may call it.
 */
bool wire_is_there(void);
const uint8_t *wire_mac(void);

/* Returns false if it has another user. Any thread may call these. */
bool wire_claim(enum wire_user user);
void wire_release(void);

/* A frame longer than the port's goes in pieces. Nothing need leave before wire_flush(). */
void wire_send(const uint8_t addresses[12], const uint8_t *from_type_on, size_t bytes);
void wire_flush(void);

/* The next frame for our address or for a group, lent until the next call; or nullptr. */
const uint8_t *wire_receive(size_t *length);
