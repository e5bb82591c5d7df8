/* Remote endpoints: their addresses, and the beginning and end of a connection. */
#include "drivers/mx/endpoint.h"

#include <stdio.h>
#include <stdlib.h>

struct partner *partner_get(struct mx_endpoint *endpoint, uint16_t peer, uint8_t id)
{
    struct partner *partner = partner_find(endpoint, peer, id);

    if (partner)
        return partner;
    if (!endpoint->partners[peer])
        endpoint->partners[peer] = allocate(WIRE_ENDPOINT_IDS * sizeof partner);
    partner = endpoint->partners[peer][id] = allocate(sizeof *partner);
    *partner = (struct partner){.endpoint = endpoint,
                                .peer = peer,
                                .id = id,
                                .failure = MX_STATUS_BAD_SESSION,
                                .timeout_ns = HAL_FOREVER};
    TAILQ_INIT(&partner->queued);
    TAILQ_INIT(&partner->unacked);
    TAILQ_INIT(&partner->rendezvous);
    TAILQ_INIT(&partner->gets);
    TAILQ_INIT(&partner->connects);
    TAILQ_INIT(&partner->pulls);
    TAILQ_INIT(&partner->early);
    return partner;
}

static void drop_early_packets(struct partner *partner)
{
    for (struct early_packet *packet = TAILQ_FIRST(&partner->early), *next; packet; packet = next) {
        next = TAILQ_NEXT(packet, link);
        free(packet);
    }
    TAILQ_INIT(&partner->early);
}

void partners_destroy(struct mx_endpoint *endpoint)
{
    for (unsigned peer = 0; peer < MAPPER_MAX_PEERS; peer++) {
        for (unsigned id = 0; endpoint->partners[peer] && id < WIRE_ENDPOINT_IDS; id++) {
            if (endpoint->partners[peer][id])
                drop_early_packets(endpoint->partners[peer][id]);
            free(endpoint->partners[peer][id]);
        }
        free(endpoint->partners[peer]);
    }
}

/* Returns how many of them the user was following. */
static unsigned end_all(struct partner *partner, struct request_list *list, mx_status_code_t code)
{
    unsigned tracked = 0;

    for (struct request *request; (request = TAILQ_FIRST(list));) {
        TAILQ_REMOVE(list, request, link);
        tracked += request->tracked;
        if (request->kind == REQUEST_RENDEZVOUS)
            window_close(request);
        request_finish(partner->endpoint, request, code);
    }
    return tracked;
}

static void report(const struct partner *partner, mx_status_code_t code, unsigned requests)
{
    struct mx_endpoint *endpoint = partner->endpoint;
    const struct mapper_peer *peer = mapper_peer(board_mapper(endpoint->lanai->sram), partner->peer);
    char text[LANAI_TEXT_BYTES];

    snprintf(text, sizeof text, "MX endpoint %u: %u request%s with %s:%u endpoint %u failed: %s (%d)",
             endpoint->id, requests, requests == 1 ? "" : "s", peer->host_name, peer->unit, partner->id,
             mx_strstatus(code), code);
    hal_lanai_report(endpoint->lanai, "%s", text);
    if (settings.verbose)
        fprintf(stderr, "%s\n", text);
}

/* Returns how many requests that ended. Connects are left alone. */
static unsigned reset(struct partner *partner, mx_status_code_t code)
{
    unsigned ended = partner->receiving && partner->receiving->tracked;

    pull_abort(partner);
    receive_abort(partner, code);
    drop_early_packets(partner);
    ended += end_all(partner, &partner->rendezvous, code);
    ended += end_all(partner, &partner->unacked, code);
    ended += end_all(partner, &partner->queued, code);
    ended += end_all(partner, &partner->gets, code);
    ended += end_all(partner, &partner->pulls, code);
    partner->next_seqnum = partner->expected_seqnum = seq_first(partner->generation);
    partner->packets_in_flight = partner->packets_to_ack = partner->packets_since_gap = 0;
    partner->expected_fragment = 0;
    partner->resets++;
    endpoint_rouse_sleepers(partner->endpoint);
    return ended;
}

void partner_establish(struct partner *partner, uint32_t session, uint8_t generation)
{
    partner->generation = generation;
    unsigned ended = reset(partner, MX_STATUS_BAD_SESSION);

    if (ended)
        report(partner, MX_STATUS_BAD_SESSION, ended);
    partner->has_session = true;
    partner->session = session;
    partner->failure = MX_STATUS_SUCCESS;
}

void partner_fail(struct partner *partner, mx_status_code_t code)
{
    /* The next connect then tells the other side that we dropped our state. */
    if (!partner->failure)
        partner->generation = seq_generation(seq_first(partner->generation + 1));
    partner->failure = code;
    unsigned ended = reset(partner, code), connects = end_all(partner, &partner->connects, code);

    /* Connecting is also how programs find out that an endpoint is not open. */
    if (code == MX_STATUS_ENDPOINT_UNREACHABLE)
        ended += connects;
    if (ended)
        report(partner, code, ended);
    /* Nobody is going to connect an endpoint to itself. */
    if (partner == partner->endpoint->self)
        partner->failure = MX_STATUS_SUCCESS;
}

void partner_send_ack(struct partner *partner, enum wire_ack_wish wish, unsigned flags)
{
    struct wire_header header = {.type = WIRE_TRUC,
                                 .short_length = WIRE_CONTROL_LENGTH,
                                 .truc_kind = WIRE_TRUC_ACK,
                                 .acknum = ++partner->acks_sent,
                                 .seqnum = partner->next_seqnum,
                                 .wish = wish};

    command_send(partner, &header, nullptr, flags);
}

mx_return_t mx_disconnect(mx_endpoint_t endpoint, mx_endpoint_addr_t addr)
{
    struct partner *partner = partner_of(addr);

    REQUIRE_ENDPOINT(endpoint);
    if (!partner || partner->endpoint != endpoint)
        return ENDPOINT_ERROR(endpoint, MX_BAD_ADDR_LIST);
    endpoint_lock(endpoint);
    if (!address_failure(addr))
        partner_fail(partner, MX_STATUS_ENDPOINT_UNREACHABLE);
    return endpoint_leave(endpoint, MX_SUCCESS, __func__);
}

mx_return_t mx_get_endpoint_addr(mx_endpoint_t endpoint, mx_endpoint_addr_t *addr)
{
    REQUIRE_ENDPOINT(endpoint);
    *addr = partner_address(endpoint->self);
    return MX_SUCCESS;
}

mx_return_t mx_decompose_endpoint_addr2(mx_endpoint_addr_t addr, uint64_t *nic_id, uint32_t *endpoint_id,
                                        uint32_t *session_id)
{
    const struct partner *partner = partner_of(addr);

    if (!partner)
        return raise_error(nullptr, MX_BAD_ADDR_LIST, "mx_decompose_endpoint_addr");
    if (nic_id)
        *nic_id = nic_id_of(mapper_peer(board_mapper(partner->endpoint->lanai->sram), partner->peer)->mac);
    if (endpoint_id)
        *endpoint_id = partner->id;
    if (session_id)
        *session_id = addr.stuff[1];
    return MX_SUCCESS;
}

mx_return_t mx_decompose_endpoint_addr(mx_endpoint_addr_t addr, uint64_t *nic_id, uint32_t *endpoint_id)
{
    return mx_decompose_endpoint_addr2(addr, nic_id, endpoint_id, nullptr);
}

mx_return_t mx_set_endpoint_addr_context(mx_endpoint_addr_t addr, void *context)
{
    if (!partner_of(addr))
        return raise_error(nullptr, MX_BAD_ADDR_LIST, "%s", __func__);
    partner_of(addr)->context = context;
    return MX_SUCCESS;
}

mx_return_t mx_get_endpoint_addr_context(mx_endpoint_addr_t addr, void **context)
{
    if (!partner_of(addr))
        return raise_error(nullptr, MX_BAD_ADDR_LIST, "%s", __func__);
    *context = partner_of(addr)->context;
    return MX_SUCCESS;
}
