/* A uverbs command on its way to the server, whether the program sent it by write or by ioctl. */
#pragma once

#include <stdint.h>

/* OP_OPEN takes this. A device replies with a struct uverbs_opened, a channel with its pipe. */
struct uverbs_open {
    uint32_t is_channel;
    uint32_t adapter;
};

struct uverbs_opened {
    uint32_t context, node;
};

/* A call's op is the command's number, with this added for an extended one. */
enum {
    UVERBS_EXTENDED = 0x80,
    UVERBS_OPS = 0x100
};

enum {
    UVERBS_CORE_MAX_BYTES = 384,
    UVERBS_DRIVER_MAX_BYTES = 32
};

/* The command's struct from <rdma/ib_user_verbs.h> is the input. A completion channel is named by its file
 * id. */
struct uverbs_reply {
    uint32_t core_bytes, driver_bytes;
    alignas(8) uint8_t driver[UVERBS_DRIVER_MAX_BYTES];
    alignas(8) uint8_t core[UVERBS_CORE_MAX_BYTES];
};
