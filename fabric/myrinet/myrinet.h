/* Myrinet: cut-through crossbars, source routes, CRC-8, and STOP/GO flow control with blocked paths. */
#pragma once

#include "fabric/lan/lan.h"
#include "fabric/myrinet/route.h"

/* A packet that is blocked for this long is dropped, which clears its path. */
#define MYRINET_STUCK_NS (50 * NS_PER_MS)

/* A packet is route, type and payload. Fails if a switch has cables on more ports than a crossbar has. */
struct lan *myrinet_new(const struct lan_options *options, GError **error);

/* x^8 + x^2 + x + 1, starting from 0. */
uint8_t myrinet_crc8(const uint8_t *bytes, size_t length);
