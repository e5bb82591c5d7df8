/* Short programs for the uverbs device. */
#include "emu/hca/shared/ring.h"
#include "tests/fuzz/commands_uverbs.h"

enum {
    RESPONSE_BYTES = 384,
    IOVA = 0x10000,
    QKEY = 0x11,
    ALL_ACCESS =
        IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
};

/* What each starts with. */
struct objects {
    uint32_t pd, cq, mr, key;
};

static const void *perform_parts(enum action action, const void *head, size_t head_bytes, const void *body,
                                 size_t body_bytes)
{
    g_autoptr(GByteArray) record = g_byte_array_append(g_byte_array_new(), head, (unsigned)head_bytes);

    g_byte_array_append(record, body, (unsigned)body_bytes);
    return perform(action, record->data, record->len);
}

static const void *write_classic(uint32_t command, const void *in, size_t bytes, bool has_response)
{
    const struct ib_uverbs_cmd_hdr header = {command, (uint16_t)((sizeof(header) + bytes) / 4),
                                             has_response ? RESPONSE_BYTES / 4 : 0};

    return perform_parts(VERBS_WRITE, &header, sizeof(header), in, bytes);
}

static const void *write_extended(uint32_t command, const void *in, size_t bytes)
{
    const struct {
        struct ib_uverbs_cmd_hdr header;
        struct ib_uverbs_ex_cmd_hdr extension;
    } head = {{command | IB_USER_VERBS_CMD_FLAG_EXTENDED, (uint16_t)(bytes / 8), RESPONSE_BYTES / 8},
              {1, 0, 4}};

    return perform_parts(VERBS_WRITE, &head, sizeof(head), in, bytes);
}

#define IN(name, ...) &(struct ib_uverbs_##name){__VA_ARGS__}, sizeof(struct ib_uverbs_##name)
#define TELL(number, name, ...) write_classic(IB_USER_VERBS_CMD_##number, IN(name, __VA_ARGS__), false)
#define ASK(number, name, ...)                                                                               \
    ((const struct ib_uverbs_##name##_resp *)write_classic(IB_USER_VERBS_CMD_##number,                       \
                                                           IN(name, .response = 1, __VA_ARGS__), true))
#define ASK_UNREAD(number, name, ...)                                                                        \
    write_classic(IB_USER_VERBS_CMD_##number, IN(name, .response = 1, __VA_ARGS__), true)

/* The attributes end with one of length 0. */
static void call(uint16_t object, uint16_t method, const struct ib_uverbs_attr *attributes, const void *in,
                 size_t in_bytes)
{
    struct ib_uverbs_ioctl_hdr header = {sizeof(header), object, method};
    g_autoptr(GByteArray) body = g_byte_array_new();

    for (; attributes->len; attributes++, header.num_attrs++)
        g_byte_array_append(body, (const uint8_t *)attributes, sizeof(*attributes));
    header.length += body->len;
    g_byte_array_append(body, in, (unsigned)in_bytes);
    perform_parts(VERBS_IOCTL, &header, sizeof(header), body->data, body->len);
}

#define ATTRIBUTES(...) ((const struct ib_uverbs_attr[]){__VA_ARGS__, {}})
#define ATTRIBUTE(name, bytes, value) {UVERBS_ATTR_##name, bytes, .data = (value)}

static struct ib_uverbs_qp_dest own_address(void)
{
    struct ib_uverbs_qp_dest address = {.dlid = fabric_port(&guest_arena, machine_port(0))->lid,
                                        .hop_limit = 1,
                                        .is_global = machine->options.fabric.roce,
                                        .port_num = 1};

    port_gid(&guest_arena, machine_port(0), 0, address.dgid);
    return address;
}

/* It is its own peer. */
static struct ib_uverbs_create_qp_resp make_qp(const struct objects *own, uint8_t type, uint32_t srq)
{
    const struct ib_uverbs_create_qp_resp qp = *ASK(CREATE_QP, create_qp, 0, own->pd, own->cq, own->cq, srq,
                                                    8, 8, 2, 2, 64, .qp_type = type, srq != 0);
    bool rc = type == IBV_QPT_RC, ud = type == IBV_QPT_UD;

    TELL(MODIFY_QP, modify_qp, .qp_handle = qp.qp_handle, .qp_state = IBV_QPS_INIT, .port_num = 1,
         .qkey = QKEY, .qp_access_flags = ALL_ACCESS,
         .attr_mask =
             IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS));
    TELL(MODIFY_QP, modify_qp, own_address(), .qp_handle = qp.qp_handle, .qp_state = IBV_QPS_RTR,
         .path_mtu = IBV_MTU_256, .dest_qp_num = qp.qpn, .max_dest_rd_atomic = 2, .min_rnr_timer = 1,
         .attr_mask = IBV_QP_STATE |
                      (ud ? 0 : IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN) |
                      (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0));
    write_extended(IB_USER_VERBS_EX_CMD_MODIFY_QP,
                   IN(ex_modify_qp, {.qp_handle = qp.qp_handle,
                                     .qp_state = IBV_QPS_RTS,
                                     .timeout = 8,
                                     .retry_cnt = 2,
                                     .rnr_retry = 2,
                                     .max_rd_atomic = 2,
                                     .attr_mask = IBV_QP_STATE | IBV_QP_SQ_PSN |
                                                  (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                                                            IBV_QP_MAX_QP_RD_ATOMIC
                                                      : 0)}));
    return qp;
}

static void post(const struct objects *own, struct post request, uint32_t bytes)
{
    request.flags |= IBV_SEND_SIGNALED;
    request.sge_count = 1;
    request.sges[0] = (struct ibv_sge){IOVA, bytes, own->key};
    request.rkey = request.rkey ? request.rkey : own->key;
    request.remote_address = IOVA + 4096;
    perform(VERBS_POST, &request, sizeof(request));
}

static void finish(const struct objects *own, uint32_t qp)
{
    perform(WAIT, "\x0a", 1);
    perform(VERBS_POLL, &own->cq, sizeof(own->cq));
    ASK(QUERY_QP, query_qp, qp);
    TELL(MODIFY_QP, modify_qp, .qp_handle = qp, .qp_state = IBV_QPS_ERR, .attr_mask = IBV_QP_STATE);
    ASK(DESTROY_QP, destroy_qp, qp);
}

static void use_connection(const struct objects *own, uint8_t type)
{
    uint32_t qp = make_qp(own, type, 0).qp_handle;
    uint32_t window = ASK(ALLOC_MW, alloc_mw, own->pd, IBV_MW_TYPE_2)->rkey;

    TELL(REQ_NOTIFY_CQ, req_notify_cq, own->cq);
    post(own, (struct post){qp, true}, 2000);
    post(own, (struct post){qp, true}, 2000);
    post(own, (struct post){qp, .opcode = IBV_WR_SEND_WITH_IMM, .flags = IBV_SEND_INLINE}, 8);
    post(own, (struct post){qp, .opcode = IBV_WR_RDMA_WRITE_WITH_IMM}, 700);
    post(own,
         (struct post){qp, .opcode = IBV_WR_BIND_MW, .rkey = window + 1,
                       .operands = {window, own->key, IBV_ACCESS_REMOTE_READ, 0, 1024}},
         0);
    post(own, (struct post){qp, .opcode = IBV_WR_RDMA_READ, .rkey = window + 1}, 600);
    post(own, (struct post){qp, .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD}, 8);
    post(own, (struct post){qp, .opcode = IBV_WR_LOCAL_INV, .immediate = window + 1}, 0);
    perform_parts(VERBS_SCRIBBLE, &(struct scribble){qp, false, 128}, sizeof(struct scribble), "\7", 1);
    TELL(POST_SEND, post_send, .qp_handle = qp);
    ASK(RESIZE_CQ, resize_cq, own->cq, 32);
    finish(own, qp);
    TELL(DEALLOC_MW, dealloc_mw, window >> 8);
}

static void use_datagrams(const struct objects *own)
{
    const struct ib_uverbs_qp_dest to = own_address();
    struct ib_uverbs_ah_attr address = {
        .grh.hop_limit = 1, .dlid = to.dlid, .is_global = to.is_global, .port_num = 1};
    uint32_t srq = ASK(CREATE_SRQ, create_srq, 0, own->pd, 4, 2)->srq_handle;
    const struct ib_uverbs_create_qp_resp qp = make_qp(own, IBV_QPT_UD, srq);

    memcpy(address.grh.dgid, to.dgid, sizeof(to.dgid));

    uint32_t ah = ASK(CREATE_AH, create_ah, 0, own->pd, .attr = address)->ah_handle;
    TELL(ATTACH_MCAST, attach_mcast, {0xff, 0x12}, qp.qp_handle, 0xc001);
    post(own, (struct post){qp.qp_handle, true}, 500);
    TELL(MODIFY_SRQ, modify_srq, srq, IBV_SRQ_LIMIT, .srq_limit = 1);
    post(own, (struct post){qp.qp_handle, .opcode = IBV_WR_SEND, .operands = {ah, qp.qpn, QKEY}}, 100);
    TELL(DETACH_MCAST, detach_mcast, {0xff, 0x12}, qp.qp_handle, 0xc001);
    finish(own, qp.qp_handle);
    ASK(QUERY_SRQ, query_srq, srq);
    ASK(DESTROY_SRQ, destroy_srq, srq);
    TELL(DESTROY_AH, destroy_ah, ah);
}

/* Each has nullptr for a buffer. */
static void forget_buffers(const struct objects *own)
{
    write_classic(IB_USER_VERBS_CMD_ALLOC_PD, IN(alloc_pd, 0), true);
    write_classic(IB_USER_VERBS_CMD_CREATE_COMP_CHANNEL, IN(create_comp_channel, 0), true);
    call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
         ATTRIBUTES(ATTRIBUTE(WRITE_CMD, 8, IB_USER_VERBS_CMD_ALLOC_PD), ATTRIBUTE(CORE_IN, 8, 0),
                    ATTRIBUTE(CORE_OUT, 4, 0)),
         "", 0);
    call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
         ATTRIBUTES(ATTRIBUTE(WRITE_CMD, 8, IB_USER_VERBS_CMD_QUERY_PORT), ATTRIBUTE(CORE_IN, 16, 0)), "", 0);
    call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT,
         ATTRIBUTES(ATTRIBUTE(QUERY_PORT_PORT_NUM, 8, 1), ATTRIBUTE(QUERY_PORT_RESP, 8, 0)), "", 0);
}

static void use_the_rest(const struct objects *own)
{
    ASK(QUERY_DEVICE, query_device);
    ASK(QUERY_PORT, query_port, 1);
    ASK_UNREAD(CREATE_XSRQ, create_xsrq, .pd_handle = own->pd, 4, 1);
    write_extended(IB_USER_VERBS_EX_CMD_QUERY_DEVICE, IN(ex_query_device, 0));
    write_extended(IB_USER_VERBS_EX_CMD_CREATE_CQ, IN(ex_create_cq, .cqe = 1, .comp_channel = -1));
    write_extended(IB_USER_VERBS_EX_CMD_CREATE_QP,
                   IN(ex_create_qp, 0, own->pd, own->cq, own->cq, 0, 1, 1, 1, 1, .qp_type = IBV_QPT_RC));
}

static void use_methods(const struct objects *own)
{
    uint32_t key =
        ASK(REG_MR, reg_mr, 0, 4096, IOVA, own->pd, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND)->lkey;

    call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_INVOKE_WRITE,
         ATTRIBUTES(ATTRIBUTE(WRITE_CMD, 8, IB_USER_VERBS_CMD_CREATE_CQ),
                    ATTRIBUTE(CORE_IN, sizeof(struct ib_uverbs_create_cq), 1), ATTRIBUTE(CORE_OUT, 8, 1),
                    ATTRIBUTE(UHW_OUT, 16, 1)),
         IN(create_cq, .cqe = 1));
    call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_PORT,
         ATTRIBUTES(ATTRIBUTE(QUERY_PORT_PORT_NUM, 8, 1), ATTRIBUTE(QUERY_PORT_RESP, 48, 1)), "", 0);
    call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_ENTRY,
         ATTRIBUTES(ATTRIBUTE(QUERY_GID_ENTRY_PORT, 4, 1), ATTRIBUTE(QUERY_GID_ENTRY_GID_INDEX, 4, 0),
                    ATTRIBUTE(QUERY_GID_ENTRY_FLAGS, 4, 0), ATTRIBUTE(QUERY_GID_ENTRY_RESP_ENTRY, 32, 1)),
         "", 0);
    call(UVERBS_OBJECT_DEVICE, UVERBS_METHOD_QUERY_GID_TABLE,
         ATTRIBUTES(ATTRIBUTE(QUERY_GID_TABLE_ENTRY_SIZE, 8, 32), ATTRIBUTE(QUERY_GID_TABLE_FLAGS, 4, 0),
                    ATTRIBUTE(QUERY_GID_TABLE_RESP_ENTRIES, 64, 1),
                    ATTRIBUTE(QUERY_GID_TABLE_RESP_NUM_ENTRIES, 8, 1)),
         "", 0);
    call(UVERBS_OBJECT_MR, UVERBS_METHOD_ADVISE_MR,
         ATTRIBUTES(ATTRIBUTE(ADVISE_MR_PD_HANDLE, 4, own->pd), ATTRIBUTE(ADVISE_MR_ADVICE, 4, 1),
                    ATTRIBUTE(ADVISE_MR_FLAGS, 4, 1),
                    ATTRIBUTE(ADVISE_MR_SGE_LIST, sizeof(struct ibv_sge), 1)),
         &(struct ibv_sge){IOVA, 100, key}, sizeof(struct ibv_sge));
}

void verbs_example(unsigned variant)
{
    struct objects own;

    ASK(GET_CONTEXT, get_context);
    ASK(CREATE_COMP_CHANNEL, create_comp_channel);
    own.pd = ASK(ALLOC_PD, alloc_pd)->pd_handle;
    own.cq = ASK(CREATE_CQ, create_cq, .cqe = 16)->cq_handle;

    const struct ib_uverbs_reg_mr_resp *region =
        ASK(REG_MR, reg_mr, 0, MACHINE_MEMORY_BYTES, IOVA, own.pd, ALL_ACCESS | IBV_ACCESS_MW_BIND);
    own.mr = region->mr_handle;
    own.key = region->lkey;
    assert(own.cq && own.key);
    if (variant < 2)
        use_connection(&own, variant ? IBV_QPT_UC : IBV_QPT_RC);
    else
        (void (*[])(const struct objects *)){use_datagrams, use_the_rest, use_methods,
                                             forget_buffers}[variant - 2](&own);
    TELL(DEREG_MR, dereg_mr, own.mr);
    ASK(DESTROY_CQ, destroy_cq, own.cq);
    TELL(DEALLOC_PD, dealloc_pd, own.pd);
}
