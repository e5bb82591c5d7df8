/* The libuv loop: it serves guests' calls and, in a live run, drives the clock from the wall's. */
#pragma once

#include "emu/server/emu.h"

#include <uv.h>

/* Listens in emu->options.folder. */
struct server *server_new(struct emu *emu, GError **error);

/* Releases every open file, so the services must still be there. */
void server_disconnect(struct server *server);

/* Others must have closed their handles on the loop. */
void server_free(struct server *server);

/* Run it with uv_run, and end that with uv_stop. */
uv_loop_t *server_loop(struct server *server);

/* Brings the clock up to the wall's. Call it first in a libuv callback that touches the models. */
void server_sync_clock(struct server *server);

/* Kills each process of the host (UINT32_MAX for all) that has used an adapter. Returns whether there was
 * one. */
bool server_kill_users(struct server *server, uint32_t host);
