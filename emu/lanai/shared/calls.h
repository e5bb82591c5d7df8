/* What a driver asks of SERVICE_LANAI. Any call that needs the card fails with -EAGAIN while a guest runs it.
 */
#pragma once

#include "emu/lanai/shared/mcp.h"

/* What a firmware image exports: a pointer to its struct mcp. */
#define MCP_ENTRY_SYMBOL "mcp_entry"

enum lanai_op {
    LANAI_OP_FIND,    /* The unit, as a uint32_t. Returns the card's index. */
    LANAI_OP_ATTACH,  /* On an open file: struct lanai_attach, with a new image's descriptor. */
    LANAI_OP_DETACH,  /* This and the next are on an attached file. */
    LANAI_OP_CONTROL, /* Bytes in and out; the reply ends with the MCP's result, an int. */
    LANAI_OP_SUMMON,  /* A card's index, as a uint32_t: it needs the server. */
    LANAI_OP_REPORT,  /* struct lanai_report. */
    LANAI_OP_READY,   /* The caller waits for peers, so the run's next command may start. */
    LANAI_OP_MEMORY,  /* A process's id, as a uint32_t. Replies with its /proc/PID/mem. */
};

struct lanai_attach {
    uint64_t card;
    uint64_t host_memory_bytes;
    uint64_t arena_address;
    uint64_t image; /* As an earlier reply gave it, or 0. */
};

struct lanai_attached {
    int32_t error; /* With `why`; or 0. */
    uint32_t client, image;
    char why[LANAI_TEXT_BYTES];
};

struct lanai_report {
    uint32_t card;
    char text[LANAI_TEXT_BYTES];
};
