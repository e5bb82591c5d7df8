/* libmyriexpress: what does not belong to an endpoint. */
#pragma once

#include "drivers/mx/include/mx_extensions.h"
#include "drivers/mx/include/mx_fauxband.h"
#include "drivers/mx/interface.h"

#define MICROSECOND_NS UINT64_C(1000)
#define MILLISECOND_NS UINT64_C(1000000)

/* The longest pause between two sends of the same packet. */
#define RESEND_MAX_NS (500 * MILLISECOND_NS)

/* From the environment, at mx_init(). */
struct settings {
    bool disable_self, disable_shmem;
    bool verbose;
    bool zombie_sends, immediate_acks;
    uint32_t max_retries;
};

extern struct settings settings;

/* library.c */

/* MX_SUCCESS after mx_init(), else what the error handler makes of that. */
mx_return_t library_check(const char *call);

/* allocate.c */

/* They end the program if there is no memory. The first gives zeros. */
void *allocate(size_t bytes);
void *allocate_unset(size_t bytes);

/* errors.c */

/* Returns what the endpoint's handler returns, or without one the library's. Hold no lock. */
[[gnu::format(printf, 3, 4)]] mx_return_t raise_error(mx_error_handler_t handler, mx_return_t code,
                                                      const char *format, ...);

/* board.c */

uint32_t board_count(void);
mx_return_t board_attach(uint32_t number, size_t host_memory_bytes, struct hal_lanai **lanai,
                         mx_error_handler_t handler);

/* Waits for the first map or, with `fresh`, for a new one. */
void board_map(struct hal_lanai *lanai, bool fresh);

/* A peer index or MAPPER_NO_PEER. It maps the network again before it gives up. */
uint32_t board_find_peer(struct hal_lanai *lanai, uint64_t nic_id);

static inline uint64_t nic_id_of(const uint8_t mac[LANAI_MAC_BYTES])
{
    uint64_t id = 0;

    memcpy(&id, mac, LANAI_MAC_BYTES);
    return be64toh(id) >> 16;
}

static inline int board_control(struct hal_lanai *lanai, struct control *control)
{
    return hal_lanai_control(lanai, control, sizeof *control);
}
