/* The server's private side of each card, for the files of this folder. */
#pragma once

#include "emu/lanai/lanai.h"
#include "emu/lanai/shared/turn.h"
#include "emu/server/service.h"
#include "fabric/lan/lan.h"

/* In a card's lock. */
#define BOARD_SUPERVISOR UINT32_MAX

struct firmware {
    uint32_t image;
    GBytes *bytes;
    int fd;
    void *library;
    const struct mcp *mcp;
};

/* One network, and the cards of one kind that are on it. */
struct plane {
    struct lan_endpoint endpoint;
    struct lanais *lanais;
    const struct card_model *model;
    struct lan *lan;
    GQueue holders; /* The boards that hold a management packet, oldest first. */
};

struct board_timer {
    struct timer timer;
    struct board *board;
    uint64_t due_ns;
};

struct board {
    struct lanais *lanais;
    struct plane *plane;
    struct card *card;
    struct card_state *state;
    uint32_t host;
    const struct firmware *firmware; /* nullptr in reset. */
    struct card_exits exits;
    struct card_timing timing;

    struct board_timer visit, mcp_timers[LANAI_TIMERS];
    uint32_t expired; /* MCP timers whose handler has yet to run. */
    GSList *departed; /* Attachments whose `detach` has yet to run. */
    GQueue arrivals;  /* Packets that came by the fabric. */
    unsigned on_wire; /* Packets that have yet to leave the port. */
    char *last_loss;
    unsigned part; /* The instance that runs it. In any other it stays in reset. */
    bool says_stop;

    unsigned management_arrivals;
    GList in_holders; /* Its data is nullptr while it is not among them. */
    uint64_t holding_since_ns;

    struct timer publishing;
    GQueue unpublished;

    /* As of the last round. */
    uint32_t turns_seen;
    unsigned rounds_held; /* In a row, that found a guest in one and the same turn. */
    uint64_t sent_seen;
    uint64_t blocked_since_ns;
};

struct lanais {
    struct emu *emu;
    struct service service;
    struct card_site site;
    struct card_table *table;
    struct board *boards;
    struct plane planes[NICS_MAX];
    GPtrArray *firmwares;
    GPtrArray *attachments; /* Each holds a reference to its process. */
    GHashTable *processes;  /* Theirs, by id. */
    uint32_t last_client_id;
    uint64_t lost_packets;
    struct timer round;
};

/* An open file. It outlives the file until its card has let the client go. */
struct attachment {
    struct process *process;
    struct board *board; /* nullptr unless it is attached. */
    unsigned client;
};

static inline bool board_is_ours(const struct board *board)
{
    return board->part == board->lanais->emu->options.trunk.part;
}

/* supervise.c: running cards in the server. */

void supervisor_init(struct lanais *lanais);
void board_init(struct board *board);
void board_stop(struct board *board);

/* Starts the rounds that catch what guests leave undone. They end with the last client. */
void supervisor_start_rounds(struct lanais *lanais);

/* Gives the card a turn after this long, or earlier. */
void board_visit_in(struct board *board, uint64_t delay_ns);

/* False while a live guest runs the card. Otherwise call the MCP through `run`, then board_leave(). */
bool board_enter(struct board *board, struct card_run *run);
void board_leave(struct board *board, struct card_run *run);

/* Carries out at once whatever a timed card has yet to publish. */
void board_publish_all(struct board *board);
void board_report(struct board *board, const char *text);

/* management.c */

/* Call it when management packets may have entered or left the card's arrivals or outbox. */
void board_note_management(struct board *board);

/* Whether a management packet would have gone further by now, if the machine were not busy. */
bool plane_owes_management(struct plane *plane);

/* recover.c */

/* Takes the locks of a process that has died, and mends what it left half done. */
void board_recover(struct board *board);

/* wire.c: the packet interface, towards the fabric. */

void plane_init_endpoint(struct plane *plane);
bool board_to_wire(struct card_exits *exits, struct card_run *run, const struct outbox_slot *slot);

/* Or GO. With a trunk, the other parts hear it too. */
void board_say_stop(struct board *board, bool stop);

/* Hands the oldest arrival to the MCP. */
void board_receive(struct board *board, struct card_run *run);

/* firmware.c */

/* Takes the descriptor of an image. Returns nullptr, with `why`, if it is none. */
const struct firmware *firmware_find(struct lanais *lanais, int fd, char why[LANAI_TEXT_BYTES]);
void firmware_free(void *firmware);

/* Resets the card, which the caller has entered, and starts the firmware. It stays in reset on failure. */
bool board_load(struct board *board, struct card_run *run, const struct firmware *firmware,
                char why[LANAI_TEXT_BYTES]);

/* service.c: drivers' calls. */

void lanai_service_register(struct lanais *lanais);
const struct process *attached_process(const struct lanais *lanais, uint32_t id);

/* Lets the clients in `departed` go. The caller has entered the card. */
void board_detach_departed(struct board *board, struct card_run *run);
void attachment_free(struct lanais *lanais, struct attachment *attachment);
