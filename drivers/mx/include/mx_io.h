/* The internal calls of MX that MPI libraries use. */
#ifndef MX_IO_H
#define MX_IO_H

#include "myriexpress.h"

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* It needs no closing. */
typedef int mx_endpt_handle_t;

typedef struct {
    uint32_t board_number;
    uint8_t mapper_mac[6];
    uint16_t iport;
    uint32_t map_version;
    uint32_t num_hosts;
    uint32_t network_configured;
    uint32_t routes_valid;
    uint32_t level;
    uint32_t flags;
} mx_mapper_state_t;

mx_return_t mx_open_board(int board_number, mx_endpt_handle_t *handle);
mx_return_t mx__get_mapper_state(mx_endpt_handle_t handle, mx_mapper_state_t *state);

/* Tells MX that memory was unmapped. Nothing stays registered between messages, so it always returns 0. */
int mx__regcache_clean(void *address, size_t length);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif
