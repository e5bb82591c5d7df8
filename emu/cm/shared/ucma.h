/*
 * What the two halves of /dev/infiniband/rdma_cm share. A connection takes some thirty commands, so few of
 * them wait for the server: events and the answers to queries are read from the arena, and a command that
 * cannot fail is left in a ring there. Each call on the file first runs what is in that ring.
 *
 * As on Linux, only the process that opened a channel can use it. It holds the channel's lock during a call,
 * so the server can then rearrange the events.
 */
#pragma once

#include "emu/cm/shared/address.h"

#include <rdma/rdma_cma.h>
#include <rdma/rdma_cma_abi.h>
#include <stdatomic.h>

#define UCMA_NO_HANDLE UINT32_MAX
#define UCMA_CLOSED (UINT32_C(1) << 31)

enum {
    UCMA_HANDLES = 1 << 20,
    UCMA_EVENT_SLOTS = 32,
    UCMA_COMMAND_SLOTS = 16,
};

enum ucma_op {
    UCMA_CATCH_UP, /* Runs the posted commands, and refills the event ring. */
    /*
     * The same, then a struct ucma_command. JOIN returns the group's handle. DESTROY_ID, LEAVE_MCAST and
     * MIGRATE_ID return how many events they took out of the ring, each of which has a token to take back.
     */
    UCMA_EXECUTE,
    UCMA_TRY_FAULTS, /* Counts a struct ucma_command, and returns the error that a fault gives it, or 0. */
};

/* The reply to OP_OPEN: offsets in the arena. */
struct ucma_opened {
    uint64_t rings, objects;
    uint64_t may_fail; /* An atomic word, with a bit for each command that needs UCMA_TRY_FAULTS first. */
};

/* The command behind rdma_write_cm_event() and rdma_resolve_addrinfo(), which older headers lack. */
enum {
    UCMA_WRITE_EVENT = UCMA_CMD_JOIN_MCAST + 2,
    UCMA_EVENT_USER = RDMA_CM_EVENT_TIMEWAIT_EXIT + 3,
    UCMA_EVENT_INTERNAL,
};

/* As much of it as Linux uses. */
struct ucma_abi_write_event {
    struct ucma_abi_cmd_hdr header;
    uint32_t id, reserved, event, status;
    uint64_t argument;
};

struct ucma_command {
    uint32_t handle;
    union {
        struct ucma_abi_cmd_hdr header;
        struct ucma_abi_create_id create_id;
        struct ucma_abi_destroy_id destroy_id;
        struct ucma_abi_bind_ip bind_ip;
        struct ucma_abi_bind bind;
        struct ucma_abi_resolve_ip resolve_ip;
        struct ucma_abi_resolve_addr resolve_addr;
        struct ucma_abi_resolve_route resolve_route;
        struct ucma_abi_query query;
        struct ucma_abi_connect connect;
        struct ucma_abi_listen listen;
        struct ucma_abi_accept accept;
        struct ucma_abi_reject reject;
        struct ucma_abi_disconnect disconnect;
        struct ucma_abi_init_qp_attr init_qp_attr;
        struct ucma_abi_notify notify;
        struct ucma_abi_join_ip_mcast join_ip_mcast;
        struct ucma_abi_join_mcast join_mcast;
        struct ucma_abi_get_event get_event;
        struct ucma_abi_write_event write_event;
        struct ucma_abi_migrate_id migrate_id; /* `fd` becomes that file's id. */
        struct {
            struct ucma_abi_set_option set_option;
            union {
                uint8_t byte;
                int32_t flag;
                struct ibv_path_record path;
            } option;
        };
    };
};

/* The commands that cannot fail in an identifier's present state, given valid arguments. */
enum ucma_sure {
    UCMA_SURE_RESOLVE_ROUTE = 1 << 0,
    UCMA_SURE_CONNECT = 1 << 1,
    UCMA_SURE_ACCEPT = 1 << 2,
    UCMA_SURE_ESTABLISH = 1 << 3, /* An ACCEPT with no parameters. */
    /* These two stay true whatever commands are on their way. */
    UCMA_SURE_DISCONNECT = 1 << 4,
    UCMA_SURE_DESTROY = 1 << 5,
};

/* All that a program can ask about an identifier. */
struct ucma_view {
    uint32_t file;    /* Its channel's id; 0 if there is no such identifier. */
    uint32_t handled; /* How many of its posted commands have run. */
    int32_t error;    /* For any command but DESTROY_ID. */
    uint16_t port_space;
    uint8_t sure;
    uint8_t private_room; /* For a sure CONNECT or ACCEPT. */
    __be64 node_guid;     /* 0 with no device. */
    uint32_t device_index;
    uint8_t port_number;
    struct cm_route route;
    struct ib_uverbs_qp_attr qp;
    int32_t qp_masks[IBV_QPS_ERR + 1]; /* What of `qp` goes with a move to each state, or a negative errno. */
};

/* An identifier or a multicast membership, by handle. */
struct ucma_object {
    /* Its events, read or not. The program adds UCMA_CLOSED to destroy it, and then no more come. */
    _Atomic uint32_t queued;
    uint32_t reported, posted; /* The program's counts. */
    _Atomic uint32_t version;  /* Odd while the server writes the view. */
    struct ucma_view view;
};

struct ucma_event {
    uint32_t id, group; /* The handles that it counts for. */
    struct ucma_abi_event_resp response;
};

/* Indices run freely. */
struct ucma_rings {
    _Atomic uint32_t spare; /* A handle for the next CREATE_ID, or UCMA_NO_HANDLE. */
    _Atomic uint32_t command_head, command_tail;
    _Atomic bool rung; /* The server has been told of the posted commands. */
    _Atomic uint32_t event_head, event_tail;
    _Atomic bool overflowing; /* More events wait for room. */
    struct ucma_command commands[UCMA_COMMAND_SLOTS];
    struct ucma_event events[UCMA_EVENT_SLOTS];
};
