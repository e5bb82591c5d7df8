/* Shared by the files that make up a run's server process. */
#pragma once

#include "emu/server/service.h"
#include "fabric/fault/faults.h"
#include "tools/fauxband/run/folder.h"
#include "tools/fauxband/run/output.h"
#include "tools/fauxband/run/run.h"

#include <signal.h>
#include <sys/resource.h>

/* What the server hears from the front, besides the signals that are passed on as they are. */
enum {
    SIGNAL_FRONT_DIED = SIGUSR1,
    SIGNAL_FROM_TERMINAL = SIGUSR2, /* The guests have had it too. */
};

enum run_phase {
    PHASE_RUNNING,
    PHASE_GRACE,    /* The run has ended; the remaining commands may finish. */
    PHASE_STOPPING, /* They have been asked to stop. */
    PHASE_OVER,
};

struct command {
    struct run *run;
    const struct plan_command *plan;
    struct command_result *result;
    struct line_sink sink;
    pid_t pid;
    enum command_end fate;  /* How its end will count. */
    bool is_ready;          /* It has let the next one start. */
    struct trunk_news news; /* The last, if it runs in another part. */
};

/* When the command that started last lets the next one go. */
struct gate {
    struct command *command; /* nullptr when nothing waits. */
    struct timer timer;
    struct fabric_observer observer;
    bool activated;        /* A port has become active since the command started. */
    uint32_t active_below; /* The ports before this one need no more looking at. */
};

struct run {
    /* Set in the front. */
    const struct run_plan *plan;
    const struct run_hooks *hooks;
    struct topology *topology;
    struct run_folder folder;
    struct command *commands;
    struct run_result result;
    struct trunk_options trunk; /* The plan's, completed. */
    pid_t front, front_group;
    sigset_t signals; /* Those that we handle. They stay blocked. */
    sigset_t guest_mask;
    struct rlimit guest_file_limit;

    /* Set in the server. */
    struct emu *emu;
    struct output *output;            /* nullptr if a lone command has our streams. */
    const struct command *unfinished; /* Whose line our output ends in the middle of, or nullptr. */
    int output_error;                 /* Why some of that output was lost, or 0. */
    struct page *page;                /* Or nullptr. */
    struct service control;
    struct fault_handler killer;
    struct gate gate;
    struct trunk_listener listener;
    char *refusal; /* Why the trunk could not be joined, or nullptr. */
    enum run_phase phase;
    unsigned started, running;
    bool serving;   /* Time has started. */
    bool abandoned; /* The front has died. */
    struct timer grace;
    uv_timer_t timeout, stop_deadline;
    uv_poll_t signal_poll;
    int signal_fd;
};

/* server.c: the life of the server process. Returns the run's status. */
int run_serve(struct run *run);
void run_start_next(struct run *run);
void run_command_ended(struct command *command, int status);
/* Ends the run now, and sends every guest this signal. */
void run_stop(struct run *run, int signal);

/* spawn.c. Returns 0 or a negative errno. */
int command_spawn(struct command *command);

/* seed.c */
/* Does nothing in a live run. */
bool seed_begin(struct run *run, GError **error);
/* Stands in for the loop, until the run is over. */
void seed_serve(struct run *run);
/* Returns a descriptor, or -1. */
int seed_open_input(struct run *run);

/* gate.c */
void gate_init(struct run *run);
void gate_close(struct gate *gate, struct command *command);
/* The next command starts on the clock's next step, if `command` is the one that it waits for. */
void gate_open(struct gate *gate, struct command *command);
void gate_cancel(struct run *run);

/* parts.c. Only the last two need a trunk. */
bool parts_prepare(struct run *run, GError **error);
/* A copy of the path of an output file, or nullptr. Part 2 writes "run.2.pcap" for "run.pcap". */
char *parts_own_file(const struct run *run, const char *path);
bool command_is_elsewhere(const struct command *command);
/* Tells the other parts if a command of ours is ready, or has ended. */
void parts_tell(struct command *command);
/* Acts on what has been heard of another part's command. */
void parts_catch_up(struct command *command);
/* Runs the loop until all parts are there. Returns false if the run cannot start. */
bool parts_join(struct run *run);

/* control.c */
void control_init(struct run *run);
