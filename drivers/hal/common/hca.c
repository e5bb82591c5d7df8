/* The parts of hca.h and mad.h that are the same on every back end. */
#include "drivers/hal/common/back_end.h"

#include <poll.h>

enum {
    HOP_LIMIT = 64,
    ACK_TIMEOUT_67_MS = 14,
    RNR_TIMER_120_US = 7,
    RETRIES = 6, /* Soft-RoCE takes 7 to mean for ever. */
    RNR_RETRY_FOR_EVER = 7,
    READS_IN_FLIGHT = 4,
};

static int usefulness(struct hal_hca *hca, unsigned port)
{
    struct hal_port_info info;

    if (hal_hca_query_port(hca, port, &info))
        return 0;
    return info.state == IBV_PORT_ACTIVE ? 3 : info.state > IBV_PORT_DOWN ? 2 : 1;
}

int hal_hca_open_port(const char *name, unsigned *port, struct hal_hca **hca)
{
    const unsigned wanted = *port;
    struct hal_hca *candidate;
    int best = 0, error;

    *hca = nullptr;
    for (unsigned unit = 0; !(error = hal_hca_open(unit, &candidate)); unit++) {
        const struct hal_hca_info *info = hal_hca_info(candidate);

        for (unsigned number = 1; number <= info->port_count; number++) {
            if ((name && strcmp(name, info->name) != 0) || (wanted && wanted != number))
                continue;
            int score = usefulness(candidate, number);
            if (score <= best)
                continue;
            if (*hca && *hca != candidate)
                hal_hca_close(*hca);
            *hca = candidate;
            *port = number;
            best = score;
        }
        if (*hca != candidate)
            hal_hca_close(candidate);
    }
    return *hca ? 0 : error;
}

int hal_qp_initialize(struct hal_qp *qp, unsigned port)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_INIT,
                               .port_num = (uint8_t)port,
                               .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE};
    int error =
        hal_qp_modify(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);

    if (error)
        hal_qp_destroy(qp);
    return error;
}

int hal_qp_connect(struct hal_qp *qp, const struct hal_connection *connection)
{
    const struct hal_address *to = &connection->address;
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_RTR,
        .path_mtu = connection->mtu,
        .dest_qp_num = connection->remote_qpn,
        .rq_psn = connection->remote_psn,
        .sq_psn = connection->local_psn,
        .ah_attr = {.grh = {.sgid_index = to->gid_index, .hop_limit = HOP_LIMIT},
                    .dlid = to->lid,
                    .is_global = to->has_gid,
                    .port_num = (uint8_t)connection->port},
        .max_rd_atomic = READS_IN_FLIGHT,
        .max_dest_rd_atomic = READS_IN_FLIGHT,
        .min_rnr_timer = RNR_TIMER_120_US,
        .timeout = ACK_TIMEOUT_67_MS,
        .retry_cnt = RETRIES,
        .rnr_retry = RNR_RETRY_FOR_EVER,
    };

    memcpy(attr.ah_attr.grh.dgid.raw, to->gid, sizeof(to->gid));
    int error = hal_qp_modify(qp, &attr,
                              IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                                  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
    if (error)
        return error;
    attr.qp_state = IBV_QPS_RTS;
    return hal_qp_modify(qp, &attr,
                         IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                             IBV_QP_MAX_QP_RD_ATOMIC);
}

int hal_qp_break(struct hal_qp *qp)
{
    return hal_qp_modify(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_ERR}, IBV_QP_STATE);
}

void hal_mad_address(ib_user_mad_t *message, const struct hal_address *to)
{
    const struct umad_hdr *mad = (const void *)(message + 1);
    bool is_smp = hal_mad_class_is_smp(mad->mgmt_class);

    message->addr = (ib_mad_addr_t){.qpn = htobe32(!is_smp),
                                    .qkey = htobe32(is_smp ? 0 : UMAD_QKEY),
                                    .lid = htobe16(to->lid),
                                    .grh_present = to->has_gid,
                                    .gid_index = to->gid_index,
                                    .hop_limit = HOP_LIMIT};
    memcpy(message->addr.gid, to->gid, sizeof(to->gid));
}

int hal_mad_wait(struct hal_mad_port *port, int timeout_ms)
{
    int ready = poll(&(struct pollfd){hal_mad_fd(port), POLLIN}, 1, timeout_ms);

    return ready < 0 ? -errno : ready ? 0 : -ETIMEDOUT;
}

int hal_mad_call(struct hal_mad_port *port, union hal_mad *message)
{
    const uint32_t agent = message->header.agent_id, tid = (uint32_t)be64toh(message->packet.mad_hdr.tid);
    int error = message->header.timeout_ms ? hal_mad_send(port, &message->header, HAL_MAD_BYTES) : -EINVAL;

    while (!error || error == -EINTR) {
        size_t bytes = HAL_MAD_BYTES;

        error = hal_mad_receive(port, &message->header, &bytes);
        if (error == -EAGAIN)
            error = hal_mad_wait(port, -1);
        else if (!error && message->header.agent_id == agent &&
                 (uint32_t)be64toh(message->packet.mad_hdr.tid) == tid)
            return -(int)message->header.status;
    }
    return error;
}
