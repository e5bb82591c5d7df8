/* Trunks: this instance owns one part of the topology, and other instances the rest. See docs/trunks.md. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct emu;
struct fault;
struct request;
struct trunk;

/* In the run's folder, followed by a part's number: a link to its folder, if it shares our loopback. */
#define RUN_PART_LINK "part"

struct trunk_options {
    unsigned part, part_count; /* No parts means no trunk. */
    bool dpdk;
    char *address;      /* The shared memory's name, or DPDK's device. */
    uint8_t *parts;     /* By node. */
    char *settings;     /* Whatever else the instances must agree on, as text. */
    bool from_launcher; /* The part is the rank that mpirun or srun has set. */
};

/* Text such as "0/2:shm:job". */
bool trunk_parse(const char *text, struct trunk_options *options, GError **error);

/* Unsets what mpirun or srun has told this instance, which would mislead the programs that it starts. */
void trunk_forget_launcher(void);

/* A number that all instances of a trunk work out alike, and those of another most likely do not. */
uint32_t trunk_identity(const struct emu *emu);

/* Make it before any manager. Joining takes turns of the server's loop. */
struct trunk *trunk_new(struct emu *emu, GError **error);
void trunk_free(struct trunk *trunk);

/* What one instance tells the others about a command of the run. */
struct trunk_news {
    uint32_t command;
    uint32_t ended; /* Otherwise it is ready for the next to start. */
    uint32_t end;
    int32_t status;
};

/* Caller-owned. */
struct trunk_listener {
    void (*joined)(struct trunk_listener *listener, unsigned part);
    void (*left)(struct trunk_listener *listener, unsigned part);
    void (*refused)(struct trunk_listener *listener, const char *reason);
    /* Returns false if that cannot be. */
    bool (*news)(struct trunk_listener *listener, unsigned part, const struct trunk_news *news);
};

void trunk_listen(struct trunk *trunk, struct trunk_listener *listener);
void trunk_tell(struct trunk *trunk, const struct trunk_news *news);

/* The first part that has not joined, or -1. */
int trunk_missing_part(const struct trunk *trunk);

/* Until this, all that peers send after their greeting waits. */
void trunk_start(struct trunk *trunk);

/* The run is ending, so parts that leave from now on take no cables down. */
void trunk_wind_down(struct trunk *trunk);

/* Waits briefly until all that has been sent is out of our hands. */
void trunk_drain(struct trunk *trunk);

/* A fault that was added to this instance alone. */
void trunk_share_fault(struct trunk *trunk, const struct fault *fault);

/* A program on a port of ours has begun or ceased to be a subnet manager. */
void trunk_share_manager(struct trunk *trunk, uint32_t port, bool runs);

/* A Myrinet packet or an Ethernet frame, as it reaches a card of another part. */
struct trunk_frame {
    uint32_t card;
    uint16_t management, syndrome;
};

void trunk_send_frame(struct trunk *trunk, unsigned part, const struct trunk_frame *frame,
                      const uint8_t *bytes, size_t length);
/* A card of ours says STOP, or GO. */
void trunk_share_stop(struct trunk *trunk, uint32_t card, bool stop);

/* Serves NET_TUNNEL. */
int trunk_open_tunnel(struct trunk *trunk, const struct request *request);

/* Appends a line for `status`. */
void trunk_describe(const struct trunk *trunk, GString *text);
