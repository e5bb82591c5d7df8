/* Measures latency or bandwidth over a range of lengths, and can check every byte. It uses gm.h alone. */
#include "tools/gm/board_option.h"

#include <gm.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_WINDOW = 16,
    MAX_WINDOW_BYTES = 64 << 20,
    MAX_LENGTH = (1 << 30) - 8,
    ORDER_SIZE = 5,
};

/* What the master tells the slave, at high priority. A size of 0 ends the run. */
struct order {
    gm_u32_n_t size, max_length, window;
    gm_u8_n_t echo, verify;
};

static struct {
    gboolean slave, geometric, bandwidth, both_ways, verify;
    char *remote_host;
    int port, size, min_length, max_length, increment, count;
} options = {.port = 2, .min_length = G_MININT, .max_length = G_MININT, .increment = 1};

static struct gm_port *port;
static unsigned peer, peer_port, size, window;
static bool echo, verify;
static uint64_t posted, completed, received;

static void check(gm_status_t status, const char *what)
{
    if (status == GM_SUCCESS)
        return;
    fprintf(stderr, "gm_allsize: %s: %s\n", what, gm_strerror(status));
    exit(1);
}

static void *allocate(size_t length)
{
    void *memory = gm_dma_calloc(port, 1, length);

    check(memory ? GM_SUCCESS : GM_OUT_OF_MEMORY, "cannot allocate a buffer");
    return memory;
}

/* It differs from place to place and from message to message, so loss, repeats and reordering all show. */
static uint8_t pattern(uint64_t message, size_t place)
{
    return (uint8_t)((message * 0x10001 + place + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

/* Unless their contents matter, the buffers are all the same one, as in other benchmarks. */
static void make_buffers(uint8_t *buffers[MAX_WINDOW], size_t length)
{
    for (unsigned i = 0; i < window; i++)
        buffers[i] = i && !verify ? buffers[0] : allocate(length);
}

static void provide_buffers(size_t length)
{
    uint8_t *buffers[MAX_WINDOW];

    make_buffers(buffers, length);
    for (unsigned i = 0; i < window; i++)
        gm_provide_receive_buffer(port, buffers[i], size, GM_LOW_PRIORITY);
}

static void take_message(const gm_recv_t *event)
{
    const uint8_t *bytes = gm_ntohp(event->buffer);

    for (size_t i = 0; verify && i < gm_ntoh_u32(event->length); i++)
        if (bytes[i] != pattern(received, i)) {
            fprintf(stderr, "gm_allsize: message %" G_GUINT64_FORMAT " is wrong at byte %zu\n", received, i);
            exit(1);
        }
    received++;
}

static void on_sent(struct gm_port *unused, void *buffer_to_provide, gm_status_t status)
{
    check(status, "a send failed");
    completed++;
    if (buffer_to_provide)
        gm_provide_receive_buffer(port, buffer_to_provide, size, GM_LOW_PRIORITY);
}

/* Returns whether the run goes on. */
static bool obey(const gm_recv_t *event)
{
    const struct order *order = gm_ntohp(event->buffer);

    if (!gm_ntoh_u32(order->size))
        return false;
    peer = gm_ntoh_u16(event->sender_node_id);
    peer_port = gm_ntoh_u8(event->sender_port_id);
    size = gm_ntoh_u32(order->size);
    window = MIN(gm_ntoh_u32(order->window), MAX_WINDOW);
    echo = gm_ntoh_u8(order->echo);
    verify = gm_ntoh_u8(order->verify);
    provide_buffers(gm_ntoh_u32(order->max_length));
    return true;
}

static void serve(void)
{
    gm_provide_receive_buffer(port, allocate(sizeof(struct order)), ORDER_SIZE, GM_HIGH_PRIORITY);
    for (;;) {
        gm_recv_event_t *event = gm_blocking_receive(port);

        if (GM_RECV_EVENT_TYPE(event) == GM_HIGH_RECV_EVENT && !obey(&event->recv))
            return;
        if (GM_RECV_EVENT_TYPE(event) == GM_RECV_EVENT)
            take_message(&event->recv);
        if (GM_RECV_EVENT_TYPE(event) == GM_RECV_EVENT && echo)
            gm_send_with_callback(port, gm_ntohp(event->recv.buffer), size, gm_ntoh_u32(event->recv.length),
                                  GM_LOW_PRIORITY, peer, peer_port, on_sent, gm_ntohp(event->recv.buffer));
        else
            gm_unknown(port, event);
    }
}

static void handle_event(void)
{
    gm_recv_event_t *event = gm_blocking_receive(port);

    if (GM_RECV_EVENT_TYPE(event) == GM_RECV_EVENT)
        take_message(&event->recv);
    gm_unknown(port, event);
}

static void send_order(unsigned order_size)
{
    struct order *order = allocate(sizeof(*order));

    *order = (struct order){gm_hton_u32(order_size), gm_hton_u32((gm_u32_t)options.max_length),
                            gm_hton_u32(window), gm_hton_u8(echo), gm_hton_u8(verify)};
    gm_send_to_peer_with_callback(port, order, ORDER_SIZE, sizeof(*order), GM_HIGH_PRIORITY, peer, on_sent,
                                  nullptr);
    while (completed == posted)
        handle_event();
    completed--;
}

/* Returns the microseconds that it took. */
static double exchange(uint8_t **buffers, size_t length, unsigned count)
{
    unsigned at_once = options.bandwidth ? window : 1;
    gm_u64_t began = gm_ticks(port);

    for (uint64_t end = posted + count; completed < end || (echo && received < end);) {
        if (posted == end || posted - completed == window ||
            posted - (echo ? received : completed) == at_once) {
            handle_event();
            continue;
        }
        uint8_t *buffer = buffers[posted % window];
        for (size_t i = 0; verify && i < length; i++)
            buffer[i] = pattern(posted, i);
        posted++;
        gm_send_to_peer_with_callback(port, buffer, size, length, GM_LOW_PRIORITY, peer, on_sent, nullptr);
    }
    return (double)MAX(gm_ticks(port) - began, 1) / 2;
}

static void sweep(bool remote)
{
    uint8_t *buffers[MAX_WINDOW];

    make_buffers(buffers, (size_t)options.max_length);
    printf("%10s %s\n", "length", options.bandwidth ? "bandwidth (MB/s)" : "latency (us)");
    for (int64_t length = options.min_length; length <= options.max_length;
         length = options.geometric ? MAX(2 * length, 1) : length + options.increment) {
        unsigned count = (unsigned)(options.count ? options.count : CLAMP((16 << 20) / (length + 1), 4, 100));
        unsigned crossings = remote && echo ? 2 * count : count;

        exchange(buffers, (size_t)length, MIN(count, window));
        double us = exchange(buffers, (size_t)length, count);
        printf("%10" G_GINT64_FORMAT " %.3f\n", length,
               options.bandwidth ? (double)length * crossings / us : us / crossings);
    }
    if (verify)
        printf("%" G_GUINT64_FORMAT " messages verified\n", posted);
}

static void lead(void)
{
    unsigned self;

    gm_get_node_id(port, &self);
    peer = self;
    if (options.remote_host)
        check(gm_host_name_to_node_id_ex(port, 0, options.remote_host, &peer), options.remote_host);
    size = options.size ? (unsigned)options.size : gm_min_size_for_length((gm_size_t)options.max_length);
    window = (unsigned)CLAMP(MAX_WINDOW_BYTES / (options.max_length + 1), 2, MAX_WINDOW);
    echo = peer == self || options.both_ways || !options.bandwidth;
    verify = options.verify;
    if (echo)
        provide_buffers((size_t)options.max_length);
    if (peer != self)
        send_order(size);
    sweep(peer != self);
    if (peer != self)
        send_order(0);
}

static void check_options(void)
{
    if (options.size && (options.size < GM_MIN_MESSAGE_SIZE || options.size > 30))
        usage_error("--size must be from 3 to 30");
    int longest = options.size ? (int)gm_max_length_for_size((unsigned)options.size) : MAX_LENGTH;
    if (options.max_length == G_MININT)
        options.max_length = options.size ? longest : MAX(options.min_length, 4096);
    if (options.min_length == G_MININT)
        options.min_length = MIN(options.max_length, 1);
    if (options.min_length < 0 || options.min_length > options.max_length || options.max_length > longest)
        usage_error("the lengths must rise from --min-length to --max-length, within 0 to %d", longest);
    if (options.count < 0 || options.increment < 1 || options.port < 0)
        usage_error("--count, --increment and --port must be positive");
    options.bandwidth |= options.both_ways;
}

int main(int argc, char **argv)
{
    const GOptionEntry entries[] = {
        {"slave", 's', 0, G_OPTION_ARG_NONE, &options.slave, "Serve one master, then exit"},
        {"remote-host", 'r', 0, G_OPTION_ARG_STRING, &options.remote_host, "Where the slave is", "HOST"},
        {"port", 'p', 0, G_OPTION_ARG_INT, &options.port, "The port at both ends (2)", "N"},
        {"size", 0, 0, G_OPTION_ARG_INT, &options.size, "The GM size (the least that fits)", "N"},
        {"min-length", 0, 0, G_OPTION_ARG_INT, &options.min_length, "The first length (1)", "BYTES"},
        {"max-length", 0, 0, G_OPTION_ARG_INT, &options.max_length,
         "The last (4096, or all that --size holds)", "BYTES"},
        {"increment", 0, 0, G_OPTION_ARG_INT, &options.increment, "From one length to the next (1)", "BYTES"},
        {"geometric", 'g', 0, G_OPTION_ARG_NONE, &options.geometric, "Double the length each time"},
        {"count", 'c', 0, G_OPTION_ARG_INT, &options.count, "Messages of each length (up to 100)", "N"},
        {"bandwidth", 'b', 0, G_OPTION_ARG_NONE, &options.bandwidth, "Stream, and print the bandwidth"},
        {"both-ways", 0, 0, G_OPTION_ARG_NONE, &options.both_ways, "Stream both ways, and print the sum"},
        {"verify", 'v', 0, G_OPTION_ARG_NONE, &options.verify, "Check every byte"},
        {nullptr},
    };
    int board = parse_options(
        argc, argv, "Measures one-way latency, or bandwidth. With no --remote-host it sends to itself.",
        entries);

    check_options();
    check(gm_open(&port, (unsigned)MAX(board, 0), (unsigned)options.port, "gm_allsize", GM_API_VERSION),
          "cannot open the port");
    if (options.slave)
        serve();
    else
        lead();
    gm_close(port);
    g_free(options.remote_host);
    return 0;
}
