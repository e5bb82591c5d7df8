/* The server as an executor of transactions, and its help to the guests that are. */
#include "emu/hca/qp.h"
#include "emu/seeded/seeded.h"
#include "emu/server/service.h"

#include <errno.h>

static struct hca *hca_of(struct executor *executor)
{
    return container_of(executor, struct hca, executor);
}

static void wait_for_guard(struct executor *executor, uint32_t place, unsigned *turns)
{
    guard_evict_holder(hca_of(executor), place);
}

static void resume(struct executor *executor)
{
    g_assert_not_reached();
}

static const struct peer *peer_get(struct executor *executor, uint32_t id)
{
    struct hca *hca = hca_of(executor);
    const struct process *process = process_find(hca->emu, id);

    if (!process || process->memory_fd < 0)
        return nullptr;
    hca->peer = (struct peer){process->memory_fd, process->pid, process->canary};
    return &hca->peer;
}

static void peer_put(struct executor *executor, const struct peer *peer)
{
}

static void notify(struct executor *executor, uint32_t slot)
{
    cq_notify(slots_get(&hca_of(executor)->cqs, slot));
}

static void watch(struct executor *executor, uint32_t slot)
{
    struct hca_cq *cq = slots_get(&hca_of(executor)->cqs, slot);

    if (cq)
        cq_watch(cq);
}

static void delivered(struct executor *executor, uint32_t id, const struct completion *completion)
{
    struct emu *emu = hca_of(executor)->emu;
    const struct process *process = emu->seeded ? process_find(emu, id) : nullptr;
    /* A mere acknowledgement can wait a little for the answer, which spares two switches. */
    bool brings_data =
        !completion || (completion->opcode != IBV_WC_SEND && completion->opcode != IBV_WC_RDMA_WRITE);

    if (process)
        seeded_touch(emu->seeded, process->host, brings_data ? 0 : NS_PER_US);
}

static bool copy(struct executor *executor, const struct peer *peer, enum copy_mode mode,
                 const struct spans *local, const struct spans *remote, size_t bytes)
{
    struct seeded *seeded = hca_of(executor)->emu->seeded;

    return seeded && seeded_copy(seeded, peer->memory_fd, mode, local, remote, bytes);
}

static int64_t join(struct hca *hca, struct request *request)
{
    struct caller *caller = request->caller;

    if (caller->state[SERVICE_HCA])
        return -EALREADY;
    caller->state[SERVICE_HCA] = guest_executor_new(hca, caller->process->id, caller->tid, request->out);
    request->out_bytes = sizeof(struct join_reply);
    return caller->state[SERVICE_HCA] ? 0 : -ENOMEM;
}

static int64_t reply_fd(struct request *request, int fd)
{
    if (fd < 0)
        return -ENOENT;
    request_reply_fd(request, fd, false);
    return 0;
}

static int64_t introduce_peer(struct hca *hca, struct request *request, uint32_t process)
{
    const struct peer *peer = peer_get(&hca->executor, process);

    if (!peer)
        return -ESRCH;
    memcpy(request->out, peer, sizeof(*peer));
    request->out_bytes = sizeof(*peer);
    return reply_fd(request, peer->memory_fd);
}

static int64_t on_call(struct service *service, struct request *request)
{
    struct hca *hca = container_of(service, struct hca, service);
    const uint32_t *argument = request_input(request, uint32_t);

    if (!argument)
        return -EINVAL;
    switch ((enum hca_op)request->op) {
    case HCA_JOIN:
        return join(hca, request);
    case HCA_DOORBELL:
        hca_ring_doorbell(hca, *argument);
        return 0;
    case HCA_WATCH:
        watch(&hca->executor, *argument);
        return 0;
    case HCA_EVICT:
        guard_evict_holder(hca, *argument);
        return 0;
    case HCA_RESUME:
        if (request->caller->state[SERVICE_HCA])
            guest_executor_resume(hca, request->caller->state[SERVICE_HCA]);
        return 0;
    case HCA_PEER:
        return introduce_peer(hca, request, *argument);
    case HCA_CHANNEL:
        return reply_fd(request, channel_writer(hca, *argument));
    }
    return -EINVAL;
}

static void on_caller_gone(struct service *service, struct caller *caller)
{
    guest_executor_free(container_of(service, struct hca, service), caller->state[SERVICE_HCA]);
}

void executor_init(struct hca *hca)
{
    static const struct executor_ops ops = {wait_for_guard, resume, peer_get,  peer_put,
                                            notify,         watch,  delivered, copy};

    hca->executor.ops = &ops;
    hca->executor.tables = hca->tables;
    hca->executor.intent = g_new0(struct intent, 1);
    hca->executor.id = HOLDER_SERVER;
    hca->executor.process = PROCESS_HERE;
    hca->service = (struct service){.call = on_call, .caller_gone = on_caller_gone};
    service_register(hca->emu, SERVICE_HCA, &hca->service);
}
