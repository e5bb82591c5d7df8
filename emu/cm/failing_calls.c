/* The calls of librdmacm that a `fail` fault can strike. Reading an event, and the queries after it, never
 * fail. */
#include "emu/kernel/failing_calls.h"

#include "emu/cm/cm_private.h"

#define CREATE_CHANNEL "rdma_create_event_channel"
#define ESTABLISH "rdma_establish"

static const char *const verbs[] = {
    [UCMA_CMD_CREATE_ID] = "rdma_create_id",
    [UCMA_CMD_DESTROY_ID] = "rdma_destroy_id",
    [UCMA_CMD_BIND_IP] = "rdma_bind_addr",
    [UCMA_CMD_BIND] = "rdma_bind_addr",
    [UCMA_CMD_RESOLVE_IP] = "rdma_resolve_addr",
    [UCMA_CMD_RESOLVE_ADDR] = "rdma_resolve_addr",
    [UCMA_CMD_RESOLVE_ROUTE] = "rdma_resolve_route",
    [UCMA_CMD_CONNECT] = "rdma_connect",
    [UCMA_CMD_LISTEN] = "rdma_listen",
    [UCMA_CMD_ACCEPT] = "rdma_accept",
    [UCMA_CMD_REJECT] = "rdma_reject",
    [UCMA_CMD_DISCONNECT] = "rdma_disconnect",
    [UCMA_CMD_INIT_QP_ATTR] = "rdma_init_qp_attr",
    [UCMA_CMD_SET_OPTION] = "rdma_set_option",
    [UCMA_CMD_NOTIFY] = "rdma_notify",
    [UCMA_CMD_JOIN_IP_MCAST] = "rdma_join_multicast",
    [UCMA_CMD_JOIN_MCAST] = "rdma_join_multicast",
    [UCMA_CMD_LEAVE_MCAST] = "rdma_leave_multicast",
    [UCMA_CMD_MIGRATE_ID] = "rdma_migrate_id",
};

/* Has programs ask before each command of this verb, or with nullptr of any. */
static void watch_verb(struct cm *cm, const char *verb)
{
    _Atomic uint32_t *may_fail = arena_at(&cm->emu->arena, cm->may_fail);

    for (unsigned command = 0; command < G_N_ELEMENTS(verbs); command++)
        if (verbs[command] && (!verb || g_str_equal(verb, verbs[command])))
            *may_fail |= 1U << command;
}

void cm_admit_fault(struct cm *cm, const char *verb, GPtrArray *names)
{
    g_ptr_array_add(names, CREATE_CHANNEL);
    for (unsigned command = 0; command < G_N_ELEMENTS(verbs); command++)
        if (verbs[command] && !g_ptr_array_find_with_equal_func(names, verbs[command], g_str_equal, nullptr))
            g_ptr_array_add(names, (char *)verbs[command]);
    g_ptr_array_add(names, ESTABLISH);
    if (verb)
        watch_verb(cm, g_str_equal(verb, ESTABLISH) ? verbs[UCMA_CMD_ACCEPT] : verb);
}

int cm_try_faults_on_open(struct cm *cm, const struct request *request)
{
    /* A seeded run counts every call, for `explore` to fail in turn. */
    if (cm->emu->seeded)
        watch_verb(cm, nullptr);
    return injected_error(cm->emu, request, CREATE_CHANNEL);
}

int cm_try_faults(struct cm *cm, const struct request *request, const struct ucma_command *command)
{
    const char *verb = command->header.cmd < G_N_ELEMENTS(verbs) ? verbs[command->header.cmd] : nullptr;

    if (command->header.cmd == UCMA_CMD_ACCEPT && !command->accept.conn_param.valid)
        verb = ESTABLISH;
    return verb ? injected_error(cm->emu, request, verb) : 0;
}
