/*
 * Remote write and read. A handle is the region's key above a 32-bit I/O address, which starts at the
 * region's offset in its page. So a peer needs nothing but the handle, and adding to it moves along the
 * region.
 */
#include "drivers/pm/private.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_TRANSFER_BYTES = 1 << 30
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_key(const void *left, const void *right)
{
    const struct pinned *a = left, *b = right;

    return ORDER(a->handle >> 32, b->handle >> 32);
}

static int by_range(const void *left, const void *right)
{
    const struct pinned *a = left, *b = right;

    return a->start != b->start   ? ORDER((uintptr_t)a->start, (uintptr_t)b->start)
           : a->bytes != b->bytes ? ORDER(a->bytes, b->bytes)
                                  : ORDER(a->node, b->node);
}

/* It is the newest of its range. */
static void unpin(pmContext *context, struct pinned *pinned)
{
    if (pinned->older)
        *(void **)tfind(pinned, &context->pinned_by_range, by_range) = pinned->older;
    else
        tdelete(pinned, &context->pinned_by_range, by_range);
    tdelete(pinned, &context->pinned_by_key, by_key);
    LIST_REMOVE(pinned, link);
    hal_region_deregister(context->device->hca, &pinned->region);
    free(pinned);
}

static bool remember(pmContext *context, struct pinned *pinned)
{
    void **newest = tsearch(pinned, &context->pinned_by_range, by_range);

    LIST_INSERT_HEAD(&context->pinned, pinned, link);
    pinned->older = newest && *newest != pinned ? *newest : nullptr;
    if (newest)
        *newest = pinned;
    return newest && tsearch(pinned, &context->pinned_by_key, by_key);
}

int pmMLock(pmContext *context, int node, void *start, size_t bytes, pmAddrHandle *handle)
{
    uint32_t offset = (uint32_t)((uintptr_t)start % (uintptr_t)getpagesize());
    const struct node *found;
    int error = node == PM_NODE_ANY ? 0 : find_rank(context, node, &found);

    if (error)
        return error;
    if (!bytes || bytes > UINT32_MAX - offset)
        return fail(EINVAL, "a pinned range has at least 1 byte and less than 4 GiB, not %zu", bytes);
    struct pinned *pinned = malloc(sizeof(*pinned));
    error =
        pinned
            ? hal_region_register(context->device->hca, start, bytes, offset,
                                  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                                  &pinned->region)
            : -ENOMEM;
    if (error) {
        free(pinned);
        return fail(error == -ENOMEM ? ENOSPC : EINVAL, "cannot pin %zu bytes: %s", bytes, strerror(-error));
    }
    pinned->start = start;
    pinned->bytes = bytes;
    pinned->node = node;
    *handle = pinned->handle = (pmAddrHandle)pinned->region.rkey << 32 | offset;
    if (remember(context, pinned))
        return PM_SUCCESS;
    unpin(context, pinned);
    return fail(ENOSPC, "cannot pin %zu bytes: %s", bytes, strerror(ENOMEM));
}

void unpin_all(pmContext *context)
{
    while (!LIST_EMPTY(&context->pinned))
        unpin(context, LIST_FIRST(&context->pinned));
}

int pmMUnlock(pmContext *context, int node, void *start, size_t bytes)
{
    void **found = tfind(&(struct pinned){.start = start, bytes, node}, &context->pinned_by_range, by_range);

    if (!found)
        return fail(EINVAL, "pmMLock has not pinned that range for that node");
    unpin(context, *found);
    return PM_SUCCESS;
}

static const struct pinned *find_pinned(const pmContext *context, int node, pmAddrHandle handle, size_t bytes)
{
    void **found = tfind(&(struct pinned){.handle = handle}, &context->pinned_by_key, by_key);
    const struct pinned *pinned = found ? *found : nullptr;

    if (!pinned || bytes > pinned->bytes || handle - pinned->handle > pinned->bytes - bytes)
        return nullptr;
    return pinned->node == node || pinned->node == PM_NODE_ANY ? pinned : nullptr;
}

static int reach_with_room(pmContext *context, int node, struct peer **peer)
{
    int error = context->may_send ? peer_reach(context, node, peer) : ENOBUFS;

    if (!error &&
        (!has_room_to_post(context, 1 + (unsigned)context->draft_peer_count) ||
         (*peer)->remote_pending[REMOTE_WRITE] + (*peer)->remote_pending[REMOTE_READ] == PEER_WINDOW))
        return ENOBUFS;
    return error;
}

static int transfer(pmContext *context, enum remote_kind kind, int node, pmAddrHandle remote,
                    pmAddrHandle local, size_t bytes)
{
    const struct pinned *pinned = find_pinned(context, node, local, bytes);
    struct peer *peer;

    if (!bytes || bytes > MAX_TRANSFER_BYTES)
        return fail(EINVAL, "a write or read has 1 byte to 1 GiB, not %zu", bytes);
    if (!pinned)
        return fail(EINVAL, "%zu bytes at the handle 0x%" PRIx64 " are not pinned for node %d", bytes, local,
                    node);
    int error = reach_with_room(context, node, &peer);
    if (error == ENOBUFS) {
        progress(context);
        error = reach_with_room(context, node, &peer);
    }
    if (error)
        return error;
    struct hal_send send = {request_id(context, peer, (enum request_kind)kind),
                            kind == REMOTE_WRITE ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ,
                            IBV_SEND_SIGNALED,
                            {(uint32_t)local, (uint32_t)bytes, pinned->region.lkey},
                            .rkey = (uint32_t)(remote >> 32),
                            .remote_address = (uint32_t)remote};
    if ((error = check_hal(hal_qp_post_send(peer->qp, &send), "post a request")))
        return error;
    peer->remote_pending[kind]++;
    context->remote_pending[kind]++;
    return PM_SUCCESS;
}

int pmWrite(pmContext *context, int node, pmAddrHandle remote, pmAddrHandle local, size_t bytes)
{
    return transfer(context, REMOTE_WRITE, node, remote, local, bytes);
}

int pmRead(pmContext *context, int node, pmAddrHandle remote, pmAddrHandle local, size_t bytes)
{
    return transfer(context, REMOTE_READ, node, remote, local, bytes);
}

void finish_remote(pmContext *context, struct peer *peer, enum remote_kind kind, enum ibv_wc_status status)
{
    peer->remote_pending[kind]--;
    context->remote_pending[kind]--;
    if (status && !context->remote_failure[kind].node) {
        context->remote_failure[kind].node = peer->node;
        context->remote_failure[kind].status = status;
    }
}

static int is_done(pmContext *context, enum remote_kind kind)
{
    if (context->remote_pending[kind])
        progress(context);
    if (context->remote_pending[kind])
        return EBUSY;

    const struct node *node = context->remote_failure[kind].node;
    context->remote_failure[kind].node = nullptr;
    if (!node)
        return PM_SUCCESS;
    return fail(
        EIO, "a %s node %d failed: %s", kind == REMOTE_WRITE ? "write to" : "read from", node->entry.number,
        context->remote_failure[kind].status == IBV_WC_REM_ACCESS_ERR ? "the range is not pinned there"
                                                                      : "the connection broke");
}

int pmIsWriteDone(pmContext *context)
{
    return is_done(context, REMOTE_WRITE);
}

int pmIsReadDone(pmContext *context)
{
    return is_done(context, REMOTE_READ);
}
