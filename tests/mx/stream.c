/*
 * mx_stream COUNT [HOST]: a stream of checked messages of every class, which must arrive once and in order.
 * With HOST it sends, and without it receives.
 */
#include "tools/mx/utility.h"

#include <myriexpress.h>

enum {
    KEY = 1,
    IN_FLIGHT = 64,
    LARGEST = 100000,
};

static uint8_t buffers[IN_FLIGHT][LARGEST];

static uint32_t length_of(uint32_t number)
{
    uint32_t hash = number * 0x9e3779b1U >> 8;

    return hash % (number % 1000 == 999 ? LARGEST
                   : number % 100 == 99 ? 32769
                   : number % 10 == 9   ? 4200
                                        : 129);
}

static void finish(mx_endpoint_t endpoint, mx_request_t *request, uint32_t number, int is_sender)
{
    uint32_t length = length_of(number), found;
    mx_status_t status;

    mx_wait(endpoint, request, MX_INFINITE, &status, &found);
    if (status.code)
        errx(EXIT_FAILURE, "message %u: %s", number, mx_strstatus(status.code));
    if (!is_sender && (status.match_info != number || status.xfer_length != length ||
                       pattern_check(buffers[number % IN_FLIGHT], length, number) != length))
        errx(EXIT_FAILURE, "message %u is wrong: it says %" PRIu64 ", and has %u bytes", number,
             status.match_info, status.xfer_length);
}

int main(int argc, char **argv)
{
    uint32_t count = argc > 1 ? strtoul(argv[1], nullptr, 10) : 0, found;
    mx_request_t requests[IN_FLIGHT];
    mx_endpoint_t endpoint;
    mx_endpoint_addr_t peer;
    mx_status_t status;
    uint64_t nic;
    int is_sender = argc > 2;

    mx_init();
    mx_open_endpoint(0, 0, KEY, nullptr, 0, &endpoint);
    if (is_sender) {
        mx_hostname_to_nic_id(argv[2], &nic);
        mx_connect(endpoint, nic, 0, KEY, MX_INFINITE, &peer);
    }
    for (uint32_t number = 0; number < count + IN_FLIGHT; number++) {
        mx_segment_t segment = {buffers[number % IN_FLIGHT], is_sender ? length_of(number) : LARGEST};
        mx_request_t *request = &requests[number % IN_FLIGHT];

        if (number >= IN_FLIGHT)
            finish(endpoint, request, number - IN_FLIGHT, is_sender);
        if (number < count && is_sender) {
            pattern_fill(segment.segment_ptr, segment.segment_length, number);
            mx_isend(endpoint, &segment, 1, peer, number, nullptr, request);
        } else if (number < count) {
            mx_irecv(endpoint, &segment, 1, 0, 0, nullptr, request);
        }
    }
    mx_probe(endpoint, 50, 0, 0, &status, &found);
    if (found)
        errx(EXIT_FAILURE, "a message too many");
    if (!is_sender)
        printf("%u messages arrived once and in order\n", count);
    return mx_finalize();
}
