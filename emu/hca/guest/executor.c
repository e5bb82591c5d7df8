/* A guest thread as an executor of transactions. */
#include "emu/guest/guest.h"
#include "emu/hca/guest/data_path.h"
#include "emu/hca/shared/calls.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A holder that has only lost its processor is usually back by then. */
enum {
    EVICT_AFTER_NS = 2000000,
    SPINS_BEFORE_IDLING = 2000
};

/* Descriptors from the server, kept for all threads. A slot is replaced only while nobody uses it. */
enum {
    CACHE_SLOTS = 128,
    REPLACING = 1 << 30
};

struct cached {
    _Atomic uint64_t name; /* The op that fetches it and its argument, or 0. */
    _Atomic unsigned users;
    struct peer peer; /* Of a channel, only the descriptor. */
};

static struct cached cache[CACHE_SLOTS];
static pthread_key_t executor_key;
[[gnu::tls_model("initial-exec")]] static thread_local struct executor *current;

int64_t hca_call(uint16_t op, uint32_t argument, bool one_way)
{
    return guest_call(&(struct guest_call){SERVICE_HCA, op, .one_way = one_way, .in = &argument,
                                           .in_bytes = sizeof(argument)});
}

static bool refill(struct cached *slot, uint64_t name)
{
    uint32_t argument = (uint32_t)name;
    struct peer peer = {};
    struct guest_call call = {SERVICE_HCA,     (uint16_t)(name >> 32),
                              .in = &argument, .in_bytes = sizeof(argument),
                              .out = &peer,    .out_capacity = sizeof(peer)};

    if (guest_call(&call) < 0)
        return false;
    if (slot->name)
        guest_close(slot->peer.memory_fd);
    slot->peer = peer;
    slot->peer.memory_fd = guest_hide_fd(call.out_fds[0]);
    slot->name = name;
    return true;
}

static struct cached *cache_get(enum hca_op op, uint32_t argument)
{
    uint64_t name = (uint64_t)op << 32 | argument;
    struct cached *slot = &cache[(argument + (op == HCA_CHANNEL ? CACHE_SLOTS / 2 : 0)) % CACHE_SLOTS];

    for (unsigned streak = 0;; guest_idle(&streak)) {
        if (slot->users++ < REPLACING && slot->name == name)
            return slot;
        if (atomic_compare_exchange_strong(&slot->users, &(unsigned){1}, REPLACING + 1)) {
            bool filled = refill(slot, name);
            slot->users -= REPLACING + !filled;
            return filled ? slot : nullptr;
        }
        slot->users--;
    }
}

static const struct peer *peer_get(struct executor *executor, uint32_t process)
{
    struct cached *slot = cache_get(HCA_PEER, process);

    return slot ? &slot->peer : nullptr;
}

static void peer_put(struct executor *executor, const struct peer *peer)
{
    cache[((const char *)peer - (const char *)cache) / sizeof(cache[0])].users--;
}

static void notify(struct executor *executor, uint32_t slot)
{
    const struct cq *cq = &executor->tables.cqs[slot];
    struct cq_token token = {slot, cq->generation};
    uint32_t channel = cq->channel;

    if (!channel || atomic_compare_exchange_strong(&channel_flags_of(&executor->tables, channel)->handoff,
                                                   &(uint64_t){channel_awaited(channel)},
                                                   (uint64_t)token.generation << 32 | slot))
        return;
    struct cached *writer = cache_get(HCA_CHANNEL, channel);
    int saved_errno = errno;
    /* Resuming in this phase has the server write the event for us. */
    if (!writer || executor->intent->phase != INTENT_NOTIFYING ||
        syscall(SYS_write, writer->peer.memory_fd, &token, sizeof(token)) < 0)
        hca_call(HCA_RESUME, 0, false);
    else
        channel_flags_of(&executor->tables, channel)->written++;
    errno = saved_errno;
    if (writer)
        writer->users--;
}

static void wait_for_guard(struct executor *executor, uint32_t place, unsigned *turns)
{
    static thread_local uint64_t since_ns;
    static thread_local unsigned streak;
    const struct guard *guard = guard_at(executor->tables.arena, place);

    if ((*turns)++ == 0) {
        for (int spins = 0; spins < SPINS_BEFORE_IDLING && guard->holder; spins++)
            ;
        since_ns = 0;
        return;
    }
    guest_idle(&streak);
    uint64_t now_ns = guest_now_ns();
    if (!since_ns) {
        since_ns = now_ns;
    } else if (now_ns - since_ns > EVICT_AFTER_NS) {
        since_ns = 0;
        /* With the server gone nobody will free it, and the transaction can only fail. */
        if (hca_call(HCA_EVICT, place, false) < 0)
            executor->intent->phase = INTENT_EVICTED;
    }
}

static void resume(struct executor *executor)
{
    if (hca_call(HCA_RESUME, 0, false) < 0)
        executor->orphaned = true;
}

static void watch(struct executor *executor, uint32_t cq)
{
    hca_call(HCA_WATCH, cq, true);
}

static void drop_executor(void *executor)
{
    current = nullptr;
    free(executor);
}

static void forget_other_threads(void)
{
    for (int i = 0; i < CACHE_SLOTS; i++) {
        if (cache[i].users >= REPLACING)
            cache[i].name = 0;
        cache[i].users = 0;
    }
}

[[gnu::constructor]] static void prepare_threads(void)
{
    pthread_key_create(&executor_key, drop_executor);
    pthread_atfork(nullptr, nullptr, forget_other_threads);
}

static struct executor *join(void)
{
    static const struct executor_ops ops = {
        wait_for_guard, resume, peer_get, peer_put, notify, watch, .copy = guest_share_copy};
    struct executor *executor = current ? current : calloc(1, sizeof(*executor));
    struct join_reply reply;

    if (!executor)
        return nullptr;
    current = executor;
    pthread_setspecific(executor_key, executor);
    if (guest_offer_memory() || guest_call(&(struct guest_call){SERVICE_HCA, HCA_JOIN, .in = &(uint32_t){},
                                                                .in_bytes = sizeof(uint32_t), .out = &reply,
                                                                .out_capacity = sizeof(reply)}) < 0)
        return nullptr;
    executor->ops = &ops;
    executor->tables = *guest_hca_tables();
    executor->intent = arena_at(&guest_arena, reply.intent);
    executor->id = reply.id;
    executor->process = guest_process_id;
    return executor;
}

struct executor *guest_executor(void)
{
    /* A forked child has its parent's, under another process id. */
    if (current && current->process == guest_process_id && guest_process_id)
        return current->orphaned ? nullptr : current;
    return join();
}

static struct hca_tables tables;

static void find_tables(void)
{
    tables = hca_tables(&guest_arena);
}

const struct hca_tables *guest_hca_tables(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, find_tables);
    return &tables;
}
