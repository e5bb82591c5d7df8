/*
 * The MX endpoint that a process's adapters share, and who drives it. A program that polls drives it itself.
 * One that waits spins for a while and then sleeps in MX, as the leader. When it does neither, the engine's
 * thread leads, so that a peer's writes land while the program only watches its memory.
 */
#include "drivers/nd/provider/core.h"

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

enum {
    /*
     * A sleeping leader costs the peer a wake-up for each message, so the thread makes way for a poller. If
     * the program then stops polling, as one that spins on its memory does, it waits longer the next time.
     */
    LEAST_PATIENCE_MESSAGES = 8,
    MOST_PATIENCE_MESSAGES = 32768,
    SHORT_STANDBY_ROUNDS = 2,
    STANDBY_US = 1000,
    LONG_STANDBY_ROUNDS = 16,
    LONG_STANDBY_US = 4000,
    LONGEST_TICK_MS = 500,
    /*
     * An acknowledgement wakes the peer's thread. So once a program that spins on its memory has answered
     * this many writes in a row, the thread leaves acknowledgements to ride on the answers, while those keep
     * coming.
     */
    ANSWERS_BEFORE_HOLDING = 128,
    HOLD_MS = 1,
    LEAST_ANSWERS_PER_HOLD = 4,
};

enum leader {
    LEADER_NONE,
    LEADER_THREAD,
    LEADER_WAITER,
};

struct engine engine = {.mutex = PTHREAD_MUTEX_INITIALIZER, .revocations = 1};

static pthread_mutex_t life_mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned holders;
static pid_t owner;
static pthread_t thread;
static mx_endpoint_addr_t own_address;

static pthread_cond_t changed = PTHREAD_COND_INITIALIZER, unparked = PTHREAD_COND_INITIALIZER;
static enum leader leader;
static pthread_t leader_thread;
static bool kicked, standing_by, parked;
static unsigned followers, polled_messages, patience;
static unsigned answers; /* In a row, to what the thread took. */
static bool answer_is_due;
static _Atomic bool stopping;
static _Atomic unsigned polls;
static _Atomic uint64_t next_tick_ms; /* 0 while there is no link. */
static thread_local struct {
    bool polling;
    bool entered; /* A poll keeps the mutex from its first message on, as it has results to take next. */
} caller [[gnu::tls_model("initial-exec")]];

uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* mx_wakeup() is lost on a thread that has not yet entered its wait. A finished request stays to be found. */
RARE static void kick_leader(void)
{
    mx_request_t request;

    if (leader == LEADER_NONE)
        return;
    if (pthread_equal(leader_thread, pthread_self()))
        mx_wakeup(engine.endpoint);
    else if (!kicked)
        kicked = !mx_isend(engine.endpoint, nullptr, 0, own_address,
                           envelope_pack((struct envelope){MESSAGE_WAKE}), nullptr, &request);
}

void engine_signal(void)
{
    if (followers)
        pthread_cond_broadcast(&changed);
    if (leader == LEADER_WAITER)
        kick_leader();
}

static uint64_t tick_after(uint64_t time_ms)
{
    return time_ms + min(settings.timeout_ms / 2, LONGEST_TICK_MS);
}

void engine_start_ticking(void)
{
    if (next_tick_ms)
        return;
    next_tick_ms = tick_after(now_ms());
    kick_leader();
}

static bool is_tick_due(void)
{
    return next_tick_ms && now_ms() >= next_tick_ms;
}

static void tick_if_due(void)
{
    if (!is_tick_due())
        return;
    next_tick_ms = engine.links.used ? tick_after(now_ms()) : 0;
    links_tick();
}

RARE static void stand_by(void)
{
    standing_by = true;
    if (leader == LEADER_THREAD)
        kick_leader();
}

void engine_note_unpolled_work(void)
{
    if (!caller.polling)
        polled_messages = 0;
}

static bool holds_acks(void)
{
    return answers >= ANSWERS_BEFORE_HOLDING;
}

void engine_note_post(void)
{
    if (!answer_is_due)
        return;
    answer_is_due = false;
    acks_flush();
    /* The thread must now sleep with a limit. */
    if (++answers == ANSWERS_BEFORE_HOLDING)
        kick_leader();
}

RARE static void acknowledge_unpolled(void)
{
    if (!acks_are_owed())
        return;
    if (answer_is_due)
        answers = 0;
    answer_is_due = leader == LEADER_THREAD && engine.remote_access;
    if (!answer_is_due || !holds_acks())
        acks_flush();
}

/*
 * On a busy machine the thread that a message wakes may get to it before the poller, so what counts is that
 * the program polls between messages.
 */
static void after_work(void)
{
    static unsigned polls_before;
    unsigned polls_now = atomic_load_explicit(&polls, memory_order_relaxed);

    /* A poller leaves its acknowledgements to ride on its reply, or to its next poll. */
    if (!caller.polling)
        acknowledge_unpolled();
    if (!standing_by && polls_now != polls_before && ++polled_messages >= patience)
        stand_by();
    polls_before = polls_now;
}

static void enter_once(void)
{
    if (!caller.entered)
        enter();
    caller.entered = caller.polling;
}

MESSAGE_PATH static mx_unexp_handler_action_t handle_message(void *context, mx_endpoint_addr_t source,
                                                             uint64_t match, uint32_t length, void *data)
{
    struct envelope envelope = envelope_unpack(match);

    if (envelope.kind == MESSAGE_WAKE)
        return MX_RECV_FINISHED;
    enter_once();
    mx_unexp_handler_action_t action = dispatch_message(source, envelope, length, data);

    after_work();
    if (!caller.entered)
        leave(ND_SUCCESS);
    return action;
}

[[gnu::noinline]] static void handle_completion(const mx_status_t *status)
{
    if (envelope_unpack(status->match_info).kind == MESSAGE_WAKE) {
        kicked = false;
        return;
    }
    dispatch_completion(status);
    after_work();
}

static void count_poll(void)
{
    atomic_store_explicit(&polls, atomic_load_explicit(&polls, memory_order_relaxed) + 1,
                          memory_order_relaxed);
}

bool engine_poll(void)
{
    mx_status_t status;
    uint32_t found = 0;

    count_poll();
    if (acks_are_owed()) {
        enter();
        acks_flush();
        leave(ND_SUCCESS);
    }
    caller.polling = true;
    /* The wake-up is the leader's to find. */
    while (
        !mx_test_any(engine.endpoint, 0, envelope_pack((struct envelope){MESSAGE_WAKE}), &status, &found) &&
        found) {
        enter_once();
        handle_completion(&status);
        caller.entered = false;
        leave(ND_SUCCESS);
    }
    bool entered = caller.entered;

    caller.polling = caller.entered = false;
    return entered;
}

static void lead(enum leader who)
{
    uint64_t now = now_ms(), tick = next_tick_ms;
    uint32_t timeout_ms = !tick ? MX_INFINITE : tick > now ? tick - now : 1, found = 0;
    bool holding = who == LEADER_THREAD && holds_acks();
    unsigned answers_before = answers;
    mx_status_t status;

    acks_flush();
    leader = who;
    leader_thread = pthread_self();
    leave(ND_SUCCESS);
    mx_wait_any(engine.endpoint, holding ? HOLD_MS : timeout_ms, 0, 0, &status, &found);
    enter();
    leader = LEADER_NONE;
    acks_flush();
    if (holding && !found && answers - answers_before < LEAST_ANSWERS_PER_HOLD)
        answers = 0;
    if (found)
        handle_completion(&status);
    tick_if_due();
    engine_signal();
}

void engine_wait(bool (*is_over)(const void *argument), const void *argument)
{
    for (uint32_t spins = 0; spins < settings.spin_count && !is_over(argument); spins++) {
        leave(ND_SUCCESS);
        if (!engine_poll())
            enter();
    }
    while (!is_over(argument)) {
        stand_by();
        if (leader == LEADER_NONE) {
            lead(LEADER_WAITER);
            continue;
        }
        acks_flush();
        followers++;
        pthread_cond_wait(&changed, &engine.mutex);
        followers--;
    }
    count_poll();
    if (parked && leader == LEADER_NONE)
        pthread_cond_signal(&unparked);
}

/* Returns after how many rounds the program stopped polling. It keeps off the mutex, which that needs. */
static uint64_t watch_program(void)
{
    uint64_t rounds = 0;

    for (unsigned seen = polls - 1; seen != polls && !stopping; rounds++) {
        seen = polls;
        /* Each look costs a poller its processor for a moment. */
        usleep(rounds < LONG_STANDBY_ROUNDS ? STANDBY_US : LONG_STANDBY_US);
        if (is_tick_due()) {
            enter();
            tick_if_due();
            leave(ND_SUCCESS);
        }
    }
    return rounds;
}

static void *run_thread(void *unused)
{
    enter();
    while (!stopping) {
        if (!standing_by && leader == LEADER_NONE) {
            lead(LEADER_THREAD);
            continue;
        }
        leave(ND_SUCCESS);
        uint64_t rounds = watch_program();

        enter();
        /* With sends alone, a pause only means that the program lost its processor. */
        if (rounds > SHORT_STANDBY_ROUNDS || !engine.remote_access)
            patience = LEAST_PATIENCE_MESSAGES;
        else if (polled_messages >= patience)
            patience = min(4 * patience, MOST_PATIENCE_MESSAGES);
        engine.remote_access = false;
        standing_by = leader != LEADER_NONE || followers;
        polled_messages = 0;
        if (leader != LEADER_NONE && !stopping) {
            parked = true;
            pthread_cond_wait(&unparked, &engine.mutex);
            parked = false;
        }
    }
    leave(ND_SUCCESS);
    return nullptr;
}

/* Processes that share a machine should not all take the same processor. */
static void bind_to_processor(void)
{
    cpu_set_t allowed, chosen;
    DIR *threads = sched_getaffinity(0, sizeof allowed, &allowed) ? nullptr : opendir("/proc/self/task");
    int processor = -1;

    if (!threads) {
        warn("NDPROV_MX_ENABLE_AFFINITY: cannot list this process's processors and threads");
        return;
    }
    for (int skip = (int)((engine.nic_id + engine.endpoint_id) % CPU_COUNT(&allowed)); skip >= 0;)
        skip -= CPU_ISSET(++processor, &allowed) != 0;
    CPU_ZERO(&chosen);
    CPU_SET(processor, &chosen);
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (*entry->d_name != '.')
            sched_setaffinity((pid_t)strtol(entry->d_name, nullptr, 10), sizeof chosen, &chosen);
    closedir(threads);
    LOG(CADAPTER, "bound to processor %d", processor);
}

/* Not MX_ANY_NIC: that would also pass over a full board, to one where our peers do not look. */
static uint32_t first_usable_board(void)
{
    uint32_t count = 0;
    mx_board_info_t info;

    mx_get_info(nullptr, MX_NIC_COUNT, nullptr, 0, &count, sizeof count);
    for (uint32_t board = 0; count > 1 && board < count; board++)
        if (!mx_get_board_info(board, &info))
            return board;
    return 0;
}

static HRESULT start(void)
{
    engine.board = settings.board == ANY_BOARD ? first_usable_board() : settings.board;
    mx_param_t parameters[] = {{MX_PARAM_ERROR_HANDLER, {.error_handler = MX_ERRORS_RETURN}},
                               {MX_PARAM_ANNOUNCE_LATER}};
    mx_return_t code = mx_open_endpoint(engine.board, MX_ANY_ENDPOINT, ENDPOINT_KEY, parameters,
                                        ARRAYSIZE(parameters), &engine.endpoint);
    sigset_t all, previous;

    if (code) {
        warn("cannot open an MX endpoint on board %u: %s", engine.board, mx_strerror(code));
        return code == MX_BUSY ? ND_INSUFFICIENT_RESOURCES : ND_DEVICE_NOT_READY;
    }
    mx_get_endpoint_addr(engine.endpoint, &own_address);
    mx_decompose_endpoint_addr(own_address, &engine.nic_id, &engine.endpoint_id);
    mx_get_info(engine.endpoint, MX_MAX_NATIVE_ENDPOINTS, nullptr, 0, &engine.endpoint_count,
                sizeof engine.endpoint_count);
    mx_set_request_timeout(engine.endpoint, nullptr, settings.timeout_ms);
    mx_set_wait_spin(engine.endpoint, 0);
    owner = getpid();
    stopping = kicked = standing_by = answer_is_due = false;
    answers = 0;
    next_tick_ms = 0;
    patience = LEAST_PATIENCE_MESSAGES;
    mx_register_unexp_handler(engine.endpoint, handle_message, nullptr);
    if (settings.affinity)
        bind_to_processor();

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    int error = pthread_create(&thread, nullptr, run_thread, nullptr);

    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    if (error)
        mx_close_endpoint(engine.endpoint);
    return error ? ND_INSUFFICIENT_RESOURCES : ND_SUCCESS;
}

static void stop(void)
{
    enter();
    stopping = true;
    kick_leader();
    pthread_cond_signal(&unparked);
    leave(ND_SUCCESS);
    pthread_join(thread, nullptr);
    mx_close_endpoint(engine.endpoint);
    table_destroy(&engine.links);
    table_destroy(&engine.grants);
}

HRESULT engine_hold(void)
{
    pthread_mutex_lock(&life_mutex);
    HRESULT status = holders ? ND_SUCCESS : start();

    holders += !status;
    pthread_mutex_unlock(&life_mutex);
    return status;
}

void engine_drop(void)
{
    pthread_mutex_lock(&life_mutex);
    if (!--holders)
        stop();
    pthread_mutex_unlock(&life_mutex);
}

/* A program may exit as soon as its last receive has completed. The sender must still hear of that. */
[[gnu::destructor]] static void acknowledge_at_exit(void)
{
    struct timespec limit;

    clock_gettime(CLOCK_REALTIME, &limit);
    limit.tv_sec++;
    if (owner != getpid() || pthread_mutex_timedlock(&engine.mutex, &limit))
        return;
    acks_flush();
    leave(ND_SUCCESS);
}
