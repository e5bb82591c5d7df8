/* Ethernet: store-and-forward switches that learn addresses and flood along a spanning tree. */
#pragma once

#include "fabric/ethernet/tree.h"
#include "fabric/lan/lan.h"

/* A switch drops what would make a port's queue longer. */
enum {
    ETHERNET_QUEUE_FRAMES = 512
};

/* A packet is a frame without its check sequence. lan_stop() has no effect: there are no pause frames. */
struct lan *ethernet_new(const struct lan_options *options);
