/*
 * Makes and ends connections, by rdma_cm or by TCP, and prints how many a second.
 *
 *     cm_rate KIND COUNT AT_ONCE PORT [SERVER]
 *
 * KIND is tcp, cm (no QPs) or qp. AT_ONCE connections are opened, one after another, before any is closed.
 * Without SERVER it is the server. Over QPs that are held open together, each connection also carries a
 * message.
 */
#include <err.h>
#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call)                                                                                          \
    do {                                                                                                     \
        if (call)                                                                                            \
            err(1, "%s", #call);                                                                             \
    } while (0)

enum {
    TIMEOUT_MS = 60000
};

static unsigned count, at_once;
static bool with_qps;
static struct addrinfo *address;
static struct rdma_event_channel *channel;
static struct ibv_cq *cq;
static struct ibv_mr *region;
static uint32_t *mailboxes;

static void tcp_server(void)
{
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)));
    CHECK(bind(listener, address->ai_addr, address->ai_addrlen) || listen(listener, 128));
    for (unsigned i = 0; i < count; i++) {
        int fd = accept(listener, nullptr, nullptr);
        CHECK(fd < 0 || read(fd, &(char){}, 1) || close(fd));
    }
}

/* Like rdma_cm's, each disconnection is over when the peer has answered it. */
static void tcp_client(void)
{
    for (unsigned i = 0; i < count; i++) {
        int fd = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(connect(fd, address->ai_addr, address->ai_addrlen));
        CHECK(shutdown(fd, SHUT_WR) || read(fd, &(char){}, 1) || close(fd));
    }
}

static struct rdma_cm_event next_event(void)
{
    struct rdma_cm_event *event, copy;

    CHECK(rdma_get_cm_event(channel, &event));
    copy = *event;
    rdma_ack_cm_event(event);
    if (copy.status)
        errx(1, "%s, status %d", rdma_event_str(copy.event), copy.status);
    return copy;
}

static void expect(enum rdma_cm_event_type type)
{
    enum rdma_cm_event_type seen = next_event().event;

    if (seen != type)
        errx(1, "%s in place of %s", rdma_event_str(seen), rdma_event_str(type));
}

static struct rdma_conn_param prepare(struct rdma_cm_id *id, unsigned index)
{
    if (!region) {
        CHECK(!(region = ibv_reg_mr(ibv_alloc_pd(id->verbs), mailboxes, at_once * sizeof(*mailboxes),
                                    IBV_ACCESS_LOCAL_WRITE)));
        CHECK(!(cq = ibv_create_cq(id->verbs, (int)at_once, nullptr, nullptr, 0)));
    }
    struct ibv_qp_init_attr qp = {.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    CHECK(with_qps && rdma_create_qp(id, region->pd, &qp));
    return (struct rdma_conn_param){.retry_count = 7, .qp_num = 0x800000 + index};
}

static bool carries_messages(void)
{
    return with_qps && at_once > 1;
}

static void complete_messages(bool received)
{
    for (unsigned done = 0; done < at_once;) {
        struct ibv_wc completion;
        if (!ibv_poll_cq(cq, 1, &completion))
            continue;
        if (completion.status || (received && mailboxes[done] != done + 1))
            errx(1, "message %u: %s", done,
                 completion.status ? ibv_wc_status_str(completion.status) : "wrong");
        done++;
    }
}

static void finish(struct rdma_cm_id *id)
{
    if (with_qps)
        rdma_destroy_qp(id);
    CHECK(rdma_destroy_id(id));
}

static void cm_server(void)
{
    struct rdma_cm_id *listener;
    unsigned accepted = 0, ended = 0;

    CHECK(rdma_create_id(channel, &listener, nullptr, RDMA_PS_TCP));
    CHECK(rdma_bind_addr(listener, address->ai_addr) || rdma_listen(listener, 0));
    while (ended < count) {
        struct rdma_cm_event event = next_event();

        if (event.event == RDMA_CM_EVENT_CONNECT_REQUEST) {
            uint32_t *mailbox = &mailboxes[accepted % at_once];
            struct rdma_conn_param reply = prepare(event.id, accepted++);
            CHECK(carries_messages() && rdma_post_recv(event.id, nullptr, mailbox, sizeof(*mailbox), region));
            CHECK(rdma_accept(event.id, &reply));
        } else if (event.event == RDMA_CM_EVENT_DISCONNECTED) {
            if (ended++ % at_once == 0 && carries_messages())
                complete_messages(true);
            CHECK(rdma_disconnect(event.id));
            finish(event.id);
        }
    }
    CHECK(rdma_destroy_id(listener));
}

static struct rdma_cm_id *connect_one(unsigned index)
{
    struct rdma_cm_id *id;

    CHECK(rdma_create_id(channel, &id, nullptr, RDMA_PS_TCP));
    CHECK(rdma_resolve_addr(id, nullptr, address->ai_addr, TIMEOUT_MS));
    expect(RDMA_CM_EVENT_ADDR_RESOLVED);
    CHECK(rdma_resolve_route(id, TIMEOUT_MS));
    expect(RDMA_CM_EVENT_ROUTE_RESOLVED);

    struct rdma_conn_param request = prepare(id, index);
    CHECK(rdma_connect(id, &request));
    expect(with_qps ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_CONNECT_RESPONSE);
    CHECK(!with_qps && rdma_establish(id));
    return id;
}

static void cm_client(void)
{
    struct rdma_cm_id **ids = calloc(at_once, sizeof(*ids));

    CHECK(!ids);
    for (unsigned made = 0; made < count; made += at_once) {
        for (unsigned i = 0; i < at_once; i++)
            ids[i] = connect_one(made + i);
        for (unsigned i = 0; i < at_once && carries_messages(); i++) {
            mailboxes[i] = i + 1;
            CHECK(rdma_post_send(ids[i], nullptr, &mailboxes[i], sizeof(*mailboxes), region,
                                 IBV_SEND_SIGNALED));
        }
        if (carries_messages())
            complete_messages(false);
        for (unsigned i = 0; i < at_once; i++) {
            CHECK(rdma_disconnect(ids[i]));
            expect(RDMA_CM_EVENT_DISCONNECTED);
            finish(ids[i]);
        }
    }
    free(ids);
}

static double now_s(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc < 5 || !(count = strtoul(argv[2], nullptr, 10)) || !(at_once = strtoul(argv[3], nullptr, 10)) ||
        count % at_once)
        errx(2, "usage: cm_rate tcp|cm|qp COUNT AT_ONCE PORT [SERVER]");

    bool tcp = !strcmp(argv[1], "tcp"), server = !argv[5];
    with_qps = !strcmp(argv[1], "qp");
    CHECK(getaddrinfo(server && tcp ? "127.0.0.1" : argv[5], argv[4],
                      &(struct addrinfo){.ai_flags = AI_PASSIVE, .ai_family = AF_INET}, &address));
    CHECK(!(mailboxes = calloc(at_once, sizeof(*mailboxes))));
    CHECK(!tcp && !(channel = rdma_create_event_channel()));

    double start_s = now_s();
    (tcp ? server ? tcp_server : tcp_client : server ? cm_server : cm_client)();
    if (!server)
        printf("%u connections, %u at once: %.0f a second\n", count, at_once, count / (now_s() - start_s));
    return 0;
}
