/* The data path in a guest. Handles are the server's; `context` is the id of the context that owns them. */
#pragma once

#include "emu/hca/shared/txn.h"

/* This thread's, or nullptr if the server cannot be reached. */
struct executor *guest_executor(void);

/* Valid once the server has been called. */
const struct hca_tables *guest_hca_tables(void);

/* Sends what has been posted to the send queue. Returns 0 or a negative errno. */
int guest_doorbell(uint32_t context, uint32_t qp);

/* Call it after posting to a QP's receive queue. */
void guest_receive_posted(uint32_t qp);

/* Returns the number of completions, or a negative errno. */
int guest_poll_cq(uint32_t cq, int count, struct ibv_wc *wcs);
int guest_arm_cq(uint32_t context, uint32_t cq, bool solicited_only);

/* A lock among a process's threads, which gives the processor away while it waits. */
void guest_lock(_Atomic bool *lock);
void guest_unlock(_Atomic bool *lock);

/* Reads one event from a completion channel, as read(2) would, and yields its CQ's user handle. */
int guest_read_channel(uint32_t channel, int fd, uint64_t *user_handle);

/* The two sides of a copy that two processes share. Help when help_wanted_of() is set. */
bool guest_share_copy(struct executor *executor, const struct peer *peer, enum copy_mode mode,
                      const struct spans *local, const struct spans *remote, size_t bytes);
void guest_help_copy(struct executor *executor);

/* For each doorbell: starts fetching the memory of the QPs that are likely to be rung next. */
void guest_look_ahead(const struct hca_tables *tables, uint32_t qp);

/* Between executor.c and the rest. */
int64_t hca_call(uint16_t op, uint32_t argument, bool one_way);
