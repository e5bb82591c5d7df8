/* Shared by the server's own files: the loop, the connections and the open files. */
#pragma once

#include "emu/server/server.h"
#include "emu/server/service.h"
#include "emu/server/shared/lane.h"

#include <sys/resource.h>

/* A descriptor on the loop. It must come first in an allocation of its own, which watch_close frees. */
struct watch {
    uv_poll_t poll;
    int fd;
    struct server *server;
};

void watch_start(struct server *server, struct watch *watch, int fd, uv_poll_cb on_ready);
void watch_close(struct watch *watch);

/* False, with a note, if this new descriptor is among the last few, which the server needs to end a run. */
bool server_may_keep(struct server *server, int fd);

struct connection {
    struct watch watch;
    struct caller caller;
    struct lane *lane; /* Or nullptr. */
    uint32_t lane_served;
    GList in_lanes; /* Has data while the lane is open. */
};

struct lanes {
    uv_idle_t watcher;
    GQueue open;
    uint64_t last_call_ns;
    int caller_cpu;
    bool used;               /* Since watching began. */
    unsigned backoff, skips; /* How many bursts to let pass after watching in vain. */
};

struct server {
    struct emu *emu;
    uv_loop_t loop;
    uv_prepare_t before_wait;
    uv_idle_t busy;
    struct lanes lanes;
    struct watch *listener, *alarm;
    uint64_t start_ns, alarm_ns;
    struct rlimit file_limit;

    struct service *services[SERVICE_COUNT];
    GHashTable *connections; /* A set. */
    GHashTable *processes;   /* By image. */
    GHashTable *processes_by_id;
    GHashTable *files; /* By id. */
    uint32_t last_process_id, last_file_id;
    void *in, *out;
};

void connections_accept(uv_poll_t *listener, int status, int events);
/* Serves the calls that a process has already sent. */
void connections_drain(struct server *server, const struct process *process);
void connections_close(struct server *server);
/* Serves one call, of which `request` holds the input. */
void connection_answer(struct connection *connection, const struct call_header *header,
                       struct request *request, bool by_lane);

/* Each call may open its connection's lane. */
void lane_note_call(struct connection *connection, const struct call_header *header, bool by_lane);
/* Serves the oldest call in the lane, and returns whether there was one. */
bool lane_serve(struct connection *connection);
/* False if the reply must take the socket. */
bool lane_reply(struct lane *lane, int64_t result, const struct request *request);
/* Serves what is left in it. */
void lane_close(struct connection *connection);

int64_t files_open(struct server *server, struct service *service, struct request *request);
int files_release_if_closed(struct server *server, uint32_t id);
void files_close(struct server *server);
