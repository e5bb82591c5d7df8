/* The records for the uverbs device that are not commands of its own. */
#pragma once

#include "emu/kernel/guest/uverbs.h"
#include "tests/fuzz/commands.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>

/* A work request in short, so that most of its bytes matter. */
struct post {
    uint32_t qp;
    uint8_t is_receive, opcode, flags, sge_count;
    struct ibv_sge sges[2];
    uint32_t rkey, immediate;
    uint64_t remote_address;
    uint32_t operands[6]; /* The union of a struct send_wqe. */
};

/* The bytes to write there follow. */
struct scribble {
    uint32_t qp;
    uint16_t is_receive, offset;
};
