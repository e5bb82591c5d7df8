/* Prints the mean time, in microseconds, of a directed-route Get of NodeInfo from the neighbour. */
#include <infiniband/umad_sm.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    WARM_UP = 1000,
    TIMEOUT_MS = 5000
};

static double now_us(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], nullptr, 10) : 20000;
    int port = umad_open_port(nullptr, 0);
    int agent = port < 0 ? port : umad_register(port, UMAD_CLASS_SUBN_DIRECTED_ROUTE, 1, 0, nullptr);
    double start_us = 0;
    uint64_t buffer[64] = {};

    if (agent < 0) {
        fprintf(stderr, "cannot open a port for SMPs: error %d\n", -agent);
        return 1;
    }
    struct umad_smp *smp = umad_get_mad(buffer);
    for (long i = -WARM_UP; i < count; i++) {
        int length = sizeof(*smp);

        if (i == 0)
            start_us = now_us();
        *smp = (struct umad_smp){UMAD_BASE_VERSION,
                                 UMAD_CLASS_SUBN_DIRECTED_ROUTE,
                                 1,
                                 UMAD_METHOD_GET,
                                 .hop_cnt = 1,
                                 .tid = htobe64((uint32_t)i),
                                 .attr_id = htobe16(UMAD_SM_ATTR_NODE_INFO),
                                 .dr_slid = 0xffff,
                                 .dr_dlid = 0xffff,
                                 .initial_path = {0, 1}};
        umad_set_addr(buffer, 0xffff, 0, 0, 0);
        if (umad_send(port, agent, buffer, length, TIMEOUT_MS, 0) ||
            umad_recv(port, buffer, &length, TIMEOUT_MS) < 0 || umad_status(buffer) ||
            smp->method != UMAD_METHOD_GET_RESP || smp->data[0] != UMAD_BASE_VERSION) {
            fprintf(stderr, "no answer to SMP %ld\n", i);
            return 1;
        }
    }
    printf("%.3f us\n", (now_us() - start_us) / (double)count);
    return umad_close_port(port);
}
