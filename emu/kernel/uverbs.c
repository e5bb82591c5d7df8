/* Opening a device, and the table of commands. */
#include "emu/kernel/uverbs.h"

#include "emu/cm/cm.h"
#include "emu/kernel/failing_calls.h"
#include "emu/kernel/uverbs_private.h"
#include "fabric/base/input_error.h"

enum command_flag {
    WORKS_WHEN_REMOVED = 1 << 0, /* A program must be able to clean up after its adapter has gone. */
    WORKS_WITHOUT_CONTEXT = 1 << 1,
};

struct command_row {
    command_handler *handle;
    size_t min_bytes;
    const char *name;
    unsigned flags;
};

#define CLASSIC(number, name, flags)                                                                         \
    [IB_USER_VERBS_CMD_##number] = {uverbs_##name, sizeof(struct ib_uverbs_##name), #name, flags}
#define EXTENDED(number, name, bytes)                                                                        \
    [UVERBS_EXTENDED | IB_USER_VERBS_EX_CMD_##number] = {uverbs_##name, bytes, #name}

/* The guest core itself answers POST_SEND, REQ_NOTIFY_CQ and CREATE_COMP_CHANNEL. */
static const struct command_row commands[UVERBS_OPS] = {
    CLASSIC(GET_CONTEXT, get_context, WORKS_WITHOUT_CONTEXT),
    CLASSIC(QUERY_DEVICE, query_device, 0),
    CLASSIC(QUERY_PORT, query_port, 0),
    CLASSIC(ALLOC_PD, alloc_pd, 0),
    CLASSIC(DEALLOC_PD, dealloc_pd, WORKS_WHEN_REMOVED),
    CLASSIC(REG_MR, reg_mr, 0),
    CLASSIC(DEREG_MR, dereg_mr, WORKS_WHEN_REMOVED),
    CLASSIC(ALLOC_MW, alloc_mw, 0),
    CLASSIC(DEALLOC_MW, dealloc_mw, WORKS_WHEN_REMOVED),
    CLASSIC(CREATE_AH, create_ah, 0),
    CLASSIC(DESTROY_AH, destroy_ah, WORKS_WHEN_REMOVED),
    CLASSIC(CREATE_CQ, create_cq, 0),
    CLASSIC(RESIZE_CQ, resize_cq, 0),
    CLASSIC(DESTROY_CQ, destroy_cq, WORKS_WHEN_REMOVED),
    CLASSIC(CREATE_SRQ, create_srq, 0),
    [IB_USER_VERBS_CMD_CREATE_XSRQ] = {uverbs_create_xsrq, sizeof(struct ib_uverbs_create_xsrq),
                                       "create_srq"},
    CLASSIC(MODIFY_SRQ, modify_srq, 0),
    CLASSIC(QUERY_SRQ, query_srq, 0),
    CLASSIC(DESTROY_SRQ, destroy_srq, WORKS_WHEN_REMOVED),
    CLASSIC(CREATE_QP, create_qp, 0),
    CLASSIC(MODIFY_QP, modify_qp, 0),
    CLASSIC(QUERY_QP, query_qp, 0),
    CLASSIC(DESTROY_QP, destroy_qp, WORKS_WHEN_REMOVED),
    CLASSIC(ATTACH_MCAST, attach_mcast, 0),
    CLASSIC(DETACH_MCAST, detach_mcast, WORKS_WHEN_REMOVED),
    EXTENDED(QUERY_DEVICE, query_device, sizeof(struct ib_uverbs_ex_query_device)),
    EXTENDED(CREATE_CQ, create_cq, offsetof(struct ib_uverbs_ex_create_cq, flags)),
    EXTENDED(CREATE_QP, create_qp, offsetof(struct ib_uverbs_ex_create_qp, create_flags)),
    EXTENDED(MODIFY_QP, modify_qp, sizeof(struct ib_uverbs_modify_qp)),
};

static struct uverbs *uverbs_of(struct service *service)
{
    return container_of(service, struct uverbs, service);
}

/* The verbs that open a file, and so are not in the table. */
#define OPEN_DEVICE "open_device"
#define CREATE_CHANNEL "create_comp_channel"

static bool check_fault(struct fault_handler *handler, const struct fault *fault, GError **error)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    g_ptr_array_add(names, OPEN_DEVICE);
    g_ptr_array_add(names, CREATE_CHANNEL);
    for (const struct command_row *row = commands; row < commands + UVERBS_OPS; row++)
        if (row->name && !g_ptr_array_find_with_equal_func(names, row->name, g_str_equal, nullptr))
            g_ptr_array_add(names, (char *)row->name);
    cm_admit_fault(container_of(handler, struct uverbs, fault_handler)->emu->cm, fault->spec.word, names);
    if (!fault->spec.word || g_ptr_array_find_with_equal_func(names, fault->spec.word, g_str_equal, nullptr))
        return true;

    g_ptr_array_add(names, nullptr);
    g_autofree char *list = g_strjoinv(", ", (char **)names->pdata);
    return input_error(error, "there is no control verb called '%s'; there are %s", fault->spec.word, list);
}

static int64_t on_call(struct service *service, struct request *request)
{
    struct uverbs *uverbs = uverbs_of(service);
    struct uverbs_file *file = request->file ? request->file->state : nullptr;
    const struct command_row *row = &commands[request->op % UVERBS_OPS];
    alignas(8) char in[UVERBS_CORE_MAX_BYTES] = {};

    if (!row->handle)
        return -EOPNOTSUPP;
    if (!file || !file->context || (!file->has_context && !(row->flags & WORKS_WITHOUT_CONTEXT)))
        return -EINVAL;
    if (request->in_bytes < row->min_bytes)
        return -ENOSPC;
    if (fabric_node(&uverbs->emu->arena, file->node)->removed && !(row->flags & WORKS_WHEN_REMOVED))
        return -EIO;
    int error = injected_error(uverbs->emu, request, row->name);
    if (error)
        return error;

    struct uverbs_reply *reply = memset(request->out, 0, sizeof(*reply));
    memcpy(in, request->in, MIN(request->in_bytes, sizeof(in)));
    hca_set_caller(file->context, request->caller->process);
    error = row->handle(&(struct command){uverbs, file, file->context, hca_get_tables(uverbs->emu->hca),
                                          request, in, request->op & UVERBS_EXTENDED, reply});
    request->out_bytes = offsetof(struct uverbs_reply, core) + reply->core_bytes;
    return error;
}

static int open_channel(struct emu *emu, struct request *request, struct uverbs_file *file)
{
    int reader = hca_open_channel(emu->hca, request->file->id, &file->channel);

    if (reader >= 0)
        request_reply_fd(request, reader, true);
    return MIN(reader, 0);
}

static int open_device(struct emu *emu, struct request *request, uint32_t adapter, struct uverbs_file *file)
{
    const struct topo_host *host = &emu->topology->hosts[request->caller->process->host];

    if (adapter >= host->adapter_count || fabric_node(&emu->arena, host->adapters[adapter])->removed)
        return -ENXIO;
    file->node = host->adapters[adapter];
    file->context = hca_open(emu->hca, file->node);
    *(struct uverbs_opened *)request->out = (struct uverbs_opened){hca_context_id(file->context), file->node};
    request->out_bytes = sizeof(struct uverbs_opened);
    return 0;
}

static int on_open(struct service *service, struct request *request)
{
    const struct uverbs_open *open = request_input(request, struct uverbs_open);
    struct emu *emu = uverbs_of(service)->emu;
    struct uverbs_file file = {};

    if (!open)
        return -EINVAL;
    int error = injected_error(emu, request, open->is_channel ? CREATE_CHANNEL : OPEN_DEVICE);
    if (error)
        return error;
    error = open->is_channel ? open_channel(emu, request, &file)
                             : open_device(emu, request, open->adapter, &file);
    if (!error)
        request->file->state = g_memdup2(&file, sizeof(file));
    return error;
}

static void on_release(struct service *service, struct file *opened)
{
    struct uverbs_file *file = opened->state;

    g_clear_pointer(&file->context, hca_close);
    g_clear_pointer(&file->channel, hca_close_channel);
    g_free(file);
}

struct uverbs *uverbs_new(struct emu *emu)
{
    struct uverbs *uverbs = g_new(struct uverbs, 1);

    *uverbs = (struct uverbs){{on_open, on_call, on_release}, emu, provider_make_cq_ring(&emu->arena)};
    service_register(emu, SERVICE_UVERBS, &uverbs->service);
    uverbs->fault_handler.check = check_fault;
    faults_handle(emu->faults, FAULT_FAIL_CALL, &uverbs->fault_handler);
    faults_handle(emu->faults, FAULT_MEMLOCK, &uverbs->fault_handler);
    faults_handle(emu->faults, FAULT_PATH_MTU, &uverbs->fault_handler);
    return uverbs;
}

void uverbs_free(struct uverbs *uverbs)
{
    g_free(uverbs);
}
