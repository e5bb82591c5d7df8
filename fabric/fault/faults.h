/* The faults of one run: when each begins and ends, and whether it has fired. */
#pragma once

#include "fabric/base/journal.h"
#include "fabric/fault/spec.h"
#include "fabric/topology/topology.h"

struct faults;

/* The engine owns it, and keeps it until the end. */
struct fault {
    unsigned number; /* From 1, in the order given. */
    char *text;
    struct fault_spec spec;
    uint32_t port, node, host; /* The target in the run's topology, as far as it has them, or TOPO_NONE. */
    bool active, fired;
    uint64_t began_ns; /* Most recently, since faults_start(). */
    uint64_t strikes;  /* How many packets or calls it has struck. */
};

/* Borrows all that it is given. */
struct faults *faults_new(const struct topology *topology, struct clock *clock, struct journal *journal,
                          uint64_t seed);
void faults_free(struct faults *faults);

/* Refuses a fault that could never match. After faults_start(), its times count from now. */
const struct fault *faults_add(struct faults *faults, const char *text, GError **error);
/* Refuses the same, but adds nothing. */
bool faults_check(struct faults *faults, const char *text, GError **error);

/* Time starts here, just before the first command. Faults with no trigger have begun when it returns. */
void faults_start(struct faults *faults);
uint64_t faults_start_ns(const struct faults *faults);

unsigned faults_count(const struct faults *faults);
const struct fault *faults_get(const struct faults *faults, unsigned index);

/* The fault has fired in another instance. If it counts packets, that count was reached. */
void faults_fired_elsewhere(struct faults *faults, unsigned index);

/* Appends such as " since 2.000 s (fault 1)". Does nothing if `fault` is nullptr. */
void fault_append_since(GString *text, const struct fault *fault);

/* One line on why a fault has not fired, such as "fault 1 (...) never fired: ...". The caller frees it. */
char *fault_explain_unfired(const struct fault *fault);

/* Caller-owned: carries out a kind of fault that does not act on cables. Any member may be nullptr. */
struct fault_handler {
    /* Refuses, with input_error(), one that could never match. */
    bool (*check)(struct fault_handler *handler, const struct fault *fault, GError **error);
    /* Returns whether it has thereby fired. Called from the clock, faults_start() or faults_add(). */
    bool (*begin)(struct fault_handler *handler, const struct fault *fault);
    void (*end)(struct fault_handler *handler, const struct fault *fault);
};

/* A fault of a kind that has no handler is refused. */
void faults_handle(struct faults *faults, enum fault_kind kind, struct fault_handler *handler);

/*
 * For faults that wait for an occasion: a call, a query or an allocation. Counts the occasion against each
 * active fault of that kind whose host and word are these (or that names none), and returns the first that
 * strikes, which has then fired; or nullptr.
 */
const struct fault *faults_strike(struct faults *faults, enum fault_kind kind, uint32_t host,
                                  const char *word);

/* Whether there is any fault of that kind, in force or not. */
bool faults_have(const struct faults *faults, enum fault_kind kind);

/* As faults_strike(), for a limit: a fault strikes only if `amount` is more than its spec.value. */
const struct fault *faults_exceed(struct faults *faults, enum fault_kind kind, uint32_t host,
                                  uint64_t amount);

/* Caller-owned: hears of each call that a `fail` fault could strike. */
struct call_witness {
    void (*call)(struct call_witness *witness, uint32_t host, const char *verb);
};

void faults_witness_calls(struct faults *faults, struct call_witness *witness);
