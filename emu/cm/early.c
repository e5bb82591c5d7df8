/*
 * Programs such as qperf tell their peer a port before they listen on it. On hardware the peer needs so long
 * to resolve a route that this works. Here it is quick, so a request for a port that is only bound waits a
 * little.
 */
#include "emu/cm/cm_private.h"

enum {
    LOOKS = 200,
    MAX_WAITING = 1024
};

#define LOOK_NS NS_PER_MS

struct early_request {
    struct timer timer;
    GList link;
    struct cm *cm;
    struct mad_address from;
    struct cm_message request;
    unsigned looks;
};

static void drop(struct early_request *early)
{
    timer_stop(early->cm->emu->clock, &early->timer);
    g_queue_unlink(&early->cm->early_requests, &early->link);
    g_free(early);
}

static void look_again(struct timer *timer)
{
    struct early_request *early = container_of(timer, struct early_request, timer);

    if (++early->looks < LOOKS &&
        cm_may_listen_soon(early->cm, early->from.port, early->request.service_id)) {
        timer_start(early->cm->emu->clock, timer, LOOK_NS);
        return;
    }
    cm_receive_req(early->cm, &early->from, &early->request);
    drop(early);
}

void cm_receive_req_when_due(struct cm *cm, const struct mad_address *from, const struct cm_message *request)
{
    if (!cm_may_listen_soon(cm, from->port, request->service_id) ||
        cm->early_requests.length == MAX_WAITING) {
        cm_receive_req(cm, from, request);
        return;
    }
    struct early_request *early = g_new(struct early_request, 1);
    *early = (struct early_request){{look_again}, {early}, cm, *from, *request};
    g_queue_push_tail_link(&cm->early_requests, &early->link);
    timer_start(cm->emu->clock, &early->timer, LOOK_NS);
}

void cm_drop_early_requests(struct cm *cm)
{
    while (cm->early_requests.head)
        drop(cm->early_requests.head->data);
}
