/*
 * A LANai card, from the host's side. emu/lanai/shared/mcp.h is the card's side, and says how a control
 * program (MCP) is written. drivers/mapper/mapper.h finds peers and routes for any MCP.
 *
 * In a driver's CMakeLists.txt (the functions are in drivers/functions.cmake):
 *
 *     add_mcp(gm_mcp SOURCES mcp/a.c mcp/b.c)      defines `const struct hal_firmware gm_mcp_firmware`
 *     add_driver(gm SOURCES a.c b.c MCP gm_mcp)    lib/libgm.so and lib/libgm.a
 *     add_driver_program(gm_counters DRIVER gm SOURCES gm_counters.c)
 *
 * The MCP's sources define `const struct mcp mcp_program`. They are built into an image, which is embedded
 * in the driver and which hal_lanai_open() loads into the card. Export a driver's API with default
 * visibility; all else is hidden, in the static library too.
 */
#pragma once

#include "emu/lanai/shared/mcp.h"

struct hal_firmware {
    const struct mcp *program;
    const unsigned char *image, *image_end;
};

struct hal_lanai_options {
    unsigned unit;
    const struct hal_firmware *firmware;
    size_t host_memory_bytes; /* At most 64 MiB. Pages cost nothing until they are touched. */
};

/* One client of a card: one GM port, one MX endpoint, or a utility that only looks. Thread-safe. */
struct hal_lanai {
    const struct lanai_info *info;
    unsigned client;   /* Below LANAI_MAX_CLIENTS. The MCP knows us by it. */
    void *sram;        /* Write only what the MCP leaves to the host, such as this client's command queue. */
    void *host_memory; /* Pinned and zeroed, for event and send rings: see lanai_host_memory(). */
};

/* Describes a card without disturbing it. Units count from 0; -ENODEV is past the last. */
int hal_lanai_probe(unsigned unit, struct lanai_info *info);

/*
 * Attaches, and loads the firmware unless it is running already. -ENODEV: no such card. -EBUSY: other
 * firmware is in use, or the card has too many clients. -ENOEXEC: the MCP would not start. `why` explains.
 */
int hal_lanai_open(const struct hal_lanai_options *options, struct hal_lanai **lanai,
                   char why[LANAI_TEXT_BYTES]);

/* The MCP's `detach` has run when this returns. It also runs if the process dies. */
void hal_lanai_close(struct hal_lanai *lanai);

/* Runs the MCP's `control` on `data`, of at most LANAI_CONTROL_BYTES, and returns its result. Slow. */
int hal_lanai_control(struct hal_lanai *lanai, void *data, size_t bytes);

/* Has the MCP's `doorbell` run. Writes to SRAM and host memory made before it are visible there. */
void hal_lanai_doorbell(struct hal_lanai *lanai);

/* Makes one of the MCP's timers expire now. Slow. */
void hal_lanai_expire(struct hal_lanai *lanai, unsigned timer);

/*
 * Lends the card this processor, in case it has work. Call it before looking for events, and hal_idle() if
 * there are none. The card also works while nobody polls, only later.
 */
void hal_lanai_poll(struct hal_lanai *lanai);

/* To sleep without a race: read the count of interrupts, look for events, then wait for it to change. */
uint32_t hal_lanai_interrupts(const struct hal_lanai *lanai);
void hal_lanai_wait(struct hal_lanai *lanai, uint32_t interrupts_seen, uint64_t deadline_ns);

/* Raises this client's interrupt from the host, to wake its other threads. */
void hal_lanai_wake(struct hal_lanai *lanai);

/* Records a failure for the user: lanai_report() from the host's side. */
[[gnu::format(printf, 2, 3)]] void hal_lanai_report(struct hal_lanai *lanai, const char *format, ...);
