/* One run: a plan in, a result out. */
#pragma once

#include "tools/fauxband/run/plan.h"

enum command_end {
    COMMAND_NOT_STARTED,
    COMMAND_RUNNING,
    COMMAND_EXITED,  /* By itself, or of a signal that was not ours. */
    COMMAND_STOPPED, /* By us, at the run's end. */
    COMMAND_KILLED,  /* By a fault. */
};

struct command_result {
    uint32_t host;
    enum command_end end;
    int status;                /* As a shell would give it. */
    uint64_t start_ns, end_ns; /* From the run's start, by the emulator's clock. */
    GString *output;           /* Both streams, if the plan captures them. */
};

struct run_result {
    const struct run_plan *plan;
    struct emu *emu; /* As the last guest left it. */
    struct command_result *commands;
    uint64_t start_ns, duration_ns; /* By the emulator's clock. */
    bool timed_out, interrupted;
    /* These three are for a seeded run. */
    enum seeded_state seeded_end;
    char *seeded_explanation; /* Why the guests could not go on, or nullptr. */
    int64_t wall_start_us;
    int status; /* What `fauxband run` exits with. */
};

/* Any may be nullptr. The last three are called in the server, and cannot change the caller's memory. */
struct run_hooks {
    /* May refuse the run before anything starts. */
    bool (*check)(void *context, const struct topology *topology, GError **error);
    /* The server has been forked. */
    void (*in_front)(void);
    /* May refuse the run once the fabric is built, before any file is written. */
    bool (*prepare)(void *context, struct emu *emu, GError **error);
    /* The fabric is there, and the first command is about to start. */
    void (*started)(void *context, struct emu *emu);
    /* Every guest has gone. Returns the run's status. By default: prints the summary, returns result->status.
     */
    int (*judge)(void *context, const struct run_result *result);
    void *context;
};

/*
 * Carries out the plan in a child process, the server, and returns the run's status. Whichever of the two
 * dies first, the other removes every guest and file of the run, so the caller must have no other children. A
 * run that cannot start says why on standard error, and returns STATUS_BAD_INPUT.
 */
int run_execute(const struct run_plan *plan, const struct run_hooks *hooks);

/* For a judge that takes long: from now on a signal ends the run at once, with nothing more written. */
void run_heed_signals(void);

/* Appends what crossed the fabric and what went wrong there, a line for each. */
void run_summary(struct emu *emu, GString *text);
/* The last of those lines. */
void run_traffic(struct emu *emu, GString *text);

/* Whether healthy programs cause such an entry, so that nobody needs to see it. */
bool run_is_routine(const struct journal_entry *entry);

const char *port_state_name(enum port_state state);

/* Whether a fault never fired. Appends a line for each such to `text`, unless that is nullptr. */
bool run_unfired_faults(const struct emu *emu, GString *text);

/* Prints the summary on standard error, unless the plan is quiet, and returns the run's status. */
int run_report(const struct run_result *result);

/*
 * Appends a seeded run's ending and digest, and writes its replay file if one is due. Returns false if the
 * user named that file, and it could not be written.
 */
bool seed_report(const struct run_result *result, bool failed, GString *text);

/* What a seeded run's last command gets as its standard input: see struct seed_plan. The caller frees it. */
char *seed_find_input(const struct run_plan *plan);
