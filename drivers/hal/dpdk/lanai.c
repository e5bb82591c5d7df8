/*
 * lanai.h on a DPDK port: the card's logic runs in this process, as an Ethernet card that nobody else can
 * open. Whichever thread calls runs it, and one of our own does so meanwhile.
 */
#include "drivers/hal/lanai.h"

#include "drivers/hal/common/lanai_back_end.h"
#include "drivers/hal/dpdk/wire.h"
#include "drivers/hal/system.h"
#include "emu/lanai/shared/turn.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#define NS_PER_S UINT64_C(1000000000)
/* The card ends with the process, so that waits until peers have had time to ask again for a lost answer. */
#define LINGER_NS (NS_PER_S / 4)

enum {
    SRAM_BYTES = 2 << 20,
    STATE_AT = SRAM_BYTES,
    TABLE_AT = STATE_AT + (1 << 20),
    CLIENTS_AT = TABLE_AT + (1 << 20),
    STEPS_PER_TURN = 64,
    PROCESS = 1,
};

static_assert(sizeof(struct card_state) <= TABLE_AT - STATE_AT, "the state has its own room");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    struct card_site site;
    struct card *card; /* nullptr until it is first opened. */
    const struct mcp *mcp;
    pid_t owner;
    uint32_t last_client_id;
    uint64_t due_ns[LANAI_TIMERS]; /* Or 0. */
    struct packet_slot looped;     /* A management packet for the card itself, if it has a length. */
    struct hal_lanai clients[LANAI_MAX_CLIENTS];
} board;

int hal_lanai_probe(unsigned unit, struct lanai_info *info)
{
    if (unit || !wire_is_there())
        return -ENODEV;
    *info = (struct lanai_info){.cpu_version = 0x0b00,
                                .sram_bytes = SRAM_BYTES,
                                .clock_mhz = 300,
                                .link_mbit_per_s = 10000,
                                .serial = 1,
                                .medium = LANAI_ETHERNET,
                                .product_code = "DPDK port",
                                .part_number = "FB-00012",
                                .bus = "host core"};
    memcpy(info->mac, wire_mac(), LANAI_MAC_BYTES);
    gethostname(info->host_name, sizeof(info->host_name) - 1);
    info->host_name[strcspn(info->host_name, ".")] = '\0';
    return 0;
}

static bool to_wire(struct card_exits *exits, struct card_run *run, const struct outbox_slot *slot)
{
    uint8_t addresses[2 * LANAI_MAC_BYTES];

    if (slot->route.length == CARD_LOOPBACK || memcmp(slot->route.bytes, wire_mac(), LANAI_MAC_BYTES) == 0) {
        if (board.looped.length)
            return false;
        board.looped = slot->packet;
        return true;
    }
    memcpy(mempcpy(addresses, slot->route.bytes, LANAI_MAC_BYTES), wire_mac(), LANAI_MAC_BYTES);
    wire_send(addresses, slot->packet.bytes, slot->packet.present);
    return true;
}

static void needs_turn(struct card_exits *exits, uint32_t card, bool now)
{
}

static bool expire_timer(struct card_run *run, uint64_t now_ns)
{
    for (unsigned timer = 0; timer < LANAI_TIMERS; timer++) {
        _Atomic uint64_t *requests = &run->state->timer_requests[timer];
        uint64_t request = *requests ? atomic_exchange(requests, 0) : 0, *due_ns = &board.due_ns[timer];

        if (request)
            *due_ns = MIN(*due_ns ? *due_ns : HAL_FOREVER, now_ns + MIN(request - 1, 3600 * NS_PER_S));
        if (*due_ns && *due_ns <= now_ns) {
            *due_ns = 0;
            if (run->mcp->timer)
                run->mcp->timer(&run->lanai, timer);
            return true;
        }
    }
    return false;
}

/* A frame does not say whether it is for management. Any may be, since every handler here is supervised. */
static bool receive(struct card_run *run)
{
    struct lanai_packet packet = {board.looped.bytes, board.looped.length, .management = true};
    size_t length = 0;
    const uint8_t *frame = packet.length ? nullptr : wire_receive(&length);

    if (frame) {
        packet.bytes = frame + 2 * LANAI_MAC_BYTES;
        packet.length = (uint32_t)length - 2 * LANAI_MAC_BYTES;
    } else if (!packet.length) {
        return false;
    }
    packet.present = packet.length;
    memcpy(packet.destination, frame ? frame : wire_mac(), LANAI_MAC_BYTES);
    memcpy(packet.source, frame ? frame + LANAI_MAC_BYTES : wire_mac(), LANAI_MAC_BYTES);
    run->mcp->receive(&run->lanai, &packet);
    board.looped.length = 0;
    return true;
}

static struct card_run begin(void)
{
    return card_run(&board.site, board.card, board.mcp);
}

/* Runs the card for a while, and gives up the lock. Returns whether it had work. */
static bool finish(struct card_run *run)
{
    struct card_exits exits = {to_wire, needs_turn};
    uint64_t now_ns = hal_now_ns();
    int steps = 0, saved_errno = errno;

    while (run->mcp) {
        lanai_commit(&run->lanai);
        card_drain(run, &exits);
        if (steps == STEPS_PER_TURN || !(card_step(run) || receive(run) || expire_timer(run, now_ns)))
            break;
        steps++;
    }
    wire_flush();
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
    return steps;
}

static bool take_turn(bool wait)
{
    if (wait ? pthread_mutex_lock(&lock) : pthread_mutex_trylock(&lock))
        return false;
    struct card_run run = begin();
    return finish(&run);
}

static void *look_after(void *unused)
{
    for (;;)
        if (!take_turn(false))
            hal_sleep(WIRE_REST_NS);
    return nullptr;
}

/* Afterwards the card is in reset, so that nothing uses the port while the process ends. */
static void linger(void)
{
    if (getpid() != board.owner)
        return;
    hal_sleep(LINGER_NS);
    pthread_mutex_lock(&lock);
    board.mcp = nullptr;
    pthread_mutex_unlock(&lock);
}

static void report(struct card_run *run, const char *text)
{
    fprintf(stderr, "fauxband: board 0: %s\n", text);
}

static uint64_t now_ns(struct card_run *run)
{
    return hal_now_ns();
}

static int power_on(const struct lanai_info *info)
{
    size_t bytes = CLIENTS_AT + (size_t)LANAI_MAX_CLIENTS * CARD_MAX_HOST_MEMORY_BYTES;
    sigset_t all, before;
    pthread_t thread;

    if (!wire_claim(WIRE_FOR_LANAI))
        return -EBUSY;
    char *base =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    int error = base == MAP_FAILED ? ENOMEM : pthread_create(&thread, nullptr, look_after, nullptr);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    if (error) {
        if (base != MAP_FAILED)
            munmap(base, bytes);
        wire_release();
        return -error;
    }
    struct card_table *table = (struct card_table *)(base + TABLE_AT);
    table->count = 1;
    board.site =
        (struct card_site){base, table, PROCESS, true, card_trace, nullptr, card_wake, report, now_ns};
    board.card = table->cards;
    *board.card = (struct card){*info, .state = STATE_AT};
    board.owner = getpid();
    atexit(linger);
    return 0;
}

static int count_clients(void)
{
    int count = 0;

    for (unsigned i = 0; i < LANAI_MAX_CLIENTS; i++)
        count += board.card->clients[i].id != 0;
    return count;
}

static int load(const struct mcp *mcp, char why[LANAI_TEXT_BYTES])
{
    if (count_clients() == LANAI_MAX_CLIENTS || (board.mcp != mcp && count_clients())) {
        snprintf(why, LANAI_TEXT_BYTES, "the card has %d clients of %s", count_clients(), board.mcp->name);
        return -EBUSY;
    }
    if (board.mcp == mcp)
        return 0;
    madvise(board.site.base, TABLE_AT, MADV_DONTNEED);
    memset(board.due_ns, 0, sizeof(board.due_ns));
    board.looped.length = 0;
    board.mcp = mcp;
    board.card->image = 1;

    struct card_run run = begin();
    if (!mcp->start(&run.lanai, why)) {
        board.mcp = nullptr;
        return -ENOEXEC;
    }
    lanai_commit(&run.lanai);
    return 0;
}

static struct hal_lanai *add_client(size_t memory_bytes)
{
    unsigned number = 0;

    while (board.card->clients[number].id)
        number++;

    struct card_client *client = &board.card->clients[number];
    uint64_t memory = CLIENTS_AT + (uint64_t)number * CARD_MAX_HOST_MEMORY_BYTES;
    *client = (struct card_client){++board.last_client_id, PROCESS, .memory = memory_bytes ? memory : 0,
                                   memory_bytes, (uintptr_t)(board.site.base + memory)};
    board.clients[number] = (struct hal_lanai){&board.card->info, number, board.site.base,
                                               memory_bytes ? board.site.base + memory : nullptr};
    return &board.clients[number];
}

int hal_lanai_open(const struct hal_lanai_options *options, struct hal_lanai **lanai,
                   char why[LANAI_TEXT_BYTES])
{
    struct lanai_info info;
    int error = options->host_memory_bytes > CARD_MAX_HOST_MEMORY_BYTES
                    ? -EINVAL
                    : hal_lanai_probe(options->unit, &info);

    pthread_mutex_lock(&lock);
    if (!error && !board.card)
        error = power_on(&info);
    if (!error && getpid() != board.owner)
        error = -EBUSY;
    if (error)
        snprintf(why, LANAI_TEXT_BYTES, "board %u: %s", options->unit, strerror(-error));
    else if (!(error = load(options->firmware->program, why)))
        *lanai = add_client(options->host_memory_bytes);
    pthread_mutex_unlock(&lock);
    return error;
}

/* What the client has asked of the card before comes first. */
static struct card_run enter(void)
{
    pthread_mutex_lock(&lock);

    struct card_run run = begin();
    if (run.mcp && run.state->doorbells)
        card_step(&run);
    return run;
}

void hal_lanai_close(struct hal_lanai *lanai)
{
    struct card_run run = enter();
    struct card_client *client = &board.card->clients[lanai->client];

    if (run.mcp && run.mcp->detach)
        run.mcp->detach(&run.lanai, lanai->client);
    lanai_commit(&run.lanai);
    client->id = 0;
    madvise(board.site.base + client->memory, client->memory_bytes, MADV_DONTNEED);
    finish(&run);
}

int hal_lanai_control(struct hal_lanai *lanai, void *data, size_t bytes)
{
    if (bytes > LANAI_CONTROL_BYTES)
        return -EINVAL;

    struct card_run run = enter();
    int result =
        run.mcp && run.mcp->control ? run.mcp->control(&run.lanai, lanai->client, data, bytes) : -ENOTSUP;
    finish(&run);
    return result;
}

static struct card_state *state(void)
{
    return card_state(&board.site, board.card);
}

void hal_lanai_doorbell(struct hal_lanai *lanai)
{
    state()->doorbells |= UINT32_C(1) << lanai->client;
    take_turn(true);
}

void hal_lanai_expire(struct hal_lanai *lanai, unsigned timer)
{
    card_request_timer(state(), timer, 0);
    take_turn(true);
}

void hal_lanai_poll(struct hal_lanai *lanai)
{
    take_turn(false);
}

uint32_t hal_lanai_interrupts(const struct hal_lanai *lanai)
{
    return state()->interrupts[lanai->client].count;
}

void hal_lanai_wait(struct hal_lanai *lanai, uint32_t interrupts_seen, uint64_t deadline_ns)
{
    struct interrupt_line *line = &state()->interrupts[lanai->client];
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_S), (long)(deadline_ns % NS_PER_S)};
    int saved_errno = errno;

    line->sleepers++;
    take_turn(false);
    if (line->count == interrupts_seen)
        syscall(SYS_futex, &line->count, FUTEX_WAIT_BITSET, interrupts_seen,
                deadline_ns == HAL_FOREVER ? nullptr : &deadline, nullptr, FUTEX_BITSET_MATCH_ANY);
    line->sleepers--;
    errno = saved_errno;
}

void hal_lanai_wake(struct hal_lanai *lanai)
{
    struct card_run run = card_run(&board.site, board.card, nullptr);

    card_raise_interrupts(&run, UINT32_C(1) << lanai->client);
}

void hal_lanai_report_text(struct hal_lanai *lanai, const char *text)
{
    report(nullptr, text);
}
