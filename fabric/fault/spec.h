/* The grammar of a fault: WHAT [at TIME | after N packets] [for DURATION]. docs/faults.md has it in full. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum fault_kind {
    /* These act on cables, in any network. */
    FAULT_LINK_DOWN,
    FAULT_SWITCH_DOWN,
    FAULT_FLAP,
    FAULT_DEGRADE,
    FAULT_SWAP_CABLES,
    FAULT_DROP,
    FAULT_CORRUPT,
    FAULT_DUPLICATE,
    FAULT_DELAY,
    /* Each of these needs a struct fault_handler. */
    FAULT_LID_CHANGE,
    FAULT_PKEY,
    FAULT_MTU,
    FAULT_REMOVE_DEVICE,
    FAULT_SM_DOWN,
    FAULT_SA_OVERLOAD,
    FAULT_KILL,
    FAULT_MEMLOCK,
    FAULT_PATH_MTU,
    FAULT_FAIL_CALL,
    FAULT_LATE_DMA,
    FAULT_STALL,
    FAULT_KINDS
};

enum fault_trigger {
    TRIGGER_AT_START,
    TRIGGER_AT_TIME,
    TRIGGER_AFTER_PACKETS
};

/* Names are still text here: the engine looks them up. */
struct fault_spec {
    enum fault_kind kind;
    char *target, *second_target;
    enum fault_trigger trigger;
    uint64_t at_ns, after_packets;
    uint64_t for_ns; /* 0 for ever. */

    double probability;            /* 1 if the fault names none. */
    char *word;                    /* The kind of packet, the verb or the rate; or nullptr. */
    uint32_t min_bytes, max_bytes; /* Of the payload. */
    uint64_t nth;                  /* The one packet or call that it strikes, or 0 for all. */
    uint64_t delay_ns;             /* How late something is, or how long a flap keeps the link down. */
    uint64_t period_ns;            /* Of a flap. */
    uint64_t value;                /* The LID (0 for any), P_Key, MTU or limit in bytes, or errno. */
};

/* On failure there is nothing to clear. */
bool fault_spec_parse(const char *text, struct fault_spec *spec, GError **error);
void fault_spec_clear(struct fault_spec *spec);

/* Such as "link-down". */
const char *fault_kind_name(enum fault_kind kind);
