/* The server's side of a seeded run: it takes turns with the guests, and steps the models' clock in its own.
 */
#pragma once

#include "emu/hca/shared/memory.h"
#include "emu/seeded/world/trail.h"
#include "emu/server/emu.h"

#include <sys/types.h>

#define SEEDED_RUNTIME "libfauxband-seeded.so"

struct seeded_options {
    uint64_t compute_limit_ns;    /* Of processor time between two calls. */
    uint64_t timeout_ns;          /* By the wall clock; 0 for none. */
    uint64_t pause_ns;            /* When to report SEEDED_PAUSED; 0 for never. */
    const struct trail *expected; /* Or nullptr. */
};

enum seeded_state {
    SEEDED_GOING,
    SEEDED_OVER,   /* By seeded_end(). */
    SEEDED_PAUSED, /* No guest is running. seeded_run() goes on as if there had been no pause. */
    /* After any of the rest, the guests cannot go on. */
    SEEDED_STUCK,   /* A deadlock or a hang. */
    SEEDED_REFUSED, /* A guest did something that cannot be repeated. */
    SEEDED_TIMED_OUT,
    SEEDED_INTERRUPTED, /* A signal other than SIGCHLD is pending. */
};

/*
 * Sets emu->seeded. The emulator must have been made with options.seeded, and SEEDED_RUNTIME must be in its
 * folder. From here on, this process and its children stay on one processor.
 */
struct seeded *seeded_new(struct emu *emu, const struct seeded_options *options, GError **error);
void seeded_free(struct seeded *seeded);

/* These stand in for uv_run and uv_stop. */
enum seeded_state seeded_run(struct seeded *seeded);
void seeded_end(struct seeded *seeded);

/* As fork(), but the child returns only once it has the baton. It must then call seeded_prepare_exec(). */
pid_t seeded_fork(struct seeded *seeded, uint32_t host, const char *program);

/* Takes the environment and returns the one to pass to exec. Does not return if the program cannot be seeded.
 */
char **seeded_prepare_exec(struct seeded *seeded, char **argv, char **environment);

/* Returns a descriptor that stands in for our own standard input, if that is no file; or -1. */
int seeded_open_input(struct seeded *seeded);

/* Signals the guests of one host, or with UINT32_MAX all. Returns whether there were any. */
bool seeded_signal(struct seeded *seeded, uint32_t host, int number);

/* A model has changed memory that the host's guests may be watching, and they notice within that time. In a
 * live run `seeded` is nullptr. */
void seeded_touch(struct seeded *seeded, uint32_t host, uint64_t within_ns);

/* As FUTEX_WAKE on a word of the arena, for the host's guests. In a live run `seeded` is nullptr. */
void seeded_wake_futex(struct seeded *seeded, uint32_t host, const void *word);

/* A model has made a descriptor ready. In a live run `seeded` is nullptr. */
void seeded_notify(struct seeded *seeded);

/* A cheaper way to copy a packet's payload. Returns false if peer_copy() has to do it. */
bool seeded_copy(struct seeded *seeded, int memory_fd, enum copy_mode mode, const struct spans *local,
                 const struct spans *remote, size_t bytes);

/* The kernel's number for an inode that a guest names. In a live run `seeded` is nullptr, and the two are
 * one.
 */
uint64_t seeded_real_inode(const struct seeded *seeded, uint64_t number);

/* How much later than usual the host's adapter fetches the work that was just posted. 0 in a live run. */
uint64_t seeded_dma_delay_ns(struct seeded *seeded, uint32_t host);

/* A LANai card sends this, which goes into the digest. In a live run `seeded` is nullptr. */
void seeded_note_frame(struct seeded *seeded, uint32_t port, const void *bytes, size_t length,
                       bool management);

/* A reliable QP sends, with this local ACK timeout (0 for none) and retry count. */
void seeded_note_retries(struct seeded *seeded, uint64_t timeout_ns, unsigned retries);

enum {
    SURVEY_PORTS = 64,
    SURVEY_CALLS = 256
};

/* The shape of a run, from which `explore` draws faults that will matter and that can be survived. */
struct survey {
    unsigned port_count;
    struct surveyed_port {
        uint32_t port;
        uint64_t packets; /* That it sent, management aside. */
    } ports[SURVEY_PORTS];
    unsigned call_count;
    struct surveyed_call {
        uint32_t host;
        char verb[28];
        uint64_t count;
    } calls[SURVEY_CALLS];
    uint64_t shortest_timeout_ns; /* CLOCK_NEVER if there was no reliable QP. */
    unsigned fewest_retries;
};

const struct survey *seeded_survey(const struct seeded *seeded);
const struct trace *seeded_trace(const struct seeded *seeded);

/* The paths of the programs and libraries that guests have loaded, one after another, up to an empty one. */
const char *seeded_code_files(const struct seeded *seeded);

/* The caller frees each of these texts. */

/* Why the guests cannot go on: a line, and for a deadlock another for each thread. */
char *seeded_explain(const struct seeded *seeded);

/* Such as "at 0.001200 s, node0 ping (thread 10007) calls write". There must be a departure. */
char *seeded_explain_departure(const struct seeded *seeded);

/* A line for each process, with its real id. */
char *seeded_list_processes(const struct seeded *seeded);
