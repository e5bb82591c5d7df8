/* Keeps each QP's last packets, and a copy of them as they stood when it failed. */
#pragma once

#include "emu/server/emu.h"

enum {
    RECORDED_PER_QP = 64,
    RECORDED_FAILURES = 20,
};

struct recorded_packet {
    uint64_t time_ns;
    uint32_t from_qp, to_qp, from_host, to_host, psn, payload_bytes;
    uint8_t operation, syndrome;
    bool lost;
};

struct failure {
    const struct journal_entry *entry;
    unsigned packet_count;
    struct recorded_packet packets[RECORDED_PER_QP]; /* Oldest first. */
};

struct recorder {
    struct emu *emu;
    struct fabric_observer observer;
    GHashTable *histories; /* By QP number. */
    unsigned entries_seen;
    GArray *failures; /* The first RECORDED_FAILURES. */
    unsigned failure_count;
};

void recorder_start(struct recorder *recorder, struct emu *emu);
/* Brings `failures` up to date with the journal. */
void recorder_catch_up(struct recorder *recorder);
void recorder_clear(struct recorder *recorder);
