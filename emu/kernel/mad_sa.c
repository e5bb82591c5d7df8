#include "emu/kernel/mad_sa.h"

#include "emu/sm/partitions.h"
#include "emu/sm/sm.h"

#include <errno.h>

/* As in Linux, a query's timeout is split among this many tries. */
enum {
    TRIES = 10
};
#define JOIN_TIMEOUT_NS (3 * NS_PER_S)

struct sa_client {
    struct emu *emu;
    struct mad_agent agent;
    struct fabric_observer observer;
    GQueue groups;
};

/* One member's standing with the SA. */
struct sa_group {
    GList link;
    struct sa_client *client;
    struct sa_member *member;
    uint32_t port;
    uint8_t mgid[16], port_gid[16];
    uint8_t join_state;
    bool joined;
    struct sa_query query;
    struct timer failure; /* Reports `error`. */
    int error;
};

static void on_answer(struct mad_request *request, const struct mad *response)
{
    struct sa_query *query = container_of(request, struct sa_query, request);
    const struct umad_sa_packet *packet = response ? response->data : nullptr;
    int error = !packet ? -ETIMEDOUT : packet->mad_hdr.status ? -EINVAL : 0;

    query->done(query, error, error ? nullptr : packet->data);
}

static struct umad_sa_packet new_packet(uint8_t method, uint16_t attribute, uint64_t components)
{
    return (struct umad_sa_packet){{UMAD_BASE_VERSION, UMAD_CLASS_SUBN_ADM, UMAD_SA_CLASS_VERSION, method,
                                    .attr_id = htobe16(attribute)},
                                   .comp_mask = htobe64(components)};
}

static int ask(struct sa_client *client, uint32_t index, struct umad_sa_packet *packet, uint64_t timeout_ns,
               struct sa_query *query)
{
    const struct port_info *port = fabric_port(&client->emu->arena, index);
    struct mad_address address = {index, (uint16_t)MAX(mad_find_pkey(client->emu, index, PKEY_DEFAULT), 0),
                                  .sl = port->sm_sl, .lid = port->sm_lid, .qpn = 1};

    if (!port->sm_lid)
        return -EAGAIN;
    packet->mad_hdr.tid = mad_new_tid(&client->agent);
    if (query) {
        sa_cancel(query);
        query->request = (struct mad_request){MAX(timeout_ns / TRIES, NS_PER_MS), TRIES - 1, on_answer};
    }
    return mad_send(&client->agent, &(struct mad){address, packet, sizeof(*packet)},
                    query ? &query->request : nullptr);
}

int sa_get_path(struct emu *emu, uint32_t port, const struct ibv_path_record *wanted, uint64_t components,
                uint64_t timeout_ns, struct sa_query *query)
{
    struct umad_sa_packet packet = new_packet(UMAD_METHOD_GET, UMAD_SA_ATTR_PATH_REC, components);

    memcpy(packet.data, wanted, sizeof(*wanted));
    return ask(emu->sa_client, port, &packet, timeout_ns, query);
}

void sa_cancel(struct sa_query *query)
{
    mad_cancel(&query->request);
}

static bool is_group(const struct sa_group *group, uint32_t port, const uint8_t mgid[16])
{
    return group->port == port && !group->error && memcmp(group->mgid, mgid, sizeof(group->mgid)) == 0;
}

static void forget(struct sa_group *group)
{
    sa_cancel(&group->query);
    timer_stop(group->client->emu->clock, &group->failure);
    g_queue_unlink(&group->client->groups, &group->link);
    group->member->group = nullptr;
    g_free(group);
}

static void on_failure(struct timer *timer)
{
    struct sa_group *group = container_of(timer, struct sa_group, failure);
    struct sa_member *member = group->member;
    int error = group->error;

    forget(group);
    member->joined(member, error);
}

static void fail(struct sa_group *group, int error)
{
    sa_cancel(&group->query);
    group->error = error;
    timer_start(group->client->emu->clock, &group->failure, 0);
}

static void on_joined(struct sa_query *query, int error, const void *record)
{
    struct sa_group *group = container_of(query, struct sa_group, query);

    if (error) {
        fail(group, error);
        return;
    }
    memcpy(&group->member->record, record, sizeof(group->member->record));
    memcpy(group->mgid, group->member->record.mgid, sizeof(group->mgid));
    group->joined = true;
    group->member->joined(group->member, 0);
}

void sa_join(struct emu *emu, uint32_t port, struct sa_member *member)
{
    struct umad_sa_packet packet = new_packet(UMAD_METHOD_SET, UMAD_SA_ATTR_MCMEMBER_REC, member->components);
    struct sa_group *group = g_new(struct sa_group, 1);

    *group = (struct sa_group){{group},
                               emu->sa_client,
                               member,
                               port,
                               .join_state = member->record.scope_state & 15,
                               .query.done = on_joined,
                               .failure.fire = on_failure};
    memcpy(group->mgid, member->record.mgid, sizeof(group->mgid));
    memcpy(group->port_gid, member->record.portgid, sizeof(group->port_gid));
    g_queue_push_tail_link(&group->client->groups, &group->link);
    member->group = group;
    memcpy(packet.data, &member->record, sizeof(member->record));
    int error = ask(group->client, port, &packet, JOIN_TIMEOUT_NS, &group->query);
    if (error)
        fail(group, error);
}

void sa_leave(struct sa_member *member)
{
    struct sa_group *group = member->group;
    struct umad_sa_packet packet = new_packet(UMAD_SA_METHOD_DELETE, UMAD_SA_ATTR_MCMEMBER_REC,
                                              UMAD_SA_MCM_COMP_MASK_MGID | UMAD_SA_MCM_COMP_MASK_PORT_GID |
                                                  UMAD_SA_MCM_COMP_MASK_JOIN_STATE);

    if (!group)
        return;
    struct umad_sa_mcmember_record record = {.scope_state = group->error ? 0 : group->join_state};
    for (GList *link = group->client->groups.head; link; link = link->next)
        if (link != &group->link && is_group(link->data, group->port, group->mgid))
            record.scope_state &= (uint8_t)~((struct sa_group *)link->data)->join_state;
    memcpy(record.mgid, group->mgid, sizeof(record.mgid));
    memcpy(record.portgid, group->port_gid, sizeof(record.portgid));
    memcpy(packet.data, &record, sizeof(record));
    if (record.scope_state)
        ask(group->client, group->port, &packet, 0, nullptr);
    forget(group);
}

void sa_broadcast_mgid(uint16_t pkey, uint8_t mgid[16])
{
    struct umad_sa_mcmember_record record = broadcast_group(pkey);

    memcpy(mgid, record.mgid, sizeof(record.mgid));
}

bool sa_find_group(struct emu *emu, uint32_t port, const uint8_t mgid[16],
                   struct umad_sa_mcmember_record *record)
{
    uint16_t pkey = (uint16_t)(mgid[4] << 8 | mgid[5]);

    for (GList *link = emu->sa_client->groups.head; link; link = link->next) {
        const struct sa_group *group = link->data;
        if (group->joined && is_group(group, port, mgid)) {
            *record = group->member->record;
            return true;
        }
    }
    /* No IPoIB driver has joined the broadcast group, so what it would know comes from the manager, if ours.
     */
    *record = broadcast_group(pkey);
    if (memcmp(record->mgid, mgid, sizeof(record->mgid)) != 0 || mad_find_pkey(emu, port, pkey) < 0 ||
        fabric_port(&emu->arena, port)->state != PORT_ACTIVE)
        return false;
    record->mtu = MIN(record->mtu, fabric_port(&emu->arena, port)->mtu);
    if (emu->sm)
        sm_find_group(emu->sm, port, mgid, record);
    record->mtu = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, record->mtu);
    record->rate = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, record->rate);
    record->pkt_life = umad_sa_set_rate_mtu_or_life(UMAD_SA_SELECTOR_EXACTLY, record->pkt_life);
    return true;
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct sa_client *client = container_of(observer, struct sa_client, observer);
    bool reset =
        changes & (PORT_CHANGED_LINK | PORT_CHANGED_LID | PORT_CHANGED_REREGISTER | PORT_CHANGED_REMOVED);

    for (GList *link = client->groups.head; link && (reset || changes & PORT_CHANGED_PKEYS);
         link = link->next) {
        struct sa_group *group = link->data;
        if (group->port == port && group->joined && !group->error &&
            (reset || mad_find_pkey(client->emu, port, be16toh(group->member->record.pkey)) < 0))
            fail(group, -ENETRESET);
    }
}

struct sa_client *sa_client_new(struct emu *emu)
{
    struct sa_client *client = g_new0(struct sa_client, 1);

    client->emu = emu;
    client->agent = (struct mad_agent){.port = MAD_ANY_PORT, .rmpp = true};
    client->observer.port_changed = on_port_changed;
    mad_register(emu, &client->agent);
    fabric_observe(emu->fabric, &client->observer);
    return client;
}

void sa_client_free(struct sa_client *client)
{
    mad_unregister(&client->agent);
    g_free(client);
}
