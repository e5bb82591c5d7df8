/* Measures Network Direct's latency and bandwidth by send, write and read, and checks the data. */
#include "tools/mx/utility.h"
#include "tools/nd/session.h"

#include <endian.h>

static const char usage[] =
    "usage: nd_pingpong -s [-p PORT] [-E BYTES]\n"
    "       nd_pingpong -c HOST [-p PORT] [OPTION...]\n"
    "  -s        wait for a client\n"
    "  -c HOST   be the client\n"
    "  -p PORT   default 54325\n"
    "  -o NAME   only send, write or read; may be repeated\n"
    "  -S BYTES  first length (1); each is twice the last\n"
    "  -E BYTES  last length (1048576); for the server, the largest that it accepts\n"
    "  -N COUNT  rounds for each length (1000, and fewer for long ones)\n"
    "  -V        check every byte of every message, and not only of the last of each length\n"
    "  -b        block instead of polling\n";

enum operation {
    SEND,
    WRITE,
    READ,
    OPERATIONS
};

static const char *const operation_names[] = {"send", "write", "read"};

enum {
    DEFAULT_PORT = 54325,
    DEFAULT_END = 1 << 20,
    DEFAULT_ROUNDS = 1000,
    DEFAULT_BYTES_PER_LENGTH = 128 << 20,
    MAX_LENGTH = 1 << 30,
    WARM_UP_ROUNDS = 10,
    REASON_BYTES = 128,
};

/* The private data of both sides. Big-endian on the wire. */
union plan {
    struct {
        uint32_t operations, start, end, rounds, verify, blocking, token, unused;
        uint64_t out_address, in_address;
    };
    uint32_t words[8];
};

struct side {
    struct session session;
    union plan plan; /* Once connected, with the peer's memory. */
    bool is_client;
    enum operation operation;
    uint32_t length;
};

static void post(struct side *side, enum operation operation, uint32_t length)
{
    struct session *session = &side->session;
    IND2QueuePair *qp = session->qp;
    ND2_SGE sge = {operation == READ ? session->in : session->out, length, session->token};

    session_check(session, operation_names[operation],
                  operation == SEND ? qp->lpVtbl->Send(qp, nullptr, &sge, 1, 0)
                  : operation == WRITE
                      ? qp->lpVtbl->Write(qp, nullptr, &sge, 1, side->plan.in_address, side->plan.token, 0)
                      : qp->lpVtbl->Read(qp, nullptr, &sge, 1, side->plan.out_address, side->plan.token, 0));
    session->operations++;
}

static void meet(struct side *side)
{
    session_post_receives(&side->session);
    if (!side->is_client)
        session_await_message(&side->session);
    post(side, SEND, 0);
    if (side->is_client)
        session_await_message(&side->session);
    session_await_operations(&side->session);
}

/* A message's last byte is its stamp, which is never 0. The pattern before it changes only with -V. */
static uint8_t stamp_of(uint32_t round)
{
    return round % UINT8_MAX + 1;
}

static uint32_t seed_of(const struct side *side, bool by_client, uint32_t round)
{
    return 2 * (side->length + (side->plan.verify && side->operation != READ ? round : 0)) + by_client;
}

static void prepare(struct side *side, uint32_t round)
{
    if (!round || side->plan.verify)
        pattern_fill(side->session.out, side->length - 1, seed_of(side, side->is_client, round));
    side->session.out[side->length - 1] = stamp_of(round);
}

static void check(struct side *side, uint32_t round, bool is_last)
{
    struct session *session = &side->session;
    uint32_t last = side->length - 1;
    uint32_t wrong = is_last || side->plan.verify
                         ? pattern_check(session->in, last, seed_of(side, !side->is_client, round))
                         : last;

    if (wrong != last || session->in[last] != stamp_of(side->operation == READ ? 0 : round))
        session_fail(session, "%s: byte %u of %u is wrong in round %u", operation_names[side->operation],
                     wrong, side->length, round);
}

static void await_peer(struct side *side, uint32_t round)
{
    struct session *session = &side->session;

    if (side->operation == SEND && session_await_message(session) != side->length)
        session_fail(session, "a message of %u bytes came as %u", side->length, session->arrival_bytes);
    while (side->operation == WRITE &&
           __atomic_load_n(&session->in[side->length - 1], __ATOMIC_ACQUIRE) != stamp_of(round))
        session_poll(session, false);
    session_await_operations(session);
}

static void play_round(struct side *side, uint32_t round)
{
    if (side->operation == READ) {
        memset(side->session.in + (side->plan.verify ? 0 : side->length - 1), 0,
               side->plan.verify ? side->length : 1);
    } else {
        if (!side->is_client) {
            await_peer(side, round);
            check(side, round, false);
        }
        prepare(side, round);
    }
    post(side, side->operation, side->length);
    if (side->is_client) {
        await_peer(side, round);
        check(side, round, false);
    }
}

static void measure(struct side *side)
{
    uint32_t timed = side->plan.rounds ? side->plan.rounds
                                       : max(min(DEFAULT_BYTES_PER_LENGTH / side->length, DEFAULT_ROUNDS), 1);
    bool plays = side->is_client || side->operation != READ;
    double start_us = 0;

    memset(side->session.in, 0, side->length);
    prepare(side, 0);
    meet(side);
    for (uint32_t round = 0; plays && round < WARM_UP_ROUNDS + timed; round++) {
        if (round == WARM_UP_ROUNDS)
            start_us = now_us();
        play_round(side, round);
    }
    /* A read is there and back in itself. */
    double latency_us = (now_us() - start_us) / timed / (side->operation == READ ? 1 : 2);

    if (plays)
        check(side, WARM_UP_ROUNDS + timed - 1, true);
    meet(side);
    if (side->is_client)
        printf("%-9s %10u %13.3f %17.3f\n", operation_names[side->operation], side->length, latency_us,
               side->length / latency_us);
}

static void run(struct side *side)
{
    side->session.blocking = side->plan.blocking;
    if (side->is_client)
        printf("Operation     Length   Latency(us)   Bandwidth(MB/s)\n");
    for (side->operation = SEND; side->operation < OPERATIONS; side->operation++)
        for (uint64_t length = side->plan.start;
             side->plan.operations >> side->operation & 1 && length <= side->plan.end; length *= 2) {
            side->length = length;
            measure(side);
        }
    printf("All data was correct.\n");
}

static void swap_plan(union plan *plan)
{
    for (size_t i = 0; i < ARRAYSIZE(plan->words); i++)
        plan->words[i] = htobe32(plan->words[i]);
    plan->out_address = htobe64(plan->out_address);
    plan->in_address = htobe64(plan->in_address);
}

static union plan offer_memory(struct side *side)
{
    struct session *session = &side->session;
    union plan plan = side->plan;

    session_make_buffers(session, plan.end);
    plan.out_address = (uintptr_t)session->out;
    plan.in_address = (uintptr_t)session->in;
    plan.token = session->region->lpVtbl->GetRemoteToken(session->region);
    swap_plan(&plan);
    return plan;
}

static bool take_plan(struct side *side)
{
    ULONG bytes = sizeof side->plan;
    HRESULT status =
        side->session.connector->lpVtbl->GetPrivateData(side->session.connector, &side->plan, &bytes);

    swap_plan(&side->plan);
    return !status && bytes == sizeof side->plan && side->plan.start && side->plan.start <= side->plan.end;
}

static void connect_to(struct side *side, const char *host, uint16_t port)
{
    struct session *session = &side->session;
    struct addrinfo *found;
    int error = getaddrinfo(host, nullptr, &(struct addrinfo){.ai_family = AF_INET}, &found);

    if (error)
        errx(EXIT_FAILURE, "%s: %s", host, gai_strerror(error));
    struct sockaddr_in peer = *(struct sockaddr_in *)found->ai_addr;

    freeaddrinfo(found);
    peer.sin_port = htons(port);
    session_open(session, &peer);
    IND2Connector *connector = session->connector;
    union plan plan = offer_memory(side);
    HRESULT status = session_finish(
        session, connector->lpVtbl->Connect(connector, (IUnknown *)session->qp, (struct sockaddr *)&peer,
                                            sizeof peer, 1, 1, &plan, sizeof plan, &session->overlapped));
    if (status) {
        char reason[REASON_BYTES] = "";

        connector->lpVtbl->GetPrivateData(connector, reason, &(ULONG){sizeof reason - 1});
        session_fail(session, "Connect to %s failed with 0x%08x%s%s", inet_ntoa(peer.sin_addr), status,
                     *reason ? ": " : "", reason);
    }
    if (!take_plan(side))
        session_fail(session, "the server is not this version of nd_pingpong");
    session_check(session, "CompleteConnect",
                  connector->lpVtbl->CompleteConnect(connector, &session->overlapped));
}

static void serve(struct side *side, uint16_t port, uint32_t largest)
{
    struct session *session = &side->session;
    char reason[REASON_BYTES] = "";

    session_open(session, nullptr);
    session->local.sin_port = htons(port);
    session_check(session, "CreateListener",
                  session->adapter->lpVtbl->CreateListener(session->adapter, &IID_IND2Listener, session->file,
                                                           (void **)&session->listener));
    IND2Listener *listener = session->listener;
    IND2Connector *connector = session->connector;

    session_check(
        session, "Bind",
        listener->lpVtbl->Bind(listener, (struct sockaddr *)&session->local, sizeof session->local));
    session_check(session, "Listen", listener->lpVtbl->Listen(listener, 1));
    printf("Listening at %s:%u\n", inet_ntoa(session->local.sin_addr), port);
    session_check(
        session, "GetConnectionRequest",
        listener->lpVtbl->GetConnectionRequest(listener, (IUnknown *)connector, &session->overlapped));
    if (!take_plan(side))
        snprintf(reason, sizeof reason, "the client is not this version of nd_pingpong");
    else if (side->plan.end > largest)
        snprintf(reason, sizeof reason, "the server accepts lengths up to %u", largest);
    if (*reason) {
        connector->lpVtbl->Reject(connector, reason, strlen(reason));
        session_fail(session, "rejected a connection: %s", reason);
    }
    union plan plan = offer_memory(side);

    session_check(session, "Accept",
                  connector->lpVtbl->Accept(connector, (IUnknown *)session->qp, 1, 1, &plan, sizeof plan,
                                            &session->overlapped));
}

static uint32_t add_operation(const char *name, uint32_t operations)
{
    for (enum operation operation = SEND; operation < OPERATIONS; operation++)
        if (!strcmp(name, operation_names[operation]))
            return operations | 1U << operation;
    errx(EXIT_USAGE, "-o %s: expected send, write or read", name);
}

int main(int argc, char **argv)
{
    struct side side = {.plan = {{.start = 1}}};
    union plan *plan = &side.plan;
    uint32_t port = DEFAULT_PORT, is_server = false;
    char *host = nullptr;
    const struct option_rule rules[] = {
        {'s', &is_server},
        {'c', .text = &host},
        {'p', &port, 1, UINT16_MAX},
        {'o', &plan->operations, .parse = add_operation},
        {'S', &plan->start, 1, MAX_LENGTH},
        {'E', &plan->end, 1, MAX_LENGTH},
        {'N', &plan->rounds, 1, INT32_MAX},
        {'V', &plan->verify},
        {'b', &plan->blocking},
        {},
    };

    parse_options(argc, argv, rules, 0, usage);
    side.is_client = host;
    if (is_server == side.is_client)
        exit_with_usage(0, usage);
    setlinebuf(stdout);
    if (is_server) {
        serve(&side, port, plan->end ? plan->end : MAX_LENGTH);
    } else {
        plan->operations = plan->operations ? plan->operations : (1 << OPERATIONS) - 1;
        plan->end = max(plan->end ? plan->end : DEFAULT_END, plan->start);
        connect_to(&side, host, port);
    }
    run(&side);
    session_close(&side.session);
    return EXIT_SUCCESS;
}
