/* What `fauxband top` learns from the server at each turn. It travels as JSON. */
#pragma once

#include "emu/server/emu.h"

/*
 * An object with "time_ns", the "traffic" so far as a sentence, the "latest" entries of the journal, and
 * "ports": for each cabled port that is a host's, has been used or is not active, an array of these.
 */
enum sample_field {
    SAMPLE_INDEX,
    SAMPLE_NAME,
    SAMPLE_STATE,
    SAMPLE_RATE,
    SAMPLE_QPS,
    SAMPLE_FAILED_QPS,
    SAMPLE_SENT_BYTES,
    SAMPLE_RECEIVED_BYTES,
    SAMPLE_SENT_PACKETS,
    SAMPLE_ERRORS,
};

void sample_take(struct emu *emu, GString *text);
