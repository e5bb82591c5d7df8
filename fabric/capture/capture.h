/* Packet captures, as pcap files with nanosecond times. */
#pragma once

#include "fabric/base/clock.h"

#include <glib.h>

enum capture_medium {
    CAPTURE_INFINIBAND, /* From the LRH to the VCRC. Written as ERF, the form that Wireshark reads. */
    CAPTURE_ETHERNET,   /* A frame without its FCS. */
    CAPTURE_MYRINET,    /* Written as DLT_USER0. */
    CAPTURE_MEDIA
};

struct capture;

/*
 * A pcap file holds one medium, so `path` takes that of the first packet, and any other goes to a file such
 * as PATH.ethernet. A packet's time is epoch_ns, which is 0 in virtual time, plus the clock's.
 */
struct capture *capture_new(const char *path, struct clock *clock, uint64_t epoch_ns);
void capture_free(struct capture *capture);
/* Makes the file, or empties it. Call it before the first packet. */
bool capture_open(struct capture *capture, GError **error);
/* Call it after the last packet. Fails if anything could not be written. */
bool capture_finish(struct capture *capture, GError **error);

void capture_write(struct capture *capture, enum capture_medium medium, const uint8_t *bytes, size_t length);
