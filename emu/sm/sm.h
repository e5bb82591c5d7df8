/*
 * The built-in subnet manager. It writes the fabric's tables directly, so a sweep sends no packet. Each
 * connected part of the fabric has a seat: the port whose LID is the manager's, where MADs reach it.
 */
#pragma once

#include "emu/server/emu.h"

#include <infiniband/umad_sa_mcm.h>

/* The subnet is up when this returns. */
struct sm *sm_new(struct emu *emu, GError **error);
void sm_free(struct sm *sm);

/* Carries out at once a sweep that is pending. */
void sm_catch_up(struct sm *sm);

/* While another manager runs on `port`, this one leaves that port's subnet alone. */
void sm_yield(struct sm *sm, uint32_t port, bool other_runs);

/* The record of a multicast group in the port's subnet, if this manager runs that and has the group. */
bool sm_find_group(struct sm *sm, uint32_t port, const uint8_t mgid[16],
                   struct umad_sa_mcmember_record *record);
