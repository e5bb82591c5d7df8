#include "tests/cm/harness.h"

#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_IDS = 1024,
    PATIENCE_MS = 1000000,
};

struct rdma_event_channel *active, *passive;
static struct rdma_cm_id *ids[MAX_IDS];
static unsigned id_count;

int open_channels(void **state)
{
    active = rdma_create_event_channel();
    passive = rdma_create_event_channel();
    return !active || !passive;
}

int close_channels(void **state)
{
    while (id_count)
        destroy_id(ids[id_count - 1]);
    rdma_destroy_event_channel(active);
    rdma_destroy_event_channel(passive);
    return 0;
}

struct sockaddr_storage address_of(const char *host, uint16_t port)
{
    struct sockaddr_storage address = {};
    struct addrinfo *found;
    char service[8];

    snprintf(service, sizeof(service), "%u", port);
    assert_int_equal(getaddrinfo(host, service, nullptr, &found), 0);
    memcpy(&address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return address;
}

void adopt_id(struct rdma_cm_id *id)
{
    assert_true(id_count < MAX_IDS);
    ids[id_count++] = id;
}

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space)
{
    struct rdma_cm_id *id;

    assert_int_equal(rdma_create_id(channel, &id, nullptr, space), 0);
    adopt_id(id);
    return id;
}

void destroy_id(struct rdma_cm_id *id)
{
    for (unsigned i = 0; i < id_count; i++)
        if (ids[i] == id)
            ids[i] = ids[--id_count];
    if (id->qp)
        rdma_destroy_qp(id);
    assert_int_equal(rdma_destroy_id(id), 0);
}

uint16_t port_of(struct rdma_cm_id *id)
{
    return be16toh(rdma_get_src_port(id));
}

bool is_roce(struct rdma_cm_id *id)
{
    struct ibv_port_attr port;

    assert_int_equal(ibv_query_port(id->verbs, id->port_num, &port), 0);
    return port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

bool is_readable(struct rdma_event_channel *channel, int wait_ms)
{
    return poll(&(struct pollfd){channel->fd, POLLIN}, 1, wait_ms) == 1;
}

struct event expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type, int status)
{
    struct rdma_cm_event *event;

    assert_true(is_readable(channel, PATIENCE_MS));
    assert_int_equal(rdma_get_cm_event(channel, &event), 0);

    struct event copy = {*event};
    if (event->param.conn.private_data_len)
        memcpy(copy.private_data, event->param.conn.private_data, event->param.conn.private_data_len);
    if (event->event == RDMA_CM_EVENT_CONNECT_REQUEST)
        adopt_id(event->id);
    rdma_ack_cm_event(event);
    assert_string_equal(rdma_event_str(copy.is.event), rdma_event_str(type));
    assert_int_equal(copy.is.status, status);
    return copy;
}

struct rdma_cm_id *listen_on(const char *host, uint16_t port, enum rdma_port_space space, int backlog)
{
    struct rdma_cm_id *id = new_id(passive, space);

    assert_int_equal(rdma_bind_addr(id, ADDRESS(host, port)), 0);
    assert_int_equal(rdma_listen(id, backlog), 0);
    return id;
}

struct rdma_cm_id *route_to(const char *host, uint16_t port, enum rdma_port_space space)
{
    struct rdma_cm_id *id = new_id(active, space);

    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS(host, port), PATIENCE_MS), 0);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
    assert_int_equal(rdma_resolve_route(id, PATIENCE_MS), 0);
    expect(active, RDMA_CM_EVENT_ROUTE_RESOLVED, 0);
    return id;
}

struct rdma_conn_param parameters(const void *private_data, uint8_t bytes)
{
    static uint32_t last_qp_number = 0x800000;

    return (struct rdma_conn_param){private_data, bytes, .qp_num = ++last_qp_number};
}

struct pair request_pair(void)
{
    struct pair pair = {listen_on("0.0.0.0", 0, RDMA_PS_TCP, 0)};
    struct rdma_conn_param request = parameters(nullptr, 0);

    pair.client = route_to("node0", port_of(pair.listener), RDMA_PS_TCP);
    assert_int_equal(rdma_connect(pair.client, &request), 0);
    pair.server = expect(passive, RDMA_CM_EVENT_CONNECT_REQUEST, 0).is.id;
    return pair;
}

void establish(struct pair pair)
{
    struct rdma_conn_param reply = parameters(nullptr, 0);

    assert_int_equal(rdma_accept(pair.server, &reply), 0);
    expect(active, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
    assert_int_equal(rdma_establish(pair.client), 0);
    expect(passive, RDMA_CM_EVENT_ESTABLISHED, 0);
}
