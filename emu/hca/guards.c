/* Where guards live, and how the server takes them from a guest that has stalled or died. See shared/txn.h.
 */
#include "emu/hca/private.h"

#include <sched.h>
#include <stdio.h>

/* A running guest ends a transaction within microseconds, unless it is copying. */
enum {
    PATIENCE_US = 30,
    COPY_PATIENCE_US = 1000000
};

enum {
    GUARD_MAX_UNITS = 9,
    POOL_BYTES = 64 * 1024,
    /* Enough for full tables, and set aside at the start, since queues may take all the rest. */
    ALL_POOLS_BYTES = 512 * 1024 * 1024
};

struct cell {
    uint32_t place, units;
    guard_ref *ref;
    struct hca_cq *cq;
};

struct guest_executor {
    uint32_t id, process;
    pid_t tid;
    struct intent *intent;
    GPtrArray *retired; /* Cells that it may still write to. */
};

struct guards {
    GHashTable *cells; /* By place. */
    /*
     * A guest may try a lock through a reference that has gone stale, so a place is only ever reused for
     * another guard.
     */
    GArray *free_places[GUARD_MAX_UNITS + 1];
    uint64_t next_pool, pools_end;
    struct slots executors;
    GPtrArray *live_executors;
};

struct guards *guards_new(struct hca *hca)
{
    struct guards *guards = g_new0(struct guards, 1);

    guards->cells = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    for (int units = 1; units <= GUARD_MAX_UNITS; units++)
        guards->free_places[units] = g_array_new(false, false, sizeof(uint32_t));
    guards->next_pool = arena_alloc(&hca->emu->arena, ARENA_WRITABLE, ALL_POOLS_BYTES);
    guards->pools_end = guards->next_pool + ALL_POOLS_BYTES;
    slots_init(&guards->executors, HOLDER_FIRST_GUEST, UINT32_MAX);
    guards->live_executors = g_ptr_array_new();
    return guards;
}

void guards_free(struct guards *guards)
{
    g_hash_table_unref(guards->cells);
    for (int units = 1; units <= GUARD_MAX_UNITS; units++)
        g_array_unref(guards->free_places[units]);
    slots_clear(&guards->executors);
    g_ptr_array_unref(guards->live_executors);
    g_free(guards);
}

static size_t state_bytes(const struct cell *cell)
{
    return (size_t)cell->units * GUARD_UNIT_BYTES - sizeof(struct guard);
}

static uint32_t take_place(struct hca *hca, uint32_t units)
{
    GArray *places = hca->guards->free_places[units];

    if (!places->len) {
        uint64_t pool = hca->guards->next_pool;
        hca->guards->next_pool += POOL_BYTES;
        g_assert(hca->guards->next_pool <= hca->guards->pools_end);
        /* Processors fetch cache lines in pairs, so no two guards share a pair. */
        uint32_t stride = units + units % 2;
        for (uint32_t i = POOL_BYTES / GUARD_UNIT_BYTES / stride; i--;) {
            uint32_t place = (uint32_t)(pool / GUARD_UNIT_BYTES) + i * stride;
            g_array_append_val(places, place);
        }
    }
    uint32_t place = g_array_index(places, uint32_t, places->len - 1);
    g_array_set_size(places, places->len - 1);
    return place;
}

/* Gives the cell a new place with this state, or zeroes, and makes that the guard. */
static void install(struct hca *hca, struct cell cell, const void *state)
{
    cell.place = take_place(hca, cell.units);
    struct guard *guard = guard_at(&hca->emu->arena, cell.place);
    if (state)
        memcpy(guard->state, state, state_bytes(&cell));
    else
        memset(guard->state, 0, state_bytes(&cell));
    guard->holder = HOLDER_NONE;
    g_hash_table_insert(hca->guards->cells, GUINT_TO_POINTER(cell.place), g_memdup2(&cell, sizeof(cell)));
    *cell.ref = cell.place;
}

static struct cell *find_cell(struct hca *hca, uint32_t place)
{
    return g_hash_table_lookup(hca->guards->cells, GUINT_TO_POINTER(place));
}

static void free_cell(struct hca *hca, struct cell *cell)
{
    g_array_append_val(hca->guards->free_places[cell->units], cell->place);
    g_free(cell);
}

void guard_create(struct hca *hca, guard_ref *ref, size_t bytes, struct hca_cq *cq)
{
    uint32_t units = (uint32_t)((sizeof(struct guard) + bytes + GUARD_UNIT_BYTES - 1) / GUARD_UNIT_BYTES);

    g_assert(units <= GUARD_MAX_UNITS);
    install(hca, (struct cell){.units = units, .ref = ref, .cq = cq}, nullptr);
}

void guard_destroy(struct hca *hca, guard_ref *ref)
{
    while (*ref) {
        struct cell *cell = find_cell(hca, *ref);
        if (!atomic_compare_exchange_strong(&guard_at(&hca->emu->arena, cell->place)->holder,
                                            &(uint32_t){HOLDER_NONE}, HOLDER_RETIRED)) {
            guard_evict_holder(hca, cell->place);
            continue;
        }
        *ref = 0;
        g_hash_table_steal(hca->guards->cells, GUINT_TO_POINTER(cell->place));
        free_cell(hca, cell);
    }
}

static bool thread_is_active(pid_t tid)
{
    char path[32], state = 0;
    g_autofree char *status = nullptr;

    g_snprintf(path, sizeof(path), "/proc/%d/stat", tid);
    if (g_file_get_contents(path, &status, nullptr, nullptr) && strrchr(status, ')'))
        sscanf(strrchr(status, ')'), ") %c", &state);
    return state == 'R' || state == 'D';
}

/* A thread that is stopped, asleep or dead is outside the call, and the revocation has reached it. */
static void end_copy(const struct guest_executor *executor)
{
    int64_t give_up_us = g_get_monotonic_time() + COPY_PATIENCE_US;

    copy_window_revoke(&executor->intent->window);
    while (executor->intent->window.copying && thread_is_active(executor->tid) &&
           g_get_monotonic_time() < give_up_us)
        sched_yield();
}

static void publish(struct hca *hca, const struct intent *intent, struct hca_cq *cq)
{
    for (uint32_t i = 0; i < MIN(intent->publication_count, INTENT_COMPLETIONS); i++) {
        const struct publication *publication = &intent->publications[i];
        if (publication->cq == cq->object.handle && publication->has_entry)
            cq_entry_publish(cq_entry_at(&hca->tables, cq->shared, publication->position), publication);
    }
}

/* Takes one guard from the executor, if it still has it, and moves it out of its reach. */
static void take_guard(struct hca *hca, struct guest_executor *executor, struct held held, bool committed)
{
    struct cell *cell = find_cell(hca, held.place);
    struct guard *guard = guard_at(&hca->emu->arena, held.place);

    if (!cell || !atomic_compare_exchange_strong(&guard->holder, &(uint32_t){executor->id}, HOLDER_RETIRED))
        return;
    alignas(8) char state[GUARD_MAX_UNITS * GUARD_UNIT_BYTES];
    memcpy(state, guard->state, state_bytes(cell));
    if (committed && held.bytes <= state_bytes(cell) && held.image + held.bytes <= INTENT_IMAGE_BYTES)
        memcpy(state, executor->intent->images + held.image, held.bytes);
    if (cell->cq) {
        cell->cq->stale_holders++;
        if (cell->ref == &cell->cq->shared->producer) {
            struct cq_producer producer;
            memcpy(&producer, state, sizeof(producer));
            if (committed)
                publish(hca, executor->intent, cell->cq);
            cq_shut_out_producer(cell->cq, &producer);
            memcpy(state, &producer, sizeof(producer));
        }
    }
    g_hash_table_steal(hca->guards->cells, GUINT_TO_POINTER(cell->place));
    g_ptr_array_add(executor->retired, cell);
    install(hca, *cell, state);
}

static void evict(struct hca *hca, struct guest_executor *executor);

/* Stops whoever is helping with the executor's copy, and bars further offers. */
static void end_share(struct hca *hca, const struct guest_executor *executor)
{
    if (executor->id >= SHARE_SLOTS)
        return;
    uint32_t holder = (uint32_t)atomic_fetch_or(&hca->tables.shares[executor->id].state, SHARE_BARRED);
    struct guest_executor *helper = slots_get(&hca->guards->executors, holder);
    if (helper)
        evict(hca, helper);
}

static void evict(struct hca *hca, struct guest_executor *executor)
{
    struct intent *intent = executor->intent;
    uint32_t phase = intent->phase;

    while (phase != INTENT_IDLE && !atomic_compare_exchange_weak(&intent->phase, &phase, INTENT_EVICTED))
        ;
    if (phase == INTENT_IDLE)
        return;
    end_copy(executor);
    end_share(hca, executor);
    /* Back to front, so that a CQ's entry is there before anyone can act on what led to it. */
    for (uint32_t i = MIN(intent->held_count, INTENT_GUARDS); i--;)
        take_guard(hca, executor, intent->held[i], phase == INTENT_COMMITTED);
    if (phase != INTENT_COMMITTED && phase != INTENT_NOTIFYING)
        return;
    for (uint32_t i = 0; i < MIN(intent->publication_count, INTENT_COMPLETIONS); i++) {
        struct hca_cq *cq = slots_get(&hca->cqs, intent->publications[i].cq);
        if (cq && intent->publications[i].fires)
            cq_repair_events(cq);
    }
}

static bool keeps_holding(const struct guard *guard, uint32_t holder)
{
    int64_t give_up_us = g_get_monotonic_time() + PATIENCE_US;

    while (guard->holder == holder)
        if (g_get_monotonic_time() > give_up_us)
            return true;
    return false;
}

static bool is_idle_holder(const struct intent *intent, const struct guard *guard, uint32_t holder)
{
    uint32_t serial = intent->serial;
    bool was_idle = intent->phase == INTENT_IDLE;

    /* Idle before and after the look at the guard, with no transaction in between. */
    return was_idle && guard->holder == holder && intent->phase == INTENT_IDLE && intent->serial == serial;
}

void guard_evict_holder(struct hca *hca, uint32_t place)
{
    if (!find_cell(hca, place))
        return;
    struct guard *guard = guard_at(&hca->emu->arena, place);
    uint32_t holder = guard->holder;
    if (holder == HOLDER_NONE || !keeps_holding(guard, holder))
        return;

    struct guest_executor *executor = slots_get(&hca->guards->executors, holder);
    if (executor)
        evict(hca, executor);
    /* An idle executor holds nothing, so a guest has scribbled here. */
    if (!executor || is_idle_holder(executor->intent, guard, holder))
        atomic_compare_exchange_strong(&guard->holder, &holder, HOLDER_NONE);
}

static bool is_in_transaction(const struct intent *intent, uint32_t serial)
{
    uint32_t phase = intent->phase;

    return (phase == INTENT_OPEN || phase == INTENT_COMMITTED) && intent->serial == serial;
}

void guards_quiesce(struct hca *hca, uint32_t process)
{
    /* Pairs with the lock that a guest takes between naming its peer and reading a key. */
    atomic_thread_fence(memory_order_seq_cst);
    for (unsigned i = 0; i < hca->guards->live_executors->len; i++) {
        struct guest_executor *executor = hca->guards->live_executors->pdata[i];
        uint32_t serial = executor->intent->serial;

        if (executor->process != process && executor->intent->peer_process != process)
            continue;
        for (int64_t give_up_us = g_get_monotonic_time() + PATIENCE_US;
             is_in_transaction(executor->intent, serial);)
            if (g_get_monotonic_time() > give_up_us)
                evict(hca, executor);
    }
}

struct guest_executor *guest_executor_new(struct hca *hca, uint32_t process, pid_t tid,
                                          struct join_reply *reply)
{
    reply->intent = arena_alloc(&hca->emu->arena, ARENA_RESERVE, sizeof(struct intent));
    if (!reply->intent)
        return nullptr;

    struct guest_executor *executor = g_new(struct guest_executor, 1);
    reply->id = slots_take(&hca->guards->executors, executor, nullptr);
    *executor = (struct guest_executor){reply->id, process, tid, arena_at(&hca->emu->arena, reply->intent),
                                        g_ptr_array_new()};
    g_ptr_array_add(hca->guards->live_executors, executor);
    return executor;
}

void guest_executor_resume(struct hca *hca, struct guest_executor *executor)
{
    executor->intent->window.copying = false;
    evict(hca, executor);
    executor->intent->window.revoked = false;
    if (executor->id < SHARE_SLOTS)
        hca->tables.shares[executor->id].state &= ~(uint64_t)SHARE_BARRED;
    executor->intent->phase = INTENT_IDLE;
    while (executor->retired->len) {
        struct cell *cell = g_ptr_array_steal_index_fast(executor->retired, 0);
        if (cell->cq)
            cq_drop_stale_holder(cell->cq);
        free_cell(hca, cell);
    }
}

void guest_executor_free(struct hca *hca, struct guest_executor *executor)
{
    /* Its connection may have been closed under a thread that is still copying. */
    evict(hca, executor);
    guest_executor_resume(hca, executor);
    g_ptr_array_remove_fast(hca->guards->live_executors, executor);
    slots_release(&hca->guards->executors, executor->id);
    arena_free(&hca->emu->arena, arena_offset(&hca->emu->arena, executor->intent), sizeof(struct intent));
    g_ptr_array_unref(executor->retired);
    g_free(executor);
}

void guest_executor_check_notifier(struct hca *hca, uint32_t id, uint32_t *serial)
{
    struct guest_executor *executor = slots_get(&hca->guards->executors, id);

    if (!executor || executor->intent->phase == INTENT_IDLE || executor->intent->phase == INTENT_OPEN)
        return;
    if (*serial == executor->intent->serial)
        evict(hca, executor);
    *serial = executor->intent->serial;
}
