/* All that describes a run, whether it came from the command line or from a scenario. */
#pragma once

#include "emu/seeded/seeded.h"
#include "emu/server/emu.h"

/* What the next command waits for. A command that has exited holds nothing back. */
enum readiness {
    READY_AUTO,      /* It listens, has brought the subnet up, or has run for a second. */
    READY_LISTENING, /* By TCP or rdma_cm. */
    READY_SUBNET_UP,
    READY_OUTPUT, /* A line of its output matches `ready_output`. The plan must capture output. */
    READY_DELAY,  /* It has run for `ready_delay_ns`. */
    READY_EXIT,
};

struct plan_command {
    char *host; /* nullptr takes the next in order. */
    char **argv;
    char **environment; /* Further NAME=value settings, or nullptr. */
    bool may_fail;      /* Its failure does not end the run. */
    enum readiness ready;
    uint64_t ready_delay_ns;
    GRegex *ready_output;
};

#define INPUT_NONE "/dev/null"
#define INPUT_STREAM "" /* A pipe or a terminal. */

/* It counts if emu.seeded is set. */
struct seed_plan {
    struct seeded_options options;
    char *replay_file;     /* nullptr for the usual name, and only after a failure. */
    char *input;           /* A path or one of the above; nullptr for our own standard input. */
    char *scenario;        /* The file that the plan was read from, or nullptr. */
    bool has_drawn_faults; /* By `explore`. They need not fire. */
};

struct run_plan {
    char *topology; /* nullptr is the default. */
    struct topology_options topology_options;
    struct emu_options emu;
    struct seed_plan seed;
    GPtrArray *settings; /* What plan_set() has been given: each a name, a value and nullptr. */
    GPtrArray *faults;   /* Of strings. */
    GPtrArray *commands; /* Of struct plan_command. With none, the fabric stays until it is told to stop. */
    uint64_t timeout_ns; /* By the wall clock; 0 for none. */
    uint64_t grace_ns;   /* How long the other commands may go on after the run has ended. */
    char *name;          /* By which others can find the fabric; or nullptr. */
    char *folder;        /* Where the commands start; or nullptr for our own. */
    GHashTable *places;  /* "FILE:LINE" by the text of a topology, a host or a fault that was read there. */
    char *report;        /* The page to write, or nullptr. */
    char **named_parts;  /* What --part has been given, or nullptr. */
    bool capture;        /* Output goes into the result and not to our streams, and there is no input. */
    bool quiet;          /* No summary. */
};

struct run_plan *plan_new(void);
void plan_free(struct run_plan *plan);
typedef struct run_plan run_plan; /* For g_autoptr. */
G_DEFINE_AUTOPTR_CLEANUP_FUNC(run_plan, plan_free)

/* Takes both strings. */
struct plan_command *plan_add_command(struct run_plan *plan, char *host, char **argv);

/* Adds the commands of "[@HOST] COMMAND... [::: [@HOST] COMMAND...]...". */
bool plan_parse_commands(struct run_plan *plan, int count, char **words, GError **error);

/* An option of the command line, and the scenario key of the same name. */
struct plan_option {
    const char *name;
    const char *value_name; /* nullptr for a switch, whose value is then "true" or "false". */
    const char *help;
    bool (*set)(struct run_plan *plan, const char *value, GError **error);
};

/* Ends with a nullptr name. */
extern const struct plan_option plan_options[];

/* Sets an option by name, and notes it for the replay file. */
bool plan_set(struct run_plan *plan, const char *name, const char *value, GError **error);

/* The first of these options that has been set, or nullptr. */
const char *plan_find_setting(const struct run_plan *plan, const char *const *names);
/* Adds them all to a group whose user data is the plan. */
void plan_add_options(GOptionGroup *group);

struct topology *plan_load_topology(const struct run_plan *plan, GError **error);

/* The first of its topology, name map and partitions that matches, or nullptr. */
const char *plan_find_input(const struct run_plan *plan, bool (*matches)(const char *path));

/* Puts the place that `text` came from, if that is known, in front of the error. Returns false. */
bool plan_blame(const struct run_plan *plan, const char *text, GError **error);
