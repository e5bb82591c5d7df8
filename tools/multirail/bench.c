/* multirail-bench: latency and bandwidth from rank 0 to each other rank, and which provider carried them. */
#include "fabric/base/input_error.h"
#include "fabric/base/size.h"
#include "tools/pm/stopwatch.h"

#include <multirail.h>
#include <stdio.h>
#include <stdlib.h>

#define DEFAULT_SIZES "1,16,256,4K,16K,64K,256K,1M,4M"

enum {
    EXIT_FAILED = 1,
    EXIT_BAD_INPUT = 2,
    TAG_PLAN = 0,
    TAG_DATA,
    WINDOW = 8,
    /* Without --iterations, each size moves about this much. */
    DEFAULT_TOTAL_BYTES = 256 << 20,
    MAX_DEFAULT_ITERATIONS = 10000,
};

/* Rank 0 sends one for each size, and then one with no iterations. */
struct plan {
    uint64_t bytes, iterations, verifies;
};

struct options {
    int rank, size, iterations;
    char *root, *sizes;
    gboolean verifies, verbose;
};

static struct multirail *job;

static void must(int result)
{
    if (result) {
        fprintf(stderr, "multirail-bench: %s\n", multirail_error());
        exit(EXIT_FAILED);
    }
}

static void send_checked(const struct plan *plan, int rank, uint8_t *data, uint64_t serial,
                         struct multirail_status *status)
{
    for (size_t i = 0; plan->verifies && i < plan->bytes; i++)
        data[i] = (uint8_t)(i % 251 + serial);
    must(multirail_send(job, rank, TAG_DATA, data, plan->bytes, status));
}

static void receive_checked(const struct plan *plan, int rank, uint8_t *data, uint64_t serial)
{
    must(multirail_recv(job, rank, TAG_DATA, data, plan->bytes, nullptr));
    for (size_t i = 0; plan->verifies && i < plan->bytes; i++) {
        if (data[i] != (uint8_t)(i % 251 + serial)) {
            fprintf(stderr, "multirail-bench: byte %zu of a message from rank %d is wrong\n", i, rank);
            exit(EXIT_FAILED);
        }
    }
}

static void round_trip(const struct plan *plan, int rank, uint8_t *data, uint64_t serial,
                       struct multirail_status *status)
{
    if (rank)
        send_checked(plan, rank, data, serial, status);
    receive_checked(plan, rank, data, serial + !!rank);
    if (!rank)
        send_checked(plan, rank, data, serial + 1, status);
}

/* Returns the seconds of one way. The first round trip, which registers the memory, is not timed. */
static double ping_pong(const struct plan *plan, int rank, uint8_t *data, struct multirail_status *status)
{
    struct stopwatch watch;

    round_trip(plan, rank, data, 0, status);
    stopwatch_start(&watch, plan->iterations);
    for (uint64_t i = 1; i <= plan->iterations; i++) {
        round_trip(plan, rank, data, 2 * i, status);
        stopwatch_count_round(&watch);
    }
    return stopwatch_seconds(&watch) / 2;
}

/* Returns the seconds of one message, with several in flight. */
static double stream(const struct plan *plan, int rank, uint8_t *data)
{
    struct multirail_request *requests[WINDOW];
    double start_s = seconds_now();

    for (uint64_t i = 0; i < plan->iterations + WINDOW; i++) {
        if (i >= WINDOW)
            must(multirail_wait(job, requests[i % WINDOW], nullptr));
        if (i < plan->iterations)
            must(rank ? multirail_isend(job, rank, TAG_DATA, data, plan->bytes, &requests[i % WINDOW])
                      : multirail_irecv(job, rank, TAG_DATA, data, plan->bytes, &requests[i % WINDOW]));
    }
    must(rank ? multirail_recv(job, rank, TAG_DATA, nullptr, 0, nullptr)
              : multirail_send(job, rank, TAG_DATA, nullptr, 0, nullptr));
    return (seconds_now() - start_s) / (double)plan->iterations;
}

/* Both ends run it. `rank` is the other. */
static void measure(const struct plan *plan, int rank)
{
    static const char *const protocols[] = {[MULTIRAIL_SELF] = "self",
                                            [MULTIRAIL_EAGER] = "eager",
                                            [MULTIRAIL_RDMA_READ] = "rdma-read",
                                            [MULTIRAIL_RDMA_WRITE] = "rdma-write"};
    uint8_t *data = memset(g_aligned_alloc(1, plan->bytes + 1, 4096), 0, plan->bytes);
    struct multirail_status status;
    double latency_s = ping_pong(plan, rank, data, &status), interval_s = stream(plan, rank, data);

    if (rank)
        printf("%4d %10" G_GUINT64_FORMAT " %12.3f %10.1f  %-10s  %s\n", rank, plan->bytes, latency_s * 1e6,
               (double)plan->bytes / interval_s / 1e6, protocols[status.protocol],
               multirail_provider(job, status.provider)->name);
    multirail_forget(job, data, plan->bytes);
    g_aligned_free(data);
}

static void lead(const struct options *options, const GArray *sizes)
{
    printf("%4s %10s %12s %10s  %-10s  %s\n", "rank", "bytes", "one-way us", "MB/s", "protocol", "provider");
    for (int rank = 1; rank < multirail_size(job); rank++) {
        for (unsigned i = 0; i < sizes->len; i++) {
            struct plan plan = {g_array_index(sizes, uint64_t, i), (uint64_t)options->iterations,
                                (uint64_t)options->verifies};

            if (!plan.iterations)
                plan.iterations =
                    CLAMP(DEFAULT_TOTAL_BYTES / (plan.bytes + 1), WINDOW, MAX_DEFAULT_ITERATIONS);
            must(multirail_send(job, rank, TAG_PLAN, &plan, sizeof(plan), nullptr));
            measure(&plan, rank);
        }
        must(multirail_send(job, rank, TAG_PLAN, &(struct plan){}, sizeof(struct plan), nullptr));
    }
}

static void follow(void)
{
    for (struct plan plan;; measure(&plan, 0)) {
        must(multirail_recv(job, 0, TAG_PLAN, &plan, sizeof(plan), nullptr));
        if (!plan.iterations)
            return;
    }
}

static void print_providers(void)
{
    const struct multirail_provider *p;

    for (int i = 0; (p = multirail_provider(job, i)); i++)
        printf("rank %d provider %d: %s threshold=%zu cache=%d avl=%d evd=%d write=%d; %" G_GUINT64_FORMAT
               " messages, %" G_GUINT64_FORMAT " registrations, %" G_GUINT64_FORMAT " cache hits\n",
               multirail_rank(job), i + 1, p->name, p->direct_copy_threshold, p->translation_cache,
               p->translation_cache_avl_tree, p->conn_evd_size, p->rndv_write, p->messages_sent,
               p->registrations, p->cache_hits);
}

static bool read_options(struct options *options, GArray *sizes, int argc, char **argv, GError **error)
{
    g_autoptr(GOptionContext) context = g_option_context_new(nullptr);
    const GOptionEntry entries[] = {
        {"rank", 0, 0, G_OPTION_ARG_INT, &options->rank, "This process's; by default the launcher's", "N"},
        {"size", 0, 0, G_OPTION_ARG_INT, &options->size, "How many ranks there are", "N"},
        {"root", 0, 0, G_OPTION_ARG_STRING, &options->root, "Where rank 0 is", "HOST[:PORT]"},
        {"sizes", 's', 0, G_OPTION_ARG_STRING, &options->sizes, "Of the messages (" DEFAULT_SIZES ")",
         "LIST"},
        {"iterations", 'n', 0, G_OPTION_ARG_INT, &options->iterations, "For each size", "N"},
        {"verify", 0, 0, G_OPTION_ARG_NONE, &options->verifies, "Check every byte of the round trips",
         nullptr},
        {"verbose", 'v', 0, G_OPTION_ARG_NONE, &options->verbose, "Show each provider's settings and use",
         nullptr},
        {nullptr}};

    g_option_context_add_main_entries(context, entries, nullptr);
    if (!g_option_context_parse(context, &argc, &argv, error))
        return false;
    if (argc > 1)
        return input_error(error, "'%s' is no option; see --help", argv[1]);
    if (options->iterations < 0)
        return input_error(error, "--iterations cannot be negative");

    g_auto(GStrv) words = g_strsplit(options->sizes ? options->sizes : DEFAULT_SIZES, ",", -1);
    for (char **word = words; *word; word++) {
        uint64_t bytes;

        if (!size_parse(*word, &bytes, error))
            return false;
        if (bytes > UINT64_C(1) << 32)
            return input_error(error, "--sizes: %s is above the limit of 4G", *word);
        g_array_append_val(sizes, bytes);
    }
    return true;
}

int main(int argc, char **argv)
{
    static struct options options = {MULTIRAIL_ANY, MULTIRAIL_ANY};
    g_autoptr(GArray) sizes = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GError) error = nullptr;

    if (!read_options(&options, sizes, argc, argv, &error) ||
        multirail_init(options.rank, options.size, options.root, &job)) {
        fprintf(stderr, "multirail-bench: %s\n", error ? error->message : multirail_error());
        return EXIT_BAD_INPUT;
    }
    if (multirail_rank(job))
        follow();
    else
        lead(&options, sizes);
    if (options.verbose)
        print_providers();
    must(multirail_finalize(job));
    return 0;
}
