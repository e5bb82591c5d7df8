/* Fauxband's own additions to MX, for its utilities and for layers such as Network Direct. */
#ifndef MX_FAUXBAND_H
#define MX_FAUXBAND_H

#include "myriexpress.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define MX_MAX_BOARDS 32

typedef struct {
    uint32_t clock_mhz;
    uint32_t sram_bytes;
    uint32_t max_peers;
    char bus[MX_MAX_STR_LEN];
} mx_board_info_t;

mx_return_t mx_get_board_info(uint32_t board_number, mx_board_info_t *info);
mx_return_t mx_clear_counters(uint32_t board_number);

typedef struct {
    uint64_t nic_id;
    uint32_t reachable;
    char name[MX_MAX_HOSTNAME_LEN];        /* Its MX name, such as "node1:0". */
    char system_name[MX_MAX_HOSTNAME_LEN]; /* What its host calls itself. */
} mx_peer_info_t;

/* Maps the network afresh and lists its NICs, this board first. The caller frees `*peers`. */
mx_return_t mx_get_peers(uint32_t board_number, mx_peer_info_t **peers, uint32_t *count);

/* Gives a board another MX name. An empty one restores "HOST:BOARD". */
mx_return_t mx_set_hostname(uint32_t board_number, const char *name);

/* How long a blocking call polls before it sleeps. */
mx_return_t mx_set_wait_spin(mx_endpoint_t endpoint, uint32_t micro_seconds);

/*
 * Tells whatever started this program that its peers may start. mx_open_endpoint() does that itself, unless
 * it is given MX_PARAM_ANNOUNCE_LATER.
 */
mx_return_t mx_announce_ready(void);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
