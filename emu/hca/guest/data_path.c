#include "emu/hca/guest/data_path.h"

#include "emu/guest/guest.h"
#include "emu/hca/shared/calls.h"
#include "emu/hca/shared/cq_ring.h"
#include "emu/hca/shared/transport.h"
#include "emu/seeded/world/hook.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* glibc's read under its other name: a cancellation point that does not come back here through the preload.
 */
ssize_t __read(int fd, void *buffer, size_t bytes);

enum {
    /* How long a sender waits for a receive request: a few time slices. */
    RECEIVE_GRACE_NS = 20000000,
    /* How long a reader spins before it sleeps: about what sleeping and waking would cost. */
    EVENT_SPIN_NS = 50000,
    POLLS_PER_ATTEMPT = 32,
    STREAM_POLLS = 16,
    STREAM_PAUSE_NS = 2000,
};

static thread_local struct {
    unsigned empty_streak;
    uint64_t fruitful_since_post;
    bool caught_up;
} polls [[gnu::tls_model("initial-exec")]];

void guest_lock(_Atomic bool *lock)
{
    for (unsigned streak = 0; atomic_exchange_explicit(lock, true, memory_order_acquire);)
        guest_idle(&streak);
}

void guest_unlock(_Atomic bool *lock)
{
    atomic_store_explicit(lock, false, memory_order_release);
}

static int call_server(const struct hca_tables *tables, uint32_t handle)
{
    if (atomic_exchange(&tables->qp_flags[handle].doorbell_pending, true))
        return 0;
    if (!fauxband_seeded_doorbell)
        return (int)hca_call(HCA_DOORBELL, tables->qps[handle].qpn, true);
    fauxband_seeded_doorbell(tables->qps[handle].qpn);
    return 0;
}

static enum express_result wait_for_receive(struct executor *executor, const struct qp *qp)
{
    _Atomic bool *waits = &executor->tables.cq_flags[qp->receive_cq].owner_waits;
    enum express_result result = EXPRESS_NOT_READY;
    unsigned streak = 0;

    *waits = true;
    for (uint64_t start_ns = guest_now_ns();
         result == EXPRESS_NOT_READY && guest_now_ns() - start_ns < RECEIVE_GRACE_NS;) {
        /* An attempt costs as much as many polls. */
        for (int i = 0; i < POLLS_PER_ATTEMPT; i++)
            guest_idle(&streak);
        result = express_send(executor, qp);
    }
    *waits = false;
    return result;
}

static bool send_express(struct executor *executor, const struct qp *qp)
{
    enum express_result result = EXPRESS_MORE;

    while (result == EXPRESS_MORE && !executor->orphaned) {
        result = express_send(executor, qp);
        if (result == EXPRESS_NOT_READY)
            result = wait_for_receive(executor, qp);
    }
    return result == EXPRESS_DONE;
}

int guest_doorbell(uint32_t context, uint32_t handle)
{
    struct executor *executor = guest_executor();

    if (!executor)
        return -EIO;
    const struct hca_tables *tables = &executor->tables;
    const struct qp *qp = &tables->qps[handle % QP_SLOTS];
    if (handle >= QP_SLOTS || qp->context != context)
        return -EINVAL;
    if (qp->state < IBV_QPS_RTS) {
        /* The provider has already queued what we refuse. */
        ring_reset(tables->arena, &qp->sq);
        return -EINVAL;
    }
    polls.fruitful_since_post = 0;
    guest_look_ahead(tables, handle);
    /* A forked child's requests name its parent's memory, which the server reaches for it. */
    if (qp->process == executor->process && !guard_peek(tables, &qp->requester, struct requester)->on_wire &&
        send_express(executor, qp))
        return 0;
    return call_server(tables, handle);
}

void guest_receive_posted(uint32_t handle)
{
    const struct executor *executor = guest_executor();

    if (executor && executor->tables.qps[handle % QP_SLOTS].state == IBV_QPS_ERR)
        call_server(&executor->tables, handle % QP_SLOTS);
}

/*
 * A poll at the very end of the ring takes from the sender the line that it is about to write, and so makes
 * it wait on every message. In a one-way stream, where nobody waits for our answer, we let it get ahead.
 */
static void let_sender_get_ahead(void)
{
    for (uint64_t start_ns = guest_now_ns(); guest_now_ns() - start_ns < STREAM_PAUSE_NS;)
        ;
}

int guest_poll_cq(uint32_t handle, int count, struct ibv_wc *wcs)
{
    struct executor *executor = guest_executor();

    if (!executor)
        return -EIO;
    const struct cq *cq = &executor->tables.cqs[handle % CQ_SLOTS];
    struct cq_flags *flags = &executor->tables.cq_flags[handle % CQ_SLOTS];
    if (count <= 0)
        return 0;
    if (polls.caught_up && polls.fruitful_since_post > STREAM_POLLS && !fauxband_seeded_idle)
        let_sender_get_ahead();
    polls.caught_up = false;
    if (cq_ring_is_empty(&executor->tables, cq)) {
        atomic_store_explicit(&flags->seen_empty, true, memory_order_relaxed);
        if (atomic_load_explicit(help_wanted_of(&executor->tables, executor->process), memory_order_relaxed))
            guest_help_copy(executor);
        else
            guest_idle(&polls.empty_streak);
        return 0;
    }
    polls.empty_streak = 0;
    guest_lock(&flags->polling);
    unsigned taken = cq_ring_poll(executor, cq, (unsigned)count, wcs);
    atomic_store_explicit(&flags->seen_empty, taken < (unsigned)count, memory_order_relaxed);
    guest_unlock(&flags->polling);
    polls.fruitful_since_post++;
    polls.caught_up = taken < (unsigned)count || cq_ring_is_empty(&executor->tables, cq);
    return (int)taken;
}

int guest_arm_cq(uint32_t context, uint32_t handle, bool solicited_only)
{
    struct executor *executor = guest_executor();

    if (!executor)
        return -EIO;
    if (handle >= CQ_SLOTS || executor->tables.cqs[handle].context != context)
        return -EINVAL;
    cq_ring_arm(executor, &executor->tables.cqs[handle], solicited_only ? ARM_SOLICITED : ARM_ANY);
    /*
     * ConnectX adapters raise the event for a completion that came between a poll and the arming, and UCX
     * sleeps on that. The verbs do not promise it, so a seeded run leaves the race for explore to find.
     */
    if (atomic_exchange(&executor->tables.cq_flags[handle].seen_empty, false) && !fauxband_seeded_idle &&
        executor->tables.cqs[handle].channel)
        cq_ring_fire_if_missed(executor, handle);
    return 0;
}

/* The machine's, not ours: a peer that is pinned elsewhere can answer while we spin. */
static bool has_several_processors(void)
{
    static _Atomic long processors;

    if (!processors)
        processors = sysconf(_SC_NPROCESSORS_ONLN);
    return processors > 1;
}

/* A writer counts its event after writing it, so the readers' count can be ahead. */
static bool has_event(const struct channel_flags *flags)
{
    return (int32_t)(flags->written - flags->read) > 0;
}

/* Returns whether a writer handed us a token. */
static bool spin_for_event(struct channel_flags *flags, uint32_t channel, int fd, struct cq_token *token)
{
    uint64_t awaited = channel_awaited(channel);
    unsigned streak = 0;

    if (has_event(flags) || fauxband_seeded_idle || !has_several_processors() ||
        syscall(SYS_fcntl, fd, F_GETFL) & O_NONBLOCK ||
        !atomic_compare_exchange_strong(&flags->handoff, &(uint64_t){}, awaited))
        return false;
    for (uint64_t start_ns = guest_now_ns();
         flags->handoff == awaited && !has_event(flags) && guest_now_ns() - start_ns < EVENT_SPIN_NS;)
        guest_idle(&streak);
    uint64_t handed = atomic_exchange(&flags->handoff, 0);
    *token = (struct cq_token){(uint32_t)handed, (uint32_t)(handed >> 32)};
    return handed != awaited;
}

/* After an eviction a token may come twice, or outlive its CQ. */
static bool accept_token(const struct hca_tables *tables, struct cq_token token, uint64_t *user_handle)
{
    const struct cq *cq = &tables->cqs[token.slot % CQ_SLOTS];
    _Atomic uint32_t *events_read = &tables->cq_flags[token.slot % CQ_SLOTS].events_read;
    uint32_t read = *events_read;

    *user_handle = cq->user_handle;
    do {
        if (cq->generation != token.generation || read == EVENTS_CLOSED ||
            guard_peek(tables, &cq->producer, struct cq_producer)->events == read)
            return false;
    } while (!atomic_compare_exchange_weak(events_read, &read, read + 1));
    tables->cq_flags[token.slot % CQ_SLOTS].seen_empty = false;
    return true;
}

int guest_read_channel(uint32_t channel, int fd, uint64_t *user_handle)
{
    const struct hca_tables *tables = guest_hca_tables();
    struct channel_flags *flags = channel_flags_of(tables, channel);
    struct cq_token token;

    do {
        if (spin_for_event(flags, channel, fd, &token))
            continue;
        ssize_t bytes = __read(fd, &token, sizeof(token));
        if (bytes != sizeof(token))
            return bytes < 0 ? -errno : -EIO;
        flags->read++;
    } while (!accept_token(tables, token, user_handle));
    return 0;
}
