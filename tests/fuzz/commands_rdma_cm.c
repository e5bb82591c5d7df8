/* The rdma_cm device, and changes to the MADs that its commands make the two adapters exchange. */
#include "emu/cm/shared/ucma.h"
#include "emu/kernel/hosts.h"
#include "emu/kernel/mad.h"
#include "tests/fuzz/commands.h"

#include <fcntl.h>

enum {
    KEPT_MADS = 8,
    MAX_OPTION_BYTES = 256,
    RESPONSE_BYTES = 512,
    PORT = 7471,
};

static int channels[2];
static struct input tampering;
static GPtrArray *sent;

/* A place, and the bits to flip from there on. */
static void tamper(struct packet *packet, struct input *change)
{
    for (size_t at = take_byte(change); change->bytes; at++)
        packet->payload[at % MAD_BYTES] ^= take_byte(change);
}

static void on_sent(struct fabric_observer *observer, uint32_t port, const struct packet *packet)
{
    if (packet->headers.dest_qp != 1 || packet->payload_bytes != MAD_BYTES)
        return;
    if (sent->len == KEPT_MADS)
        g_ptr_array_remove_index(sent, 0);
    g_ptr_array_add(sent, packet_copy(packet));
    ((struct packet *)sent->pdata[sent->len - 1])->source_port = port;
    if (tampering.bytes)
        tamper((struct packet *)packet, &tampering);
}

static struct fabric_observer observer = {.packet_sent = on_sent};

void rdma_cm_start(void)
{
    channels[0] = ucma_open(0, O_NONBLOCK);
    channels[1] = ucma_open(0, O_NONBLOCK);
    tampering.bytes = 0;
    sent = g_ptr_array_new_with_free_func((GDestroyNotify)packet_free);
    fabric_observe(machine->fabric, &observer);
}

void rdma_cm_stop(void)
{
    fabric_unobserve(machine->fabric, &observer);
    g_ptr_array_unref(sent);
}

static void repeat(struct input *record)
{
    struct packet *packet = packet_copy(sent->pdata[sent->len - 1 - take_byte(record) % sent->len]);

    tamper(packet, record);
    fabric_send(machine->fabric, packet->source_port, packet);
}

/* Its value is the end of the record. */
static void supply_option(struct ucma_abi_set_option *option, const struct input *record)
{
    option->optlen %= MAX_OPTION_BYTES;

    void *value = supply_buffer((uint8_t *)option, sizeof(*option),
                                offsetof(struct ucma_abi_set_option, optval), option->optlen);
    if (value)
        take_bytes(&(struct input){record->data + sizeof(*option), record->bytes - sizeof(*option)}, value,
                   option->optlen);
}

static void write_command(int fd, struct input *record)
{
#define RESPONSE(number, name) [UCMA_CMD_##number] = offsetof(struct ucma_abi_##name, response)
    static const size_t responses[] = {
        RESPONSE(CREATE_ID, create_id),
        RESPONSE(DESTROY_ID, destroy_id),
        RESPONSE(QUERY_ROUTE, query),
        RESPONSE(INIT_QP_ATTR, init_qp_attr),
        RESPONSE(GET_EVENT, get_event),
        RESPONSE(JOIN_IP_MCAST, join_ip_mcast),
        RESPONSE(LEAVE_MCAST, destroy_id),
        RESPONSE(MIGRATE_ID, migrate_id),
        RESPONSE(QUERY, query),
        RESPONSE(JOIN_MCAST, join_mcast),
    };
#undef RESPONSE
    size_t bytes = record->bytes;
    void *command = memcpy(buffer_new(bytes), record->data, bytes);
    struct ucma_abi_cmd_hdr header;

    take_bytes(&(struct input){record->data, bytes}, &header, sizeof(header));
    if (header.cmd < G_N_ELEMENTS(responses) && responses[header.cmd])
        supply_buffer(command, bytes, responses[header.cmd], header.out);
    if (header.cmd == UCMA_CMD_SET_OPTION && bytes >= sizeof(struct ucma_abi_set_option))
        supply_option(command, record);
    if (header.cmd == UCMA_CMD_MIGRATE_ID && bytes >= sizeof(struct ucma_abi_migrate_id)) {
        uint32_t *from = &((struct ucma_abi_migrate_id *)command)->fd;

        *from = *from < 2 ? (uint32_t)channels[*from] : *from;
    }
    machine_write(fd, command, bytes);
}

void rdma_cm_act(enum action action, struct input *record)
{
    if (action == CM_TAMPER)
        tampering = *record;
    else if (action != CM_REPEAT)
        write_command(channels[action == CM_WRITE_OTHER], record);
    else if (sent->len)
        repeat(record);
}

#define COMMAND(channel, number, name, ...)                                                                  \
    perform(channel,                                                                                         \
            &(struct ucma_abi_##name){UCMA_CMD_##number,                                                     \
                                      sizeof(struct ucma_abi_##name) - sizeof(struct ucma_abi_cmd_hdr),      \
                                      RESPONSE_BYTES, __VA_ARGS__},                                          \
            sizeof(struct ucma_abi_##name))
#define SERVER CM_WRITE
#define CLIENT CM_WRITE_OTHER

static struct sockaddr_in6 ip_address(uint32_t address)
{
    struct sockaddr_in6 storage = {};

    memcpy(&storage, &(struct sockaddr_in){AF_INET, htobe16(PORT), {htobe32(address)}},
           sizeof(struct sockaddr_in));
    return storage;
}

static struct sockaddr_in6 own_address(unsigned adapter)
{
    return ip_address(host_interface(hosts_table(machine->hosts), 0, adapter)->address);
}

static uint32_t create_id(enum action channel, uint16_t space)
{
    return *(const uint32_t *)COMMAND(channel, CREATE_ID, create_id, 1, 1, space, IBV_QPT_RC);
}

/* Returns its identifier. */
static uint32_t next_event(enum action channel)
{
    perform(WAIT, "\x0b", 1);
    return ((const struct ucma_abi_event_resp *)COMMAND(channel, GET_EVENT, get_event, 1))->id;
}

static void set_option(uint32_t id, uint32_t name, uint32_t bytes)
{
    const struct {
        struct ucma_abi_set_option option;
        uint64_t value;
    } command = {{UCMA_CMD_SET_OPTION, sizeof(command.option) - sizeof(struct ucma_abi_cmd_hdr), 0, 1, id,
                  RDMA_OPTION_ID, name, bytes},
                 1};

    perform(CLIENT, &command, sizeof(command));
}

static void connect_pair(uint16_t space, bool accepts)
{
    const struct ucma_abi_conn_param parameters = {0x20, .private_data_len = 8, .valid = true};
    uint32_t listener = create_id(SERVER, space), client = create_id(CLIENT, space);

    COMMAND(SERVER, BIND_IP, bind_ip, .addr = own_address(0), listener);
    COMMAND(SERVER, LISTEN, listen, listener, 1);
    set_option(client, RDMA_OPTION_ID_REUSEADDR, sizeof(int));
    COMMAND(CLIENT, RESOLVE_IP, resolve_ip, own_address(1), own_address(0), client, 100);
    next_event(CLIENT);
    COMMAND(CLIENT, RESOLVE_ROUTE, resolve_route, client, 100);
    next_event(CLIENT);
    COMMAND(CLIENT, QUERY_ROUTE, query, 1, client);
    perform(CM_TAMPER, "\x40\0", 2);
    COMMAND(CLIENT, CONNECT, connect, parameters, client);

    uint32_t server = next_event(SERVER);
    assert(server);
    perform(CM_REPEAT, "\0\x20\0", 3);
    COMMAND(SERVER, INIT_QP_ATTR, init_qp_attr, 1, server, IBV_QPS_RTR);
    perform(CM_TAMPER, "\x30\0", 2);
    if (accepts)
        COMMAND(SERVER, ACCEPT, accept, 1, {0x21, .valid = true}, server);
    else
        COMMAND(SERVER, REJECT, reject, server, 4);
    next_event(CLIENT);
    COMMAND(CLIENT, ACCEPT, accept, .id = client);
    COMMAND(SERVER, NOTIFY, notify, server, IBV_EVENT_COMM_EST);
    COMMAND(CLIENT, MIGRATE_ID, migrate_id, 1, server, 0);
    COMMAND(CLIENT, DISCONNECT, disconnect, client);
    perform(CM_REPEAT, "\2\x11\1", 3);
    next_event(CLIENT);
    COMMAND(CLIENT, DESTROY_ID, destroy_id, 1, client);
}

static void join_group(void)
{
    uint32_t id = create_id(CLIENT, RDMA_PS_UDP);
    const struct sockaddr_in6 group = ip_address(0xe0010101);
    struct sockaddr_storage storage = {};

    memcpy(&storage, &group, sizeof(group));
    COMMAND(CLIENT, BIND_IP, bind_ip, .addr = own_address(0), id);
    COMMAND(CLIENT, JOIN_MCAST, join_mcast, 1, .id = id, sizeof(struct sockaddr_in), .addr = storage);

    uint32_t member = *(const uint32_t *)COMMAND(CLIENT, JOIN_IP_MCAST, join_ip_mcast, 1, 0, group, id);
    next_event(CLIENT);
    perform(PULL_CABLE, "\0", 1);
    COMMAND(CLIENT, LEAVE_MCAST, destroy_id, 1, member);
}

static void use_gids(void)
{
    uint32_t listener = create_id(SERVER, RDMA_PS_IB), id = create_id(CLIENT, RDMA_PS_IB);
    union {
        struct sockaddr_storage storage;
        struct sockaddr_ib ib;
    } ends[2] = {};

    for (unsigned i = 0; i < 2; i++) {
        ends[i].ib =
            (struct sockaddr_ib){AF_IB, 0xffff, .sib_sid = htobe64(RDMA_IB_PS_IB + PORT + i), UINT64_MAX};
        port_gid(&guest_arena, machine_port(i), 0, ends[i].ib.sib_addr.sib_raw);
    }
    COMMAND(SERVER, BIND, bind, listener, sizeof(struct sockaddr_ib), .addr = ends[0].storage);
    COMMAND(SERVER, LISTEN, listen, listener);
    COMMAND(CLIENT, RESOLVE_ADDR, resolve_addr, id, 100, sizeof(struct sockaddr_ib),
            sizeof(struct sockaddr_ib), .src_addr = ends[1].storage, ends[0].storage);
    COMMAND(CLIENT, RESOLVE_ROUTE, resolve_route, id, 100);
    next_event(CLIENT);
    for (uint32_t option = UCMA_QUERY_ADDR; option <= UCMA_QUERY_GID; option++)
        COMMAND(CLIENT, QUERY, query, 1, id, option);
    set_option(id, RDMA_OPTION_ID_TOS, 1);
    COMMAND(CLIENT, CONNECT, connect, {0x20, .valid = true}, id);
    next_event(SERVER);
}

/* To a port that is only bound, by a path of the program's own, and at last over a cable that is down. */
static void connect_in_vain(void)
{
    uint32_t bound = create_id(SERVER, RDMA_PS_TCP), id = create_id(CLIENT, RDMA_PS_TCP);
    struct {
        struct ucma_abi_set_option option;
        struct ibv_path_data path;
    } command = {{UCMA_CMD_SET_OPTION, sizeof(command.option) - sizeof(struct ucma_abi_cmd_hdr), 0, 1, id,
                  RDMA_OPTION_IB, RDMA_OPTION_IB_PATH, sizeof(command.path)},
                 {IBV_PATH_FLAG_GMP | IBV_PATH_FLAG_PRIMARY | IBV_PATH_FLAG_BIDIRECTIONAL,
                  .path = {.dlid = htobe16(fabric_port(&guest_arena, machine_port(0))->lid),
                           .pkey = 0xffff,
                           .mtu = IBV_MTU_256}}};

    port_gid(&guest_arena, machine_port(0), 0, command.path.path.dgid.raw);
    port_gid(&guest_arena, machine_port(1), 0, command.path.path.sgid.raw);
    COMMAND(SERVER, BIND_IP, bind_ip, .addr = own_address(0), bound);
    COMMAND(CLIENT, RESOLVE_IP, resolve_ip, own_address(1), own_address(0), id, 100);
    perform(CLIENT, &command, sizeof(command));
    COMMAND(CLIENT, CONNECT, connect, {0x20, .valid = true}, id);
    perform(WAIT, "\x10", 1);
    perform(PULL_CABLE, "\4", 1);
    perform(WAIT, "\x1b", 1);
}

void rdma_cm_example(unsigned variant)
{
    if (variant < 3)
        connect_pair(variant == 2 ? RDMA_PS_UDP : RDMA_PS_TCP, variant != 1);
    else if (variant == 3)
        join_group();
    else if (variant == 4)
        use_gids();
    else
        connect_in_vain();
}
