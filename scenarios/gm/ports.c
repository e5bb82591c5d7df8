/*
 * Opens every GM port that it can, and says which. Given a host, it then sends a message from each port to
 * its twin there; given none, it waits for those messages and checks them.
 */
#include <gm.h>
#include <stdio.h>
#include <string.h>

enum {
    PORTS_TRIED = 32,
    LENGTH = 10000
};

static void on_sent(struct gm_port *port, void *result, gm_status_t status)
{
    *(gm_status_t *)result = status;
}

static gm_status_t exchange(struct gm_port *port, const char *host)
{
    static char expected[LENGTH];
    char *buffer = gm_dma_calloc(port, 1, LENGTH);
    gm_status_t status = GM_TRY_AGAIN;

    if (!buffer)
        return GM_OUT_OF_MEMORY;
    for (int i = 0; i < LENGTH; i++)
        expected[i] = (char)(i % 251 + gm_get_port_id(port));
    if (host)
        gm_send_to_peer_with_callback(port, memcpy(buffer, expected, LENGTH), gm_min_size_for_length(LENGTH),
                                      LENGTH, GM_LOW_PRIORITY, gm_host_name_to_node_id(port, host), on_sent,
                                      &status);
    else
        gm_provide_receive_buffer(port, buffer, gm_min_size_for_length(LENGTH), GM_LOW_PRIORITY);
    while (status == GM_TRY_AGAIN) {
        gm_recv_event_t *event = gm_blocking_receive(port);

        if (GM_RECV_EVENT_TYPE(event) == GM_RECV_EVENT)
            status = memcmp(buffer, expected, LENGTH) == 0 ? GM_SUCCESS : GM_DATA_CORRUPTED;
        else
            gm_unknown(port, event);
    }
    return status;
}

int main(int argc, char **argv)
{
    struct gm_port *ports[PORTS_TRIED];
    gm_status_t status = GM_SUCCESS;
    unsigned count = 0, id;

    for (id = 0; id < PORTS_TRIED && (status == GM_SUCCESS || status == GM_BUSY); id++) {
        status = gm_open(&ports[count], 0, id, "ports", GM_API_VERSION_1_1);
        printf("port %u: %s\n", id, gm_strerror(status));
        count += status == GM_SUCCESS;
    }
    printf("%u ports are open\n", count);
    fflush(stdout);
    status = count ? GM_SUCCESS : status;
    for (unsigned i = 0; i < count; i++) {
        if (status == GM_SUCCESS)
            status = exchange(ports[i], argc > 1 ? argv[1] : nullptr);
        gm_close(ports[i]);
    }
    if (status == GM_SUCCESS)
        printf("%u messages arrived whole\n", count);
    else
        gm_perror(argv[0], status);
    return status != GM_SUCCESS;
}
