/* Shared by the server's files for seeded runs. */
#pragma once

#include "emu/seeded/seeded.h"
#include "emu/seeded/world/world.h"
#include "fabric/fault/faults.h"

enum {
    DMA_PAGE_BYTES = 4096
};

/* Bytes that belong within one page of a guest. */
struct page_run {
    int memory_fd;
    uint64_t address, bytes;
    char data[DMA_PAGE_BYTES];
};

struct seeded {
    struct emu *emu;
    struct world *world;
    uint64_t wall_deadline_ns, next_watch_ns;
    bool is_over;
    bool models_have_run; /* Since the guests last did. */
    int input_pipe;       /* Or -1. */
    size_t input_bytes;

    struct fabric_observer observer;
    struct fault_handler stall_handler;
    const struct fault *stall_faults[WORLD_STALLS];
    struct rng dma_delays;
    struct call_witness call_witness;
    struct survey survey;
    struct page_run read_ahead, written_behind;
};

/* launch.c */
bool launch_prepare(struct seeded *seeded, GError **error);

/* hazards.c */
void hazards_init(struct seeded *seeded);
void survey_count_packet(struct survey *survey, uint32_t port);

/* traps.c. Lift them before any exec. */
void traps_set(void);
void traps_lift(void);

/* dma.c. Call it before a guest runs or a descriptor closes. */
void dma_settle(struct seeded *seeded);

/* input.c. Call it until world->input_reader is cleared or there is a verdict. */
void input_supply(struct seeded *seeded);
