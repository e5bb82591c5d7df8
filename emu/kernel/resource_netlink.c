/* What `rdma resource` asks of NETLINK_RDMA: how many objects an adapter has, and which. */
#include "emu/cm/cm.h"
#include "emu/hca/hca.h"
#include "emu/kernel/netlink_answer.h"

#include <errno.h>
#include <rdma/rdma_netlink.h>

enum {
    MESSAGE_MAX_BYTES = 4096, /* libnl's messages have room for a page. */
    ENTRY_MAX_BYTES = 512     /* More than any entry takes, and than the closing message. */
};

/* Each adds the attributes of one element of the kind's list. */
typedef void describe_function(struct nl_msg *answer, const struct hca_tables *tables, const void *element);

static void describe_pd(struct nl_msg *answer, const struct hca_tables *tables, const void *element)
{
    const struct object_entry *pd = element;

    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_PDN, pd->handle);
    nla_put_u64(answer, RDMA_NLDEV_ATTR_RES_USECNT, pd->users);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_CTXN, hca_context_id(pd->context));
}

static void describe_cq(struct nl_msg *answer, const struct hca_tables *tables, const void *element)
{
    const struct object_entry *cq = element;

    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_CQN, cq->handle);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_CQE, tables->cqs[cq->handle].depth);
    nla_put_u64(answer, RDMA_NLDEV_ATTR_RES_USECNT, cq->users);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_CTXN, hca_context_id(cq->context));
}

static void describe_qp(struct nl_msg *answer, const struct hca_tables *tables, const void *element)
{
    static const uint8_t types[] = {
        [TRANSPORT_RC] = IBV_QPT_RC, [TRANSPORT_UC] = IBV_QPT_UC, [TRANSPORT_UD] = IBV_QPT_UD};
    const struct object_entry *entry = element;
    const struct qp *qp = &tables->qps[entry->handle];
    struct ibv_qp_attr attr;

    hca_query_qp(entry->context, entry->handle, &attr);
    if (attr.port_num)
        nla_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, attr.port_num);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_LQPN, qp->qpn);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_PDN, qp->pd);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_RES_TYPE, types[qp->transport]);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_RES_STATE, attr.qp_state);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_SQ_PSN, attr.sq_psn);
    if (qp->transport == TRANSPORT_UD)
        return;
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_RQPN, attr.dest_qp_num);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_RQ_PSN, attr.rq_psn);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_RES_PATH_MIG_STATE, attr.path_mig_state);
}

/* Linux shows the keys only to an administrator. */
static void describe_region(struct nl_msg *answer, const struct hca_tables *tables, const void *element)
{
    const struct object_entry *region = element;

    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_MRN, region->handle);
    nla_put_u64(answer, RDMA_NLDEV_ATTR_RES_MRLEN, tables->keys[region->handle].bytes);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_PDN, tables->keys[region->handle].pd);
}

static void describe_context(struct nl_msg *answer, const struct hca_tables *tables, const void *element)
{
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_CTXN, ((const struct object_entry *)element)->handle);
}

static void describe_srq(struct nl_msg *answer, const struct hca_tables *tables, const void *element)
{
    const struct object_entry *srq = element;

    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_SRQN, srq->handle);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_RES_TYPE, IBV_SRQT_BASIC);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_PDN, tables->srqs[srq->handle].pd);
    nla_put(answer, RDMA_NLDEV_ATTR_RES_QP, 0,
            nullptr); /* The command needs this list, but it may be empty. */
}

static void put_address(struct nl_msg *answer, int attribute, const union cm_address *address)
{
    struct sockaddr_storage storage = {};

    if (address->family)
        nla_put(answer, attribute, sizeof(storage), memcpy(&storage, address, sizeof(*address)));
}

static void describe_id(struct nl_msg *answer, const struct hca_tables *tables, const void *element)
{
    const struct cm_entry *id = element;

    if (id->port_number)
        nla_put_u32(answer, RDMA_NLDEV_ATTR_PORT_INDEX, id->port_number);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_CM_IDN, id->handle);
    nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_PS, id->port_space);
    nla_put_u8(answer, RDMA_NLDEV_ATTR_RES_STATE, id->state);
    put_address(answer, RDMA_NLDEV_ATTR_RES_SRC_ADDR, &id->source);
    put_address(answer, RDMA_NLDEV_ATTR_RES_DST_ADDR, &id->destination);
}

#define NUMBERS(name)                                                                                        \
    RDMA_NLDEV_CMD_RES_##name##_GET, RDMA_NLDEV_ATTR_RES_##name, RDMA_NLDEV_ATTR_RES_##name##_ENTRY

static const struct resource_kind {
    const char *name;
    describe_function *describe;
    unsigned command;
    int table, entry;
    enum object_kind object; /* For all but identifiers and contexts. */
} kinds[] = {
    {"pd", describe_pd, NUMBERS(PD), OBJECT_PD},         {"cq", describe_cq, NUMBERS(CQ), OBJECT_CQ},
    {"qp", describe_qp, NUMBERS(QP), OBJECT_QP},         {"cm_id", describe_id, NUMBERS(CM_ID)},
    {"mr", describe_region, NUMBERS(MR), OBJECT_REGION}, {"ctx", describe_context, NUMBERS(CTX)},
    {"srq", describe_srq, NUMBERS(SRQ), OBJECT_SRQ},
};

static bool is_ids(const struct resource_kind *kind)
{
    return kind->command == RDMA_NLDEV_CMD_RES_CM_ID_GET;
}

static GArray *list(const struct emu *emu, uint32_t adapter, const struct resource_kind *kind)
{
    if (is_ids(kind))
        return cm_list_ids(emu->cm, adapter);
    return kind->command == RDMA_NLDEV_CMD_RES_CTX_GET ? hca_list_contexts(emu->hca, adapter)
                                                       : hca_list_objects(emu->hca, adapter, kind->object);
}

void netlink_count_resources(const struct emu *emu, struct request *request, uint32_t adapter)
{
    struct nl_msg *answer = netlink_begin_about(emu, request, adapter);
    struct nlattr *table = nla_nest_start(answer, RDMA_NLDEV_ATTR_RES_SUMMARY);

    for (const struct resource_kind *kind = kinds; kind < kinds + G_N_ELEMENTS(kinds); kind++) {
        g_autoptr(GArray) entries = list(emu, adapter, kind);
        struct nlattr *entry = nla_nest_start(answer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY);

        nla_put_string(answer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_NAME, kind->name);
        nla_put_u64(answer, RDMA_NLDEV_ATTR_RES_SUMMARY_ENTRY_CURR, entries->len);
        nla_nest_end(answer, entry);
    }
    nla_nest_end(answer, table);
    netlink_end(request, answer);
}

static void add_entry(const struct emu *emu, struct nl_msg *answer, const struct resource_kind *kind,
                      const void *element)
{
    struct nlattr *entry = nla_nest_start(answer, kind->entry);
    pid_t pid =
        is_ids(kind) ? ((const struct cm_entry *)element)->pid : ((const struct object_entry *)element)->pid;

    kind->describe(answer, hca_get_tables(emu->hca), element);
    if (pid)
        nla_put_u32(answer, RDMA_NLDEV_ATTR_RES_PID, (uint32_t)pid);
    else
        nla_put_string(answer, RDMA_NLDEV_ATTR_RES_KERN_NAME, "fauxband");
    nla_nest_end(answer, entry);
}

static bool is_on_port(const struct resource_kind *kind, const void *element, uint32_t port_number)
{
    const struct object_entry *object = element;
    struct ibv_qp_attr attr;

    if (port_number && is_ids(kind))
        return ((const struct cm_entry *)element)->port_number == port_number;
    return !port_number || kind->command != RDMA_NLDEV_CMD_RES_QP_GET ||
           (hca_query_qp(object->context, object->handle, &attr) == 0 && attr.port_num == port_number);
}

int netlink_list_resources(const struct emu *emu, struct request *request, uint32_t adapter,
                           uint32_t port_number)
{
    const struct resource_kind *kind = kinds;

    while (kind->command != RDMA_NL_GET_OP(netlink_question(request)->nlmsg_type))
        if (++kind == kinds + G_N_ELEMENTS(kinds))
            return -EOPNOTSUPP;
    /* Refused one object, the command asks for all and picks it out. */
    if (!netlink_is_dump(request))
        return -EOPNOTSUPP;
    if (adapter == TOPO_NONE)
        return -EINVAL;

    g_autoptr(GArray) entries = list(emu, adapter, kind);
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (size_t i = 0; i < entries->len; i++) {
        void *element = entries->data + i * g_array_get_element_size(entries);
        if (is_on_port(kind, element, port_number))
            g_ptr_array_add(chosen, element);
    }
    for (size_t i = 0; i < chosen->len;) {
        if (request->out_bytes + MESSAGE_MAX_BYTES + ENTRY_MAX_BYTES > CALL_MAX_BYTES)
            return -EMSGSIZE;
        struct nl_msg *answer = netlink_begin_about(emu, request, adapter);
        struct nlattr *table = nla_nest_start(answer, kind->table);
        while (i < chosen->len && nlmsg_hdr(answer)->nlmsg_len + ENTRY_MAX_BYTES <= MESSAGE_MAX_BYTES)
            add_entry(emu, answer, kind, chosen->pdata[i++]);
        nla_nest_end(answer, table);
        netlink_end(request, answer);
    }
    return 0;
}
