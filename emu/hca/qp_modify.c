/* The QP state machine, and the attributes that each step needs and allows. */
#include "emu/hca/qp.h"

#include <errno.h>

enum {
    MAX_TIMER = 31,
    MAX_RETRIES = 7,
    RNR_RETRY_FOREVER = 7
};

/* Only root may use such a Q_Key. */
#define QKEY_CONTROLLED UINT32_C(0x80000000)

struct attribute_rule {
    unsigned required, optional;
};

/* The attributes that exist on each transport. A rule applies to a QP as far as these go. */
static unsigned attributes_of(enum transport transport)
{
    enum {
        ALL = IBV_QP_STATE | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
              IBV_QP_SQ_PSN,
        CONNECTED = ALL | IBV_QP_ACCESS_FLAGS | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                    IBV_QP_RQ_PSN | IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
        RELIABLE = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC |
                   IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
    };

    return transport == TRANSPORT_UD   ? ALL | IBV_QP_QKEY
           : transport == TRANSPORT_UC ? CONNECTED
                                       : CONNECTED | RELIABLE;
}

/* False if there is no such transition. */
static bool find_rule(enum ibv_qp_state from, enum ibv_qp_state to, enum transport transport,
                      struct attribute_rule *rule)
{
    enum {
        MEMBERSHIP = IBV_QP_PKEY_INDEX | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS,
        RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
        RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        MIGRATION = IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE,
        RESUMING = IBV_QP_CUR_STATE | IBV_QP_QKEY | IBV_QP_ACCESS_FLAGS,
        RUNNING = RESUMING | MIGRATION | IBV_QP_MIN_RNR_TIMER,
    };
    static const struct {
        uint8_t from, to;
        struct attribute_rule rule;
    } transitions[] = {
        {IBV_QPS_RESET, IBV_QPS_INIT, {MEMBERSHIP | IBV_QP_PORT, 0}},
        {IBV_QPS_INIT, IBV_QPS_INIT, {0, MEMBERSHIP | IBV_QP_PORT}},
        {IBV_QPS_INIT,
         IBV_QPS_RTR,
         {IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | RESPONDER,
          MEMBERSHIP | IBV_QP_ALT_PATH}},
        {IBV_QPS_RTR, IBV_QPS_RTS, {IBV_QP_SQ_PSN | RETRIES, RUNNING}},
        {IBV_QPS_RTS, IBV_QPS_RTS, {0, RUNNING}},
        {IBV_QPS_RTS, IBV_QPS_SQD, {0, IBV_QP_EN_SQD_ASYNC_NOTIFY}},
        {IBV_QPS_SQD, IBV_QPS_RTS, {0, RUNNING}},
        {IBV_QPS_SQD, IBV_QPS_SQD, {0, MEMBERSHIP | IBV_QP_AV | MIGRATION | RETRIES | RESPONDER}},
        {IBV_QPS_SQE, IBV_QPS_RTS, {0, RESUMING}},
    };

    *rule = (struct attribute_rule){};
    for (size_t i = 0; i < G_N_ELEMENTS(transitions); i++) {
        if (transitions[i].from == from && transitions[i].to == to) {
            rule->required = transitions[i].rule.required & attributes_of(transport);
            rule->optional = transitions[i].rule.optional & attributes_of(transport);
            if (from == IBV_QPS_SQD && to == IBV_QPS_SQD && transport == TRANSPORT_RC)
                rule->optional |= IBV_QP_PORT;
            return true;
        }
    }
    return to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET);
}

/* Takes the masked attributes from `given`. Fields that hardware holds in a few bits are cut down to them. */
static void merge(struct ibv_qp_attr *attr, const struct ibv_qp_attr *given, unsigned mask)
{
#define TAKE(flag, member) (void)(mask & (flag) && (attr->member = given->member, true))
    TAKE(IBV_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify);
    TAKE(IBV_QP_ACCESS_FLAGS, qp_access_flags);
    TAKE(IBV_QP_PKEY_INDEX, pkey_index);
    TAKE(IBV_QP_PORT, port_num);
    TAKE(IBV_QP_QKEY, qkey);
    TAKE(IBV_QP_AV, ah_attr);
    TAKE(IBV_QP_PATH_MTU, path_mtu);
    TAKE(IBV_QP_TIMEOUT, timeout);
    TAKE(IBV_QP_RETRY_CNT, retry_cnt);
    TAKE(IBV_QP_RNR_RETRY, rnr_retry);
    TAKE(IBV_QP_RQ_PSN, rq_psn);
    TAKE(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic);
    TAKE(IBV_QP_ALT_PATH, alt_ah_attr);
    TAKE(IBV_QP_ALT_PATH, alt_pkey_index);
    TAKE(IBV_QP_ALT_PATH, alt_port_num);
    TAKE(IBV_QP_ALT_PATH, alt_timeout);
    TAKE(IBV_QP_MIN_RNR_TIMER, min_rnr_timer);
    TAKE(IBV_QP_SQ_PSN, sq_psn);
    TAKE(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    TAKE(IBV_QP_DEST_QPN, dest_qp_num);
#undef TAKE
    attr->dest_qp_num &= QPN_MASK;
    attr->retry_cnt &= MAX_RETRIES;
    attr->rnr_retry &= MAX_RETRIES;
    attr->min_rnr_timer &= MAX_TIMER;
}

static int check_values(struct hca_qp *qp, const struct ibv_qp_attr *attr, unsigned mask)
{
    const struct hca_context *context = qp->object.context;
    struct address ignored;

    if ((mask & IBV_QP_PORT && hca_port(context, attr->port_num) == IB_NONE) ||
        attr->pkey_index >= PORT_PKEYS || attr->alt_pkey_index >= PORT_PKEYS || attr->timeout > MAX_TIMER ||
        attr->alt_timeout > MAX_TIMER || attr->max_rd_atomic > HCA_MAX_RD_ATOMIC ||
        attr->max_dest_rd_atomic > HCA_MAX_RD_ATOMIC ||
        (mask & IBV_QP_PATH_MTU && (attr->path_mtu < IBV_MTU_256 || attr->path_mtu > IBV_MTU_4096)) ||
        (mask & IBV_QP_AV && attr->ah_attr.port_num != attr->port_num) ||
        (mask & IBV_QP_ALT_PATH && attr->alt_ah_attr.port_num != attr->alt_port_num))
        return -EINVAL;
    if (mask & IBV_QP_QKEY && attr->qkey & QKEY_CONTROLLED)
        return -EPERM;
    int error = mask & IBV_QP_AV ? address_from_attr(context, &attr->ah_attr, &ignored) : 0;
    return !error && mask & IBV_QP_ALT_PATH ? address_from_attr(context, &attr->alt_ah_attr, &ignored)
                                            : error;
}

/* Shows the data path the attributes. */
static void publish(struct hca_qp *qp, enum ibv_qp_state state, unsigned mask)
{
    const struct ibv_qp_attr *attr = &qp->attr;
    struct qp *shared = qp->shared;
    struct requester *requester;
    struct responder *responder;

    qp_lock(qp, &requester, &responder);
    path_forget(qp->hca, &qp->path, &shared->address.route);
    if (mask & IBV_QP_AV)
        address_from_attr(qp->object.context, &attr->ah_attr, &shared->address);
    if (mask & IBV_QP_SQ_PSN)
        requester->psn = attr->sq_psn & PSN_MASK;
    if (mask & IBV_QP_RQ_PSN)
        responder->psn = attr->rq_psn & PSN_MASK;
    shared->address.port = hca_port(qp->object.context, attr->port_num);
    shared->dest_qp = attr->dest_qp_num;
    shared->qkey = attr->qkey;
    shared->mtu = (uint8_t)attr->path_mtu;
    shared->access = (uint8_t)attr->qp_access_flags;
    shared->pkey_index = (uint8_t)attr->pkey_index;
    shared->max_responder_reads = attr->max_dest_rd_atomic;
    shared->retries_rnr_forever = attr->rnr_retry == RNR_RETRY_FOREVER;
    shared->state = (uint8_t)state;
    txn_commit(&qp->hca->executor);
    cq_ring_drain(&qp->hca->executor, qp->receive_cq->shared);
    qp_refresh_routes(qp);
}

bool qp_migrate(struct hca_qp *qp)
{
    struct ibv_qp_attr *attr = &qp->attr;

    if (attr->path_mig_state != IBV_MIG_ARMED)
        return false;
    attr->path_mig_state = IBV_MIG_MIGRATED;
    attr->ah_attr = attr->alt_ah_attr;
    attr->port_num = attr->alt_port_num;
    attr->pkey_index = attr->alt_pkey_index;
    attr->timeout = attr->alt_timeout;
    wire_unschedule(qp);
    publish(qp, qp->shared->state, IBV_QP_AV);
    wire_schedule(qp);
    qp_raise(qp, IBV_EVENT_PATH_MIG, nullptr);
    return true;
}

int hca_modify_qp(struct hca_context *context, uint32_t handle, const struct ibv_qp_attr *given,
                  unsigned mask)
{
    struct hca_qp *qp = object_find(context, OBJECT_QP, handle);
    struct attribute_rule rule;

    if (!qp)
        return -EINVAL;
    enum ibv_qp_state from = qp->shared->state, to = mask & IBV_QP_STATE ? given->qp_state : from;
    if (!find_rule(from, to, qp->shared->transport, &rule) || rule.required & ~mask ||
        mask & ~(rule.required | rule.optional | IBV_QP_STATE) ||
        (mask & IBV_QP_CUR_STATE && given->cur_qp_state != from) ||
        (from == IBV_QPS_SQD && to != IBV_QPS_ERR && to != IBV_QPS_RESET && qp->attr.sq_draining))
        return -EINVAL;
    if (to == IBV_QPS_RESET) {
        qp_reset(qp);
        return 0;
    }
    if (to == IBV_QPS_ERR) {
        qp_fail(qp, IBV_QPS_ERR);
        return 0;
    }

    struct ibv_qp_attr attr = qp->attr;
    attr.en_sqd_async_notify = false;
    merge(&attr, given, mask);
    int error = check_values(qp, &attr, mask);
    bool rearms = mask & IBV_QP_PATH_MIG_STATE && given->path_mig_state != IBV_MIG_MIGRATED;
    if (error || (rearms && !attr.alt_port_num))
        return error ? error : -EINVAL;
    if (rearms)
        attr.path_mig_state = IBV_MIG_ARMED;
    attr.sq_draining = from == IBV_QPS_RTS && to == IBV_QPS_SQD;
    qp->attr = attr;
    publish(qp, to, mask);
    if (mask & IBV_QP_PATH_MIG_STATE && !rearms)
        qp_migrate(qp);
    if (from >= IBV_QPS_RTS)
        sender_progress(qp);
    return 0;
}

int hca_query_qp(struct hca_context *context, uint32_t handle, struct ibv_qp_attr *attr)
{
    const struct hca_qp *qp = object_find(context, OBJECT_QP, handle);

    if (!qp)
        return -EINVAL;
    const struct qp *shared = qp->shared;
    *attr = qp->attr;
    attr->qp_state = attr->cur_qp_state = shared->state;
    attr->sq_psn = qp->sending.on_wire
                       ? qp->sending.sent_psn
                       : guard_peek(&qp->hca->tables, &shared->requester, struct requester)->psn;
    attr->rq_psn = guard_peek(&qp->hca->tables, &shared->responder, struct responder)->psn;
    attr->cap = (struct ibv_qp_cap){shared->sq.depth, shared->rq.depth, shared->sq.max_sge,
                                    shared->rq.max_sge, shared->sq.max_inline};
    return 0;
}
