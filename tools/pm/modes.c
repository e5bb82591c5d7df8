/* The tests. An active side first tells its partner what it will do, so the partner needs no options. */
#include "tools/pm/pmtest.h"

#include <endian.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum kind {
    KIND_PING,
    KIND_BURST,
    KIND_WRITE,
    KIND_READ,
    KINDS
};

static const char *const kind_options[KINDS] = {"-ping", "-burst", "-vwrite", "-vread"};

enum field {
    FIELD_KIND,
    FIELD_NODE,
    FIELD_LENGTH,
    FIELD_ITERATIONS,
    FIELD_VERIFIES,
    FIELDS
};

static void send_numbers(const struct test *test, const uint64_t *numbers, size_t count)
{
    char *buffer;

    AWAIT(test, "the partner to connect", pmGetSendBuffer(test->context, test->dest, &buffer, count * 8));
    for (size_t i = 0; i < count; i++)
        ((uint64_t *)(void *)buffer)[i] = htobe64(numbers[i]);
    must(pmSend(test->context));
}

static void receive_numbers(const struct test *test, uint64_t *numbers, size_t count)
{
    char *buffer;
    size_t bytes;

    AWAIT(test, "word from the partner", pmReceive(test->context, &buffer, &bytes));
    if (bytes != count * 8)
        die(EXIT_FAILED, "the partner is not running the matching test");
    for (size_t i = 0; i < count; i++)
        numbers[i] = be64toh(((const uint64_t *)(void *)buffer)[i]);
    must(pmReleaseReceiveBuffer(test->context));
}

/* Returns the number with which the partner says that it is ready. */
static uint64_t propose(const struct test *test, enum kind kind)
{
    uint64_t answer;

    send_numbers(test,
                 (uint64_t[FIELDS]){kind, (uint64_t)test->self, (uint64_t)test->length,
                                    (uint64_t)test->iterations, test->verifies},
                 FIELDS);
    receive_numbers(test, &answer, 1);
    return answer;
}

/* `*test` becomes the partner's. It must be one of the kinds from `first` to `last`. */
static enum kind accept_proposal(struct test *test, enum kind first, enum kind last)
{
    uint64_t fields[FIELDS];

    receive_numbers(test, fields, FIELDS);
    if (fields[FIELD_KIND] < first || fields[FIELD_KIND] > last)
        die(EXIT_FAILED, "the partner does not run %s", kind_options[first]);
    test->dest = (int)fields[FIELD_NODE];
    test->length = (long)fields[FIELD_LENGTH];
    test->iterations = (long)fields[FIELD_ITERATIONS];
    test->verifies = fields[FIELD_VERIFIES];
    return (enum kind)fields[FIELD_KIND];
}

static void finish_sending(const struct test *test)
{
    AWAIT(test, "messages to arrive", pmIsSendDone(test->context));
}

static void send_data(const struct test *test, long serial)
{
    char *buffer;

    AWAIT(test, "a send buffer", pmGetSendBuffer(test->context, test->dest, &buffer, (size_t)test->length));
    fill(test, buffer, (size_t)test->length, serial);
    must(pmSend(test->context));
}

/* The caller releases it. */
static void receive_data(const struct test *test, long serial)
{
    char *buffer;
    size_t bytes;

    AWAIT(test, "a message", pmReceive(test->context, &buffer, &bytes));
    verify(test, buffer, bytes, serial);
}

static void print_bandwidth(const struct test *test, enum kind kind, double start_s)
{
    printf("%s node %d: %ld bytes, %.1f MB/s\n", kind_options[kind] + 1, test->dest, test->length,
           (double)test->length * (double)test->iterations / (seconds_now() - start_s) / 1e6);
}

void run_ping(const struct test *test)
{
    struct stopwatch watch;

    propose(test, KIND_PING);
    stopwatch_start(&watch, (unsigned long)test->iterations);
    for (long i = 0; i < test->iterations; i++) {
        send_data(test, i);
        if (i)
            must(pmReleaseReceiveBuffer(test->context));
        receive_data(test, i);
        stopwatch_count_round(&watch);
    }
    printf("ping node %d: %ld bytes, %.3f us a round trip\n", test->dest, test->length,
           stopwatch_seconds(&watch) * 1e6);
}

void run_reply(const struct test *own)
{
    struct test test = *own;

    accept_proposal(&test, KIND_PING, KIND_PING);
    send_numbers(&test, &(uint64_t){}, 1);
    for (long i = 0; i < test.iterations; i++) {
        receive_data(&test, i);
        send_data(&test, i);
        must(pmReleaseReceiveBuffer(test.context));
    }
}

void run_burst(const struct test *test)
{
    uint64_t end;

    propose(test, KIND_BURST);
    double start_s = seconds_now();
    for (long i = 0; i < test->iterations; i++)
        send_data(test, i);
    receive_numbers(test, &end, 1);
    print_bandwidth(test, KIND_BURST, start_s);
}

void run_sink(const struct test *own)
{
    struct test test = *own;

    accept_proposal(&test, KIND_BURST, KIND_BURST);
    send_numbers(&test, &(uint64_t){}, 1);
    for (long i = 0; i < test.iterations; i++) {
        receive_data(&test, i);
        must(pmReleaseReceiveBuffer(test.context));
    }
    send_numbers(&test, &(uint64_t){}, 1);
}

static char *pin(const struct test *test, pmAddrHandle *handle)
{
    void *memory;

    if (posix_memalign(&memory, PM_MTU, (size_t)test->length))
        die(EXIT_FAILED, "no memory for %ld bytes", test->length);
    memset(memory, 0, (size_t)test->length);
    must(pmMLock(test->context, test->dest, memory, (size_t)test->length, handle));
    return memory;
}

static void unpin(const struct test *test, char *memory)
{
    must(pmMUnlock(test->context, test->dest, memory, (size_t)test->length));
    free(memory);
}

static void run_remote(const struct test *test, enum kind kind)
{
    pmAddrHandle local, remote = propose(test, kind);
    char *memory = pin(test, &local);
    uint64_t end = 0;

    if (kind == KIND_WRITE)
        fill(test, memory, (size_t)test->length, 0);
    double start_s = seconds_now();
    for (long i = 0; i < test->iterations; i++)
        AWAIT(test, "room for a request",
              (kind == KIND_WRITE ? pmWrite : pmRead)(test->context, test->dest, remote, local,
                                                      (size_t)test->length));
    AWAIT(test, "the requests to finish", pmIsSendStable(test->context));
    print_bandwidth(test, kind, start_s);
    verify(test, memory, (size_t)test->length, 0);
    unpin(test, memory);
    send_numbers(test, &end, 1);
    receive_numbers(test, &end, 1);
}

void run_vwrite(const struct test *test)
{
    run_remote(test, KIND_WRITE);
}

void run_vread(const struct test *test)
{
    run_remote(test, KIND_READ);
}

void run_vreply(const struct test *own)
{
    struct test test = *own;
    enum kind kind = accept_proposal(&test, KIND_WRITE, KIND_READ);
    pmAddrHandle handle;
    char *memory = pin(&test, &handle);
    uint64_t end;

    if (kind == KIND_READ)
        fill(&test, memory, (size_t)test.length, 0);
    send_numbers(&test, &handle, 1);
    /* We see nothing of the transfers, however long they take. */
    test.timeout_s = 0;
    test.selects = true;
    receive_numbers(&test, &end, 1);
    verify(&test, memory, (size_t)test.length, 0);
    unpin(&test, memory);
    send_numbers(&test, &end, 1);
}

struct tally {
    const pmNode *nodes;
    int count;
    long *sent, *received, outstanding;
};

/* A message of -all starts with its sender's place in the list of nodes. */
static bool receive_any(const struct test *test, struct tally *tally)
{
    char *buffer;
    size_t bytes;

    if (pmReceive(test->context, &buffer, &bytes))
        return false;
    uint32_t from = bytes < sizeof(from) ? UINT32_MAX : be32toh(*(const uint32_t *)(void *)buffer);
    if (from >= (uint32_t)tally->count)
        die(EXIT_FAILED, "a node is not running -all");
    verify(test, buffer + sizeof(from), bytes - sizeof(from), tally->received[from]++);
    must(pmReleaseReceiveBuffer(test->context));
    return true;
}

static bool send_one(const struct test *test, struct tally *tally, int self, int to)
{
    char *buffer;
    int result = tally->sent[to] == test->iterations
                     ? ENOBUFS
                     : pmGetSendBuffer(test->context, tally->nodes[to].number, &buffer,
                                       (size_t)test->length + sizeof(uint32_t));

    if (result == ENOBUFS)
        return false;
    must(result);
    *(uint32_t *)(void *)buffer = htobe32((uint32_t)self);
    fill(test, buffer + sizeof(uint32_t), (size_t)test->length, tally->sent[to]++);
    must(pmSend(test->context));
    return true;
}

/* ENOBUFS if nothing could be done. */
static int exchange_some(const struct test *test, struct tally *tally, int self)
{
    long before = tally->outstanding;

    for (int step = 1; step < tally->count; step++)
        tally->outstanding -= send_one(test, tally, self, (self + step) % tally->count);
    while (receive_any(test, tally))
        tally->outstanding--;
    return tally->outstanding == before ? ENOBUFS : PM_SUCCESS;
}

void run_all(const struct test *test)
{
    struct tally tally;
    pmStatistics statistics;
    int self = 0;

    must(pmGetNodeList(test->device, &tally.nodes, &tally.count));
    while (tally.nodes[self].number != test->self)
        self++;
    tally.sent = calloc(2 * (size_t)tally.count, sizeof(long));
    if (!tally.sent)
        die(EXIT_FAILED, "out of memory");
    tally.received = tally.sent + tally.count;
    for (tally.outstanding = 2 * test->iterations * (tally.count - 1); tally.outstanding > 0;)
        AWAIT(test, "the other nodes", exchange_some(test, &tally, self));
    finish_sending(test);
    must(pmGetStatistics(test->context, &statistics));
    printf("all: node %d exchanged %ld messages with each of %d nodes; receive memory %zu KiB\n", test->self,
           test->iterations, tally.count - 1, statistics.receive_memory_bytes / 1024);
    free(tally.sent);
}
