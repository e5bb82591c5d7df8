/* Shared by rdma_cm's own files. Functions for commands return 0 or the negative errno that Linux gives. */
#pragma once

#include "emu/cm/cm.h"
#include "emu/cm/message.h"
#include "emu/cm/shared/ucma.h"
#include "emu/kernel/hosts.h"
#include "emu/kernel/mad_sa.h"
#include "emu/kernel/shared/adapter.h"
#include "emu/server/service.h"
#include "fabric/base/rng.h"

struct cm {
    struct emu *emu;
    const struct host_table *hosts;
    struct service service;
    struct mad_agent agent;
    struct fabric_observer observer;
    struct rng rng;

    uint64_t objects;     /* The arena's UCMA_HANDLES of struct ucma_object. */
    uint64_t may_fail;    /* See struct ucma_opened. */
    GPtrArray *ids;       /* By handle. nullptr for a free handle, or a membership's. */
    GArray *free_handles; /* Of uint32_t. */
    GHashTable *groups;   /* By handle. */

    GHashTable *bindings; /* A set of struct cm_binding. */
    GHashTable *by_local_id;
    GHashTable *by_remote_id, *by_remote_qpn; /* Keyed by struct cm_peer. */
    uint32_t last_local_id;
    GQueue early_requests;
};

struct cm_channel {
    struct cm *cm;
    struct file *file;
    struct ucma_rings *rings;
    GQueue ids;
    GQueue in_ring, waiting; /* Of struct cm_event: the first holds what the ring does. */
    uint32_t event_tail, command_tail;
    struct cm_id *spare;
};

enum id_state {
    ID_IDLE,
    ID_ADDRESS_BOUND,
    ID_LISTEN,
    ID_ADDRESS_QUERY,
    ID_ADDRESS_RESOLVED,
    ID_ROUTE_QUERY,
    ID_ROUTE_RESOLVED,
    ID_CONNECT,
    ID_DISCONNECT,
    ID_DEVICE_REMOVED,
};

/* Sections 12.9.5 and 12.9.6, but an MRA changes only a timeout here, and so has no states of its own. */
enum connection_state {
    CONNECTION_IDLE,
    CONNECTION_REQ_SENT,
    CONNECTION_REQ_RECEIVED,
    CONNECTION_REP_SENT,
    CONNECTION_REP_RECEIVED,
    CONNECTION_ESTABLISHED,
    CONNECTION_DREQ_SENT,
    CONNECTION_DREQ_RECEIVED,
    CONNECTION_TIMEWAIT,
    CONNECTION_SIDR_SENT,
    CONNECTION_SIDR_RECEIVED,
};

/* A communication id or a QP number of another adapter, as known to one host. */
struct cm_peer {
    uint64_t guid;
    uint32_t host, number;
};

struct cm_connection {
    enum connection_state state;
    struct mad_address address;
    struct mad_request request;
    struct timer timewait;
    uint64_t tid, service_id, timeout_ns;
    uint32_t local_id, local_qpn, send_psn;
    struct cm_peer remote_id, remote_qpn;
    bool peer_listed, postponed, disconnect_wanted;
    uint8_t transport, max_retries, ack_timeout;
    uint8_t responder_resources, initiator_depth, retry_count, rnr_retry_count;
};

struct cm_id {
    struct cm *cm;
    uint32_t host;
    enum id_state state;
    uint16_t port_space;
    uint8_t qp_type;

    struct cm_channel *channel;
    GList in_channel;
    uint64_t uid; /* The program's name for it. 0 until a request is accepted, and then it gets no events. */
    uint32_t handle, handled;
    GQueue events;                 /* Unread. */
    struct cm_event *announcement; /* Its listener's event about it, until that is known to be read. */
    uint32_t backlog;
    int missed_rejection; /* The reason of one that came while it had no uid. */

    uint32_t port; /* A fabric port, or IB_NONE. */
    struct cm_route route;
    struct cm_binding *binding;
    GList in_binding;
    bool named_port; /* The program chose or may know its port number. */

    bool reuse_address, family_only, family_only_set, ack_timeout_set;
    uint8_t type_of_service, ack_timeout;
    uint32_t qkey, receive_psn;

    struct timer resolver;
    uint64_t resolve_by_ns;
    struct sa_query path_query;
    struct cm_connection connection;
    GQueue groups;
};

/* One multicast membership. */
struct cm_group {
    struct cm_id *id;
    uint64_t uid;
    uint32_t handle;
    struct sa_member member;
};

/* cm.c */

/* UCMA_NO_HANDLE, and nullptr, when the run has all that it can. */
uint32_t cm_handle_take(struct cm *cm);
void cm_handle_release(struct cm *cm, uint32_t handle);
struct cm_id *cm_id_new(struct cm_channel *channel);
void cm_id_move(struct cm_id *id, struct cm_channel *channel);
/* Returns how many events left the ring, as do the other functions that withdraw some. */
unsigned cm_id_free(struct cm_id *id);

/* Says in the journal why something failed on that host. */
[[gnu::format(printf, 3, 4)]] void cm_explain(struct cm *cm, uint32_t host, const char *format, ...);

static inline struct ucma_object *cm_object(const struct cm *cm, uint32_t handle)
{
    return (struct ucma_object *)arena_at(&cm->emu->arena, cm->objects) + handle;
}

static inline const struct port_info *cm_port(const struct cm *cm, uint32_t port)
{
    return fabric_port(&cm->emu->arena, port);
}

static inline const struct topo_node *cm_adapter(const struct cm *cm, uint32_t port)
{
    return &cm->emu->topology->nodes[cm->emu->topology->ports[port].node];
}

static inline bool cm_is_removed(const struct cm *cm, uint32_t port)
{
    return fabric_node(&cm->emu->arena, cm_port(cm, port)->node)->removed;
}

/* commands.c */

extern const struct service cm_service;

/* events.c */

/* Updates the view and queues the event, in which it sets `uid` and `id`. `group` may be nullptr. */
void cm_report(struct cm_id *id, struct cm_group *group, struct ucma_abi_event_resp *event);
void cm_report_status(struct cm_id *id, enum rdma_cm_event_type type, int status);
void cm_report_request(struct cm_id *listener, struct cm_id *child, struct ucma_abi_event_resp *event);

/* Forgets the events that the program has read, and fills the ring. */
void cm_events_advance(struct cm_channel *channel);

/* Drops unread events, only the group's if one is given. Unread requests take their identifiers along. */
unsigned cm_events_withdraw(struct cm_id *id, const struct cm_group *group);
unsigned cm_events_migrate(struct cm_id *id, struct cm_channel *to);

/* view.c */

void cm_publish(struct cm_id *id);
void cm_unpublish(struct cm_id *id);

/* path.c */

/* The address's place in the port's table, or -1. */
int cm_find_gid(const struct cm *cm, uint32_t port, const union ibv_gid *gid);

/* Where the path leads. Fails if the port lacks its source GID or its partition. */
int cm_path_address(const struct cm *cm, uint32_t port, const struct ibv_path_record *path,
                    struct mad_address *address);
struct ib_uverbs_ah_attr cm_address_handle(const struct cm *cm, const struct mad_address *address,
                                           uint8_t rate);

/* The path that a request describes, as its receiver needs it. */
struct ibv_path_record cm_reverse_path(const struct cm *cm, const struct cm_message *request,
                                       const struct mad_address *from);
void cm_describe_path(const struct ibv_path_record *path, struct cm_message *request);

/* bind.c */

/* Whether it is the wildcard or a loopback address: neither names a device. */
bool cm_address_is_any(const struct cm *cm, const union cm_address *address);
const struct host_interface *cm_address_interface(const struct cm *cm, const union cm_address *address);
/* The GID through which the interface is reached. */
union ibv_gid cm_interface_gid(const struct cm *cm, const struct host_interface *interface);
/* Ties the identifier to the interface's port, with that port's GID and partition. */
void cm_attach(struct cm_id *id, const struct host_interface *interface);
/* The same for the port of ours that has this GID, or with `or_subnet` one in its subnet. */
int cm_attach_by_gid(struct cm_id *id, const struct sockaddr_ib *address, bool or_subnet);

GHashTable *cm_bindings_new(void);
int cm_bind(struct cm_id *id, const union cm_address *address);
void cm_unbind(struct cm_id *id);
int cm_listen(struct cm_id *id, uint32_t backlog);
/* Whether the service's port is bound, but by nothing that listens or connects yet. */
bool cm_may_listen_soon(struct cm *cm, uint32_t port, uint64_t service_id);
/* `address` is the IP address that was asked for, if the request has one. */
struct cm_id *cm_find_listener(struct cm *cm, uint32_t port, uint64_t service_id,
                               const union cm_address *address);

/* resolve.c */

int cm_resolve_address(struct cm_id *id, const union cm_address *source, const union cm_address *destination,
                       uint32_t timeout_ms);
int cm_resolve_route(struct cm_id *id, uint32_t timeout_ms);
int cm_set_path(struct cm_id *id, const struct ibv_path_record *path);
void cm_resolve_cancel(struct cm_id *id);

/* ip_header.c: annex A11's header, which starts a request's private data unless the addresses are AF_IB. */

size_t cm_ip_header_bytes(sa_family_t family);
void cm_ip_header_write(const struct cm *cm, const struct cm_route *route, uint8_t *private_data);
/* Fills in the addresses as the receiver sees them. False if there is no such header. */
bool cm_ip_header_read(const struct cm *cm, const struct cm_message *request, struct cm_route *route);

/* connection.c */

int cm_connect(struct cm_id *id, const struct ucma_abi_connect *command);
int cm_accept(struct cm_id *id, const struct ucma_abi_accept *command);
int cm_reject(struct cm_id *id, enum cm_reject_reason reason, const void *private_data, size_t bytes);
int cm_disconnect(struct cm_id *id);
int cm_notify(struct cm_id *id, enum ibv_event_type event);
/* Tells the peer what it must know, and forgets the connection. */
void cm_abandon(struct cm_id *id);

/* How much private data the identifier's next CONNECT or ACCEPT can carry. */
size_t cm_private_room(const struct cm_id *id);
/* 0 if an IPoIB identifier's port has not joined the broadcast group. */
uint32_t cm_qkey(const struct cm_id *id);

/* exchange.c: what sending and receiving have in common. */

/* Linux rounds these exponents to a power of two milliseconds. */
static inline uint64_t cm_time_ns(unsigned exponent)
{
    return NS_PER_MS << (MAX(MIN(exponent, 31), 8) - 8);
}

/* The exponent of the ACK timeout for twice a packet's lifetime plus the adapter's delay. */
uint8_t cm_ack_timeout(unsigned ack_delay, unsigned lifetime);

GHashTable *cm_peers_new(void);
void cm_connection_open(struct cm_id *id, const struct mad_address *address);
void cm_connection_close(struct cm_id *id);
/* Makes it known by its peer's communication id, and unless it is UD by its peer's QP number. */
void cm_list_peer(struct cm_id *id);
/* Ends any wait for an answer. The idle and timewait states also forget the peer. */
void cm_enter(struct cm_id *id, enum connection_state state);
void cm_established(struct cm_id *id);
/* Tells the program, once. */
void cm_disconnected(struct cm_id *id, int status);

/* A message that names both ends of the connection. */
struct cm_message cm_message_for(const struct cm_id *id, unsigned attribute);
void cm_send(struct cm *cm, const struct mad_address *address, const struct cm_message *message);
/* Enters the state, and repeats the message for as long as the connection stays there. */
void cm_send_until_answered(struct cm_id *id, const struct cm_message *message, enum connection_state state);
void cm_send_dreq(struct cm_id *id);
/* Answers a repeated message that the program has yet to act on. */
void cm_send_mra(struct cm_id *id, enum cm_subject subject);

/* request.c, receive.c */

void cm_receive(struct mad_agent *agent, const struct mad *mad);
void cm_receive_req_when_due(struct cm *cm, const struct mad_address *from, const struct cm_message *request);
void cm_drop_early_requests(struct cm *cm);
void cm_receive_req(struct cm *cm, const struct mad_address *from, const struct cm_message *request);
void cm_receive_sidr_req(struct cm *cm, const struct mad_address *from, const struct cm_message *request);
/* If the message's QP is in another connection, rejects the message and ends that connection. */
bool cm_refuse_stale(struct cm *cm, const struct mad_address *from, const struct cm_message *message);
void cm_refuse(struct cm *cm, const struct mad_address *from, const struct cm_message *message,
               enum cm_reject_reason reason);
/* An event with a message's parameters, seen from the other side, and its private data from `skip` on. */
struct ucma_abi_event_resp cm_event_from(const struct cm_id *id, enum rdma_cm_event_type type,
                                         const struct cm_message *message, size_t skip);

/* multicast.c */

/* Returns the membership's handle. */
int cm_join(struct cm_id *id, const union cm_address *address, unsigned flags, uint64_t uid);
unsigned cm_leave(struct cm_group *group);

/* failing_calls.c. Each counts a call, and returns the negative errno that a fault gives it, or 0. */

int cm_try_faults_on_open(struct cm *cm, const struct request *request);
int cm_try_faults(struct cm *cm, const struct request *request, const struct ucma_command *command);
