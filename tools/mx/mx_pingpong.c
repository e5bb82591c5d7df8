/* Measures latency and bandwidth between two endpoints. The sender tells the receiver what to do. */
#include "tools/mx/utility.h"

#include <arpa/inet.h>
#include <mx_extensions.h>
#include <string.h>
#include <sys/param.h>

static const char usage[] = "usage: mx_pingpong [-b BOARD] [-e ID] [-d HOST [OPTION...]]\n"
                            "  -b BOARD   default any\n"
                            "  -e ID      local endpoint (1)\n"
                            "  -d HOST    be the sender; without it, wait for one\n"
                            "  -r ID      remote endpoint (1)\n"
                            "  -S BYTES   first length (0)\n"
                            "  -E BYTES   last length (128)\n"
                            "  -I BYTES   add this to the length each time (1)\n"
                            "  -M FACTOR  multiply it instead\n"
                            "  -N COUNT   round trips for each length (1000)\n"
                            "  -V         verify the data\n"
                            "  -w         block instead of polling\n"
                            "  -R         use rendezvous (mx_issend) for every length\n";

enum {
    KEY = 0x12345,
    MATCH_PLAN = 1,
    MATCH_DATA,
    MATCH_PRESENCE,
    MAX_LENGTH = 1 << 30,
    WARM_UP_ROUNDS = 10,
    FACTOR_UNIT = 1000,
};

/* Big-endian on the wire. */
union plan {
    struct {
        uint32_t start, end, step, factor, rounds, verify, block, rendezvous;
    };
    uint32_t words[8];
};

struct side {
    mx_endpoint_t endpoint;
    mx_endpoint_addr_t peer;
    union plan plan;
    bool is_sender;
    uint8_t *out, *in;
    unsigned presence_requests;
};

/* Any request will do, so that a failure of the presence request is seen too. */
static mx_status_t next_completion(const struct side *side)
{
    mx_status_t status;

    for (uint32_t found = 0; !found;)
        if (side->plan.block)
            mx_wait_any(side->endpoint, MX_INFINITE, 0, 0, &status, &found);
        else
            mx_test_any(side->endpoint, 0, 0, &status, &found);
    if (status.code != MX_STATUS_SUCCESS)
        errx(EXIT_FAILURE, "a request failed: %s (status %d)", mx_strstatus(status.code), status.code);
    return status;
}

static void post_receive(const struct side *side, uint32_t length)
{
    mx_request_t request;

    mx_irecv(side->endpoint, &(mx_segment_t){side->in, length}, 1, MATCH_DATA, MX_MATCH_MASK_NONE, side->in,
             &request);
}

static void post_send(const struct side *side, uint32_t length, uint32_t round)
{
    mx_request_t request;

    if (side->plan.verify)
        pattern_fill(side->out, length, 2 * round + side->is_sender);
    (side->plan.rendezvous ? mx_issend : mx_isend)(side->endpoint, &(mx_segment_t){side->out, length}, 1,
                                                   side->peer, MATCH_DATA, nullptr, &request);
}

static void await(struct side *side, unsigned requests, uint32_t length, uint32_t round)
{
    while (requests) {
        mx_status_t status = next_completion(side);

        if (status.match_info == MATCH_PRESENCE) {
            side->presence_requests--;
            continue;
        }
        requests--;
        if (!status.context || !side->plan.verify)
            continue;
        uint32_t wrong = pattern_check(side->in, status.xfer_length, 2 * round + !side->is_sender);

        if (wrong != length)
            errx(EXIT_FAILURE, "byte %u of %u is wrong in round %u", wrong, length, round);
    }
}

/* Returns the time of one way, in microseconds. */
static double measure(struct side *side, uint32_t length)
{
    uint32_t rounds = side->plan.rounds + WARM_UP_ROUNDS;
    double start_us = 0;

    if (!side->is_sender) {
        post_receive(side, length);
        await(side, 1, length, 0);
    }
    for (uint32_t round = 0; round < rounds; round++) {
        bool expects_more = side->is_sender || round + 1 < rounds;

        if (round == WARM_UP_ROUNDS)
            start_us = now_us();
        post_send(side, length, round);
        if (expects_more)
            post_receive(side, length);
        await(side, 1 + expects_more, length, round + !side->is_sender);
    }
    return (now_us() - start_us) / side->plan.rounds / 2;
}

static uint64_t next_length(const union plan *plan, uint64_t length)
{
    return plan->factor ? MAX(length * plan->factor / FACTOR_UNIT, length + 1) : length + plan->step;
}

/* A receive waits for ever. A synchronous send that is matched only at the end fails if the peer goes. */
static void run(struct side *side)
{
    mx_request_t request;

    side->out = calloc(side->plan.end + 1, 1);
    side->in = calloc(side->plan.end + 1, 1);
    if (!side->out || !side->in)
        err(EXIT_FAILURE, "%u bytes", side->plan.end);
    pattern_fill(side->out, side->plan.end, 0);
    mx_issend(side->endpoint, nullptr, 0, side->peer, MATCH_PRESENCE, nullptr, &request);
    side->presence_requests = 2;
    if (side->is_sender)
        printf("Running %u iterations.\n   Length   Latency(us)    Bandwidth(MB/s)\n", side->plan.rounds);
    for (uint64_t length = side->plan.start; length <= side->plan.end;
         length = next_length(&side->plan, length)) {
        double latency_us = measure(side, length);

        if (side->is_sender)
            printf("%9" PRIu64 "   %9.3f      %11.3f\n", length, latency_us, (double)length / latency_us);
    }
    mx_irecv(side->endpoint, nullptr, 0, MATCH_PRESENCE, MX_MATCH_MASK_NONE, nullptr, &request);
    for (; side->presence_requests; side->presence_requests--)
        next_completion(side);
    free(side->out);
    free(side->in);
}

static void swap_plan(union plan *plan)
{
    for (size_t i = 0; i < sizeof plan->words / sizeof *plan->words; i++)
        plan->words[i] = htonl(plan->words[i]);
}

static void greet_receiver(struct side *side, char *host, uint32_t remote_id)
{
    union plan plan = side->plan;
    mx_request_t request;
    uint64_t nic_id;

    printf("Starting pingpong send to host %s\n", host);
    mx_hostname_to_nic_id(host, &nic_id);
    mx_connect(side->endpoint, nic_id, remote_id, KEY, MX_INFINITE, &side->peer);
    swap_plan(&plan);
    mx_isend(side->endpoint, &(mx_segment_t){&plan, sizeof plan}, 1, side->peer, MATCH_PLAN, nullptr,
             &request);
    next_completion(side);
}

static void await_sender(struct side *side)
{
    union plan *plan = &side->plan;
    mx_request_t request;
    mx_status_t status;
    uint64_t nic_id;
    uint32_t id, found;

    printf("Starting pingpong receiver\n");
    mx_irecv(side->endpoint, &(mx_segment_t){plan, sizeof *plan}, 1, MATCH_PLAN, MX_MATCH_MASK_NONE, nullptr,
             &request);
    mx_wait(side->endpoint, &request, MX_INFINITE, &status, &found);
    swap_plan(plan);
    if (status.msg_length != sizeof *plan || plan->end > MAX_LENGTH || !plan->step)
        errx(EXIT_FAILURE, "the sender is not this version of mx_pingpong");
    mx_decompose_endpoint_addr(status.source, &nic_id, &id);
    mx_connect(side->endpoint, nic_id, id, KEY, MX_INFINITE, &side->peer);
}

static uint32_t parse_factor(const char *text, uint32_t before)
{
    char *end;
    double factor = strtod(text, &end);

    if (*end || !(factor > 1 && factor <= 1024))
        errx(EXIT_USAGE, "-M %s: expected a number above 1, up to 1024", text);
    return (uint32_t)(factor * FACTOR_UNIT + 0.5); /* NOLINT(bugprone-incorrect-roundings): it is positive. */
}

int main(int argc, char **argv)
{
    struct side side = {.plan = {{.end = 128, .step = 1, .rounds = 1000}}};
    union plan *plan = &side.plan;
    uint32_t board = MX_ANY_NIC, id = 1, remote_id = 1;
    char *host = nullptr;
    const struct option_rule rules[] = {
        {'b', &board, 0, UINT32_MAX},
        {'d', .text = &host},
        {'e', &id, 0, UINT8_MAX},
        {'r', &remote_id, 0, UINT8_MAX},
        {'S', &plan->start, 0, MAX_LENGTH},
        {'E', &plan->end, 0, MAX_LENGTH},
        {'I', &plan->step, 1, MAX_LENGTH},
        {'M', &plan->factor, .parse = parse_factor},
        {'N', &plan->rounds, 1, INT32_MAX},
        {'V', &plan->verify},
        {'w', &plan->block},
        {'R', &plan->rendezvous},
        {},
    };

    parse_options(argc, argv, rules, 0, usage);
    plan->end = MAX(plan->end, plan->start);
    side.is_sender = host;
    setlinebuf(stdout);
    mx_init();
    mx_open_endpoint(board, id, KEY, nullptr, 0, &side.endpoint);
    if (host)
        greet_receiver(&side, host, remote_id);
    else
        await_sender(&side);
    run(&side);
    mx_close_endpoint(side.endpoint);
    return mx_finalize();
}
