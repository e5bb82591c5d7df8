#include "scenarios/bugs/peer.h"

#include <err.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#define TCP_PORT "18520"

enum {
    PORT = 1,
    ACK_TIMEOUT_67_MS = 14,
    RETRIES = 7,
    RNR_TIMER_640_US = 12,
    ACCESS = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE,
};

struct address {
    union ibv_gid gid;
    uint64_t buffer;
    uint32_t key, qp_number, lid;
};

void check(int error, const char *what)
{
    if (error)
        errx(1, "%s: %s", what, strerror(error < 0 ? errno : error));
}

static void *need(void *object, const char *what)
{
    if (!object)
        err(1, "%s", what);
    return object;
}

static int open_socket(const char *server)
{
    struct addrinfo hints = {.ai_flags = AI_PASSIVE, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM},
                    *found;
    int fd = socket(AF_INET, SOCK_STREAM, 0), on = 1;

    if (getaddrinfo(server, TCP_PORT, &hints, &found))
        errx(1, "unknown host %s", server);
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
    if (server) {
        check(connect(fd, found->ai_addr, found->ai_addrlen), "connect");
    } else {
        int listener = fd;
        check(bind(listener, found->ai_addr, found->ai_addrlen), "bind");
        check(listen(listener, 1), "listen");
        fd = accept(listener, nullptr, nullptr);
        close(listener);
    }
    freeaddrinfo(found);
    return fd;
}

struct peer *peer_open(int argc, char **argv)
{
    struct peer *peer = need(calloc(1, sizeof(*peer)), "calloc");
    struct ibv_device **devices = need(ibv_get_device_list(nullptr), "ibv_get_device_list");

    if (!devices[0])
        errx(1, "no adapter");
    peer->context = need(ibv_open_device(devices[0]), "ibv_open_device");
    ibv_free_device_list(devices);
    peer->pd = need(ibv_alloc_pd(peer->context), "ibv_alloc_pd");
    peer->channel = need(ibv_create_comp_channel(peer->context), "ibv_create_comp_channel");
    peer->send_cq = need(ibv_create_cq(peer->context, QUEUE_DEPTH, nullptr, nullptr, 0), "ibv_create_cq");
    peer->receive_cq =
        need(ibv_create_cq(peer->context, QUEUE_DEPTH, nullptr, peer->channel, 0), "ibv_create_cq");
    peer->mr = need(ibv_reg_mr(peer->pd, peer->buffer, sizeof(peer->buffer), ACCESS), "ibv_reg_mr");
    peer->is_server = argc < 2;
    peer->socket = open_socket(argv[1]);
    return peer;
}

void peer_close(struct peer *peer)
{
    check(ibv_dereg_mr(peer->mr), "ibv_dereg_mr");
    check(ibv_destroy_cq(peer->receive_cq), "ibv_destroy_cq");
    check(ibv_destroy_cq(peer->send_cq), "ibv_destroy_cq");
    check(ibv_destroy_comp_channel(peer->channel), "ibv_destroy_comp_channel");
    check(ibv_dealloc_pd(peer->pd), "ibv_dealloc_pd");
    check(ibv_close_device(peer->context), "ibv_close_device");
    close(peer->socket);
    free(peer);
}

static void exchange(const struct peer *peer, void *message, size_t bytes)
{
    if (send(peer->socket, message, bytes, MSG_NOSIGNAL) != (ssize_t)bytes ||
        recv(peer->socket, message, bytes, MSG_WAITALL) != (ssize_t)bytes)
        errx(1, "the other side has gone");
}

char peer_meet(struct peer *peer, char message)
{
    exchange(peer, &message, 1);
    return message;
}

static void make_ready(struct ibv_qp *qp, const struct ibv_port_attr *port, const struct address *remote,
                       uint8_t rnr_retry)
{
    struct ibv_qp_attr attributes = {
        .qp_state = IBV_QPS_INIT,
        .port_num = PORT,
        .qp_access_flags = ACCESS,
        .path_mtu = port->active_mtu,
        .dest_qp_num = remote->qp_number,
        .ah_attr = {.dlid = (uint16_t)remote->lid,
                    .port_num = PORT,
                    .is_global = port->link_layer == IBV_LINK_LAYER_ETHERNET,
                    .grh = {.dgid = remote->gid, .hop_limit = 64}},
        .min_rnr_timer = RNR_TIMER_640_US,
        .timeout = ACK_TIMEOUT_67_MS,
        .retry_cnt = RETRIES,
        .rnr_retry = rnr_retry,
    };

    check(
        ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "ibv_modify_qp to INIT");
    attributes.qp_state = IBV_QPS_RTR;
    check(ibv_modify_qp(qp, &attributes,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
          "ibv_modify_qp to RTR");
    attributes.qp_state = IBV_QPS_RTS;
    check(ibv_modify_qp(qp, &attributes,
                        IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                            IBV_QP_MAX_QP_RD_ATOMIC),
          "ibv_modify_qp to RTS");
}

struct ibv_qp *peer_connect(struct peer *peer, uint8_t rnr_retry)
{
    struct ibv_qp_init_attr wanted = {.send_cq = peer->send_cq,
                                      .recv_cq = peer->receive_cq,
                                      .cap = {QUEUE_DEPTH, QUEUE_DEPTH, 1, 1},
                                      .qp_type = IBV_QPT_RC,
                                      .sq_sig_all = true};
    struct ibv_qp *qp = need(ibv_create_qp(peer->pd, &wanted), "ibv_create_qp");
    struct ibv_port_attr port;

    check(ibv_query_port(peer->context, PORT, &port), "ibv_query_port");
    struct address address = {.buffer = (uintptr_t)peer->buffer, peer->mr->rkey, qp->qp_num, port.lid};
    check(ibv_query_gid(peer->context, PORT, 0, &address.gid), "ibv_query_gid");
    exchange(peer, &address, sizeof(address));
    peer->remote_address = address.buffer;
    peer->remote_key = address.key;
    make_ready(qp, &port, &address, rnr_retry);
    peer_meet(peer, 0);
    return qp;
}

static struct ibv_sge part(const struct peer *peer, unsigned word, unsigned words)
{
    return (struct ibv_sge){(uintptr_t)&peer->buffer[word], words * sizeof(*peer->buffer), peer->mr->lkey};
}

void post_send(struct peer *peer, struct ibv_qp *qp, enum ibv_wr_opcode opcode, unsigned word, unsigned words)
{
    struct ibv_sge data = part(peer, word, words);
    struct ibv_send_wr *refused,
        request = {.sg_list = &data,
                   .num_sge = 1,
                   .opcode = opcode,
                   .wr.rdma = {peer->remote_address + word * sizeof(*peer->buffer), peer->remote_key}};

    check(ibv_post_send(qp, &request, &refused), "ibv_post_send");
}

void post_receive(struct peer *peer, struct ibv_qp *qp, unsigned word, unsigned words)
{
    struct ibv_sge data = part(peer, word, words);
    struct ibv_recv_wr *refused, request = {.sg_list = &data, .num_sge = 1};

    check(ibv_post_recv(qp, &request, &refused), "ibv_post_recv");
}

bool poll_once(struct ibv_cq *cq)
{
    struct ibv_wc completion;
    int count = ibv_poll_cq(cq, 1, &completion);

    if (count < 0 || (count && completion.status))
        errx(1, "completion: %s", count < 0 ? "cannot poll" : ibv_wc_status_str(completion.status));
    return count;
}

void await_completion(struct ibv_cq *cq)
{
    while (!poll_once(cq))
        ;
}
