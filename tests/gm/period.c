/* A client in the style of its time: C89 that is also C++, with GM 1.0 sends and the short converters. */
#include "gm.h"
#include "gm_stbar.h"

#include <stdio.h>
#include <string.h>

#if GM_API_VERSION < GM_API_VERSION_2_0 || !defined(_GM_NTOH)
#error "gm.h lacks what clients test for"
#endif

/* The library has these names inside it too. */
int guest_call, mapper_find, hal_now_ns;

/* Not static, and with no other definition: that takes the rules of GNU C89. */
gm_inline char *make_buffer(struct gm_port *port)
{
    char *buffer = (char *)gm_dma_malloc(port, gm_max_length_for_size(5));

    gm_assert(buffer);
    GM_STBAR();
    return buffer;
}

int main(int argc, char **argv)
{
    struct gm_port *port;
    gm_status_t status = gm_open(&port, 0, 4, "period", (enum gm_api_version)GM_API_VERSION_1_0);
    char *buffer;

    if (status != GM_SUCCESS) {
        gm_perror("gm_open", status);
        gm_exit(status);
    }
    buffer = make_buffer(port);
    if (argc > 1)
        gm_send_to_peer(port, strcpy(buffer, "hello"), 5, 6, GM_HIGH_PRIORITY,
                        gm_host_name_to_node_id(port, argv[1]));
    else
        gm_provide_receive_buffer(port, buffer, 5, GM_HIGH_PRIORITY);
    for (;;) {
        gm_recv_event_t *event = gm_receive(port);

        if (gm_ntohc(event->recv.type) == GM_HIGH_RECV_EVENT) {
            printf("%.*s from %s\n", (int)gm_ntohl(event->recv.length), (char *)gm_ntohp(event->recv.message),
                   gm_node_id_to_host_name(port, gm_ntohs(event->recv.sender_node_id)));
            break;
        }
        if (GM_RECV_EVENT_TYPE(event) == GM_SENT_EVENT)
            break;
        gm_unknown(port, event);
    }
    gm_close(port);
    gm_finalize();
    return 0;
}
