/*
 * Ports. Each process of a host has its own MX endpoint, and nothing else joins them, so the owner of a port
 * is found by asking them all. Endpoints that are closed, or are not a provider's, refuse at once.
 */
#include "drivers/nd/provider/core.h"

enum {
    FIRST_EPHEMERAL_PORT = 49152,
    EPHEMERAL_PORTS = 65536 - FIRST_EPHEMERAL_PORT,
};

static bool claimed[UINT16_MAX + 1];

static void conclude(struct link *link)
{
    link->private_bytes = 0;
    /* A process that does not answer keeps nobody from listening. */
    if (link->state == LINK_ASKING_PORT)
        link_end(link, ND_SUCCESS);
    else
        link_end(link, !link->heard        ? ND_HOST_UNREACHABLE
                       : link->met_silence ? ND_IO_TIMEOUT
                                           : ND_CONNECTION_REFUSED);
}

static void count_answer(struct link *link)
{
    if (!--link->unanswered)
        conclude(link);
}

void survey_give_up(struct link *link)
{
    link->met_silence = true;
    conclude(link);
}

void survey_start(struct link *link, uint64_t nic_id)
{
    /* MX's own timeout comes first, unless a process connects and then falls silent. */
    link->deadline_ms = now_ms() + 2 * (uint64_t)settings.timeout_ms;
    link->unanswered = 1;
    for (uint32_t id = 0; id < engine.endpoint_count; id++) {
        mx_request_t request;

        if (link->state == LINK_SURVEYING || id != engine.endpoint_id)
            link->unanswered += !mx_iconnect(engine.endpoint, nic_id, id, ENDPOINT_KEY,
                                             envelope_pack((struct envelope){MESSAGE_SURVEY}),
                                             (void *)(uintptr_t)link->id, &request);
    }
    count_answer(link);
}

void survey_take_connection(struct link *link, const mx_status_t *status)
{
    if (!survey_is_open(link))
        return;
    link->met_silence |= status->code == MX_STATUS_ENDPOINT_UNREACHABLE;
    link->heard |= status->code != MX_STATUS_ENDPOINT_UNREACHABLE;
    if (status->code) {
        count_answer(link);
        return;
    }
    link->address = status->source;
    link_send(link, link->state == LINK_SURVEYING ? CONTROL_CONNECT : CONTROL_PORT_QUERY, ND_SUCCESS,
              &(struct private_data){link->private_data, link->private_bytes});
}

void survey_take_answer(struct link *link, mx_endpoint_addr_t source, const struct control *answer)
{
    if (answer->verb == CONTROL_NOT_MINE) {
        count_answer(link);
    } else if (link->state == LINK_ASKING_PORT) {
        link_end(link, ND_SHARING_VIOLATION);
    } else {
        link->state = LINK_REQUESTED;
        link->address = source;
        link->remote_id = answer->from;
        link->private_bytes = 0;
    }
}

static bool is_closed(const void *link)
{
    return ((const struct link *)link)->state == LINK_CLOSED;
}

static HRESULT ask_host(uint16_t port)
{
    struct link *link = link_new(LINK_ASKING_PORT);

    if (!link)
        return ND_INSUFFICIENT_RESOURCES;
    link->peer.sin_port = htons(port);
    survey_start(link, engine.nic_id);
    engine_wait(is_closed, link);
    HRESULT status = link->outcome;

    link_free(link);
    return status;
}

/* It is ours before we ask, so two processes that race cannot both win. */
static HRESULT claim(uint16_t port, bool ask)
{
    if (claimed[port])
        return ND_SHARING_VIOLATION;
    claimed[port] = true;
    HRESULT status = ask ? ask_host(port) : ND_SUCCESS;

    claimed[port] = !status;
    return status;
}

HRESULT port_claim(uint16_t *port, bool for_listener)
{
    static unsigned picks;

    if (*port)
        return claim(*port, true);
    /* The processes of a host start far apart. */
    for (unsigned tries = 0; tries < EPHEMERAL_PORTS; tries++) {
        unsigned start = engine.endpoint_id * (EPHEMERAL_PORTS / engine.endpoint_count);
        uint16_t candidate = FIRST_EPHEMERAL_PORT + (start + picks++) % EPHEMERAL_PORTS;
        HRESULT status = claim(candidate, for_listener);

        if (status != ND_SHARING_VIOLATION) {
            *port = status ? 0 : candidate;
            return status;
        }
    }
    return ND_TOO_MANY_ADDRESSES;
}

void port_release(uint16_t port)
{
    claimed[port] = false;
}

bool port_is_claimed(uint16_t port)
{
    return claimed[port];
}
