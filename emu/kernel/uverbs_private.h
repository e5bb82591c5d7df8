#pragma once

#include "emu/hca/hca.h"
#include "emu/kernel/shared/uverbs_calls.h"
#include "emu/server/service.h"
#include "fabric/fault/faults.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>

enum {
    COMPLETION_VECTORS = 8
};

struct uverbs {
    struct service service;
    struct emu *emu;
    uint64_t dummy_cq_ring;
    struct fault_handler fault_handler;
};

/* A device, or a completion channel. */
struct uverbs_file {
    struct hca_context *context;
    uint32_t node;
    bool has_context; /* GET_CONTEXT has come. */
    struct hca_channel *channel;
};

struct command {
    struct uverbs *uverbs;
    struct uverbs_file *file;
    struct hca_context *context;
    const struct hca_tables *tables;
    struct request *request;
    const void *in; /* The command's struct. What the program left out reads as zeroes. */
    bool extended;
    struct uverbs_reply *reply;
};

/* Each yields the zeroed response of that type. */
#define core_response(command, type)                                                                         \
    ((command)->reply->core_bytes = sizeof(type), (type *)(void *)(command)->reply->core)
#define driver_response(command, type)                                                                       \
    ((command)->reply->driver_bytes = sizeof(type), (type *)(void *)(command)->reply->driver)

/* Each returns 0 or a negative errno. */
typedef int command_handler(struct command *command);

command_handler uverbs_get_context, uverbs_query_device, uverbs_query_port;
command_handler uverbs_alloc_pd, uverbs_dealloc_pd, uverbs_reg_mr, uverbs_dereg_mr, uverbs_alloc_mw,
    uverbs_dealloc_mw;
command_handler uverbs_create_ah, uverbs_destroy_ah, uverbs_create_cq, uverbs_resize_cq, uverbs_destroy_cq;
command_handler uverbs_create_srq, uverbs_create_xsrq, uverbs_modify_srq, uverbs_query_srq,
    uverbs_destroy_srq;
command_handler uverbs_create_qp, uverbs_modify_qp, uverbs_query_qp, uverbs_destroy_qp, uverbs_attach_mcast,
    uverbs_detach_mcast;

/* rxe_responses.c: the provider's part of each response. */

uint64_t provider_make_cq_ring(struct arena *arena);
void provider_describe_cq(struct command *command);
void provider_describe_qp(struct command *command, const struct qp *qp);
void provider_describe_srq(struct command *command, uint32_t handle);
void provider_describe_ah(struct command *command, uint32_t handle);
