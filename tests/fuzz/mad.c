/*
 * Any MADs, through the umad device or straight from the wire, to any agent of a small fabric, to its SA, or
 * to the RMPP of another umad device. Whatever they do to the fabric, it must come to rest.
 */
#include "emu/kernel/mad.h"
#include "emu/kernel/guest/umad.h"
#include "tests/fuzz/harness/machine.h"

#include <fcntl.h>
#include <infiniband/sa.h>
#include <infiniband/umad.h>
#include <infiniband/umad_sa_mcm.h>
#include <linux/ioctl.h>

enum action {
    SEND,    /* A LID and a MAD. */
    ARRIVE,  /* The same, but past the sender's checks. */
    WRITE,   /* A header and a MAD. */
    CONTROL, /* The number of an ioctl, and its argument. */
    READ,
    WAIT,
    REOPEN,
    ACTIONS,
    OTHER_HOST = 0x80,
};

enum {
    TIMED = 1 << 0,
    LID_COUNT = 11,
    SA_KEY = 1,
    VENDOR_CLASS = UMAD_CLASS_VENDOR_RANGE2_START,
    MAX_RESTLESS_HOURS = 50,
};

/* Each has an agent with this number. */
static const uint8_t classes[] = {UMAD_CLASS_SUBN_ADM, UMAD_CLASS_SUBN_LID_ROUTED,
                                  UMAD_CLASS_SUBN_DIRECTED_ROUTE, VENDOR_CLASS};

static int open_device(void)
{
    int fd = umad_open(0, O_NONBLOCK);

    for (size_t i = 0; fd >= 0 && i < sizeof(classes); i++) {
        bool is_vendor = classes[i] == VENDOR_CLASS;
        const struct umad_registration registration = {.methods = {is_vendor ? 0xff : 0},
                                                       .qpn = !mad_class_is_smp(classes[i]),
                                                       .oui = is_vendor,
                                                       .mgmt_class = classes[i],
                                                       .class_version =
                                                           classes[i] == UMAD_CLASS_SUBN_ADM ? 2 : 1,
                                                       .rmpp_version = mad_class_has_rmpp(classes[i])};

        umad_add_agent(guest_fd_find(fd), &registration, true);
    }
    return fd;
}

static uint16_t take_lid(struct input *record)
{
    uint8_t lid = take_byte(record);

    return lid == UINT8_MAX ? LID_PERMISSIVE : lid % LID_COUNT;
}

static void send_mad(int fd, struct input *record)
{
    uint16_t lid = take_lid(record);
    size_t bytes = MAX(record->bytes, MAD_BYTES);
    g_autofree ib_user_mad_t *header = g_malloc0(sizeof(*header) + bytes);

    take_bytes(record, header->data, bytes);

    uint8_t mgmt_class = ((struct umad_hdr *)header->data)->mgmt_class;
    const uint8_t *agent = memchr(classes, mgmt_class, sizeof(classes));
    *header =
        (ib_user_mad_t){.agent_id = agent ? (uint32_t)(agent - classes) : 0,
                        .timeout_ms = 100,
                        .retries = 1,
                        .addr = {htobe32(!mad_class_is_smp(mgmt_class)), htobe32(UMAD_QKEY), htobe16(lid)}};
    machine_write(fd, header, sizeof(*header) + bytes);
}

static void send_packet(struct input *record)
{
    uint16_t lid = take_lid(record);
    struct packet *packet = packet_new(MAD_BYTES, true);

    take_bytes(record, packet->payload, MAD_BYTES);

    uint32_t qpn = !mad_class_is_smp(packet->payload[1]) ^ take_byte(record) % 2;
    packet->headers = (struct headers){.dlid = lid,
                                       .transport = TRANSPORT_UD,
                                       .operation = OP_SEND_ONLY,
                                       .pkey = (uint16_t)~(take_byte(record) << 8),
                                       .dest_qp = qpn,
                                       .src_qp = qpn,
                                       .qkey = qpn ? UMAD_QKEY : 0};
    fabric_send(machine->fabric, machine_port(0), packet);
}

static void control(int fd, struct input *record)
{
    uint64_t argument[8];
    uint32_t request;

    take_bytes(record, &request, sizeof(request));
    take_bytes(record, argument, sizeof(argument));
    machine_ioctl(fd, request, argument);
}

static void read_all(int fd, size_t capacity)
{
    g_autofree void *buffer = g_malloc(capacity);

    while (fd >= 0 && guest_file_read(guest_fd_find(fd), fd, buffer, capacity) > 0)
        continue;
}

static void act(enum action action, int *fd, struct input *record)
{
    switch (action) {
    case SEND:
        send_mad(*fd, record);
        break;
    case ARRIVE:
        send_packet(record);
        break;
    case WRITE:
        machine_write(*fd, record->data, record->bytes);
        break;
    case CONTROL:
        control(*fd, record);
        break;
    case READ:
        read_all(*fd, (size_t)64 * take_byte(record));
        break;
    case WAIT:
        machine_run(NS_PER_US << take_byte(record) % 26);
        break;
    default:
        machine_close(*fd);
        *fd = open_device();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct input input = {data, bytes}, record;
    int fds[2];

    machine_start(
        "fat-tree:4,radix=4",
        (struct emu_options){{IBV_MTU_4096, .timed = take_byte(&input) & TIMED}, .builtin_sm = true});
    for (uint32_t host = 0; host < 2; host++) {
        machine_switch_host(host);
        fds[host] = open_device();
    }
    for (uint8_t tag; take_record(&input, &tag, &record);) {
        machine_switch_host(tag >= OTHER_HOST);
        act(tag % OTHER_HOST % ACTIONS, &fds[guest_host], &record);
        machine_run(NS_PER_US);
    }
    machine_run(10 * NS_PER_S);
    machine_close(fds[0]);
    machine_close(fds[1]);
    for (unsigned hours = 0; clock_next_ns(machine->clock) != CLOCK_NEVER; hours++) {
        assert(hours < MAX_RESTLESS_HOURS);
        machine_run(3600 * NS_PER_S);
    }
    machine_stop();
    return 0;
}

/* Zeroes at the end are left out, so that mutations go where they count. */
static void add_mad(GByteArray *example, uint8_t tag, uint8_t lid, const void *mad, size_t bytes)
{
    g_autoptr(GByteArray) record = g_byte_array_append(g_byte_array_new(), &lid, 1);

    while (bytes <= MAD_BYTES && !((const uint8_t *)mad)[bytes - 1])
        bytes--;
    g_byte_array_append(record, mad, (unsigned)bytes);
    example_record(example, tag, record->data, record->len);
}

static struct umad_hdr header(uint8_t mgmt_class, uint8_t method, uint16_t attribute)
{
    return (struct umad_hdr){UMAD_BASE_VERSION,
                             mgmt_class,
                             mgmt_class == UMAD_CLASS_SUBN_ADM ? 2 : 1,
                             method,
                             .tid = htobe64(method),
                             .attr_id = htobe16(attribute)};
}

/* A Get, and a Set that starts from the answer to it. */
static void add_agent_example(uint8_t mgmt_class, uint16_t attribute, uint8_t lid)
{
    GByteArray *example = example_new(0);
    struct umad_packet mad = {header(mgmt_class, UMAD_METHOD_GET, attribute)};
    struct umad_smp *smp = (struct umad_smp *)&mad;
    g_autofree ib_user_mad_t *answer = g_malloc0(sizeof(*answer) + MAD_BYTES);

    smp->attr_mod = htobe32(attribute == UMAD_SM_ATTR_PORT_INFO || attribute == UMAD_SM_ATTR_SLVL_TABLE ? 1
                            : attribute == UMAD_SM_ATTR_VL_ARB_TABLE ? 0x10001
                                                                     : 0);
    if (mgmt_class == UMAD_CLASS_PERF_MGMT) {
        smp->attr_mod = 0;
        smp->data[1] = 1;
    }
    if (mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE) {
        smp->dr_slid = smp->dr_dlid = LID_PERMISSIVE;
        smp->hop_cnt = 2;
        smp->initial_path[1] = 1;
        smp->initial_path[2] = 3;
    }
    add_mad(example, SEND, lid, &mad, sizeof(mad));

    int fd = open_device();
    send_mad(fd, &(struct input){example->data + 4, example->len - 4});
    machine_run(NS_PER_S);
    guest_file_read(guest_fd_find(fd), fd, answer, sizeof(*answer) + MAD_BYTES);
    machine_close(fd);
    memcpy(smp->data, ((struct umad_smp *)answer->data)->data, sizeof(smp->data));
    smp->method = UMAD_METHOD_SET;
    smp->tid++;
    add_mad(example, SEND, lid, &mad, sizeof(mad));
    example_record(example, READ, "\x08", 1);
}

static void add_sa_requests(GByteArray *example, uint8_t lid, uint16_t attribute, uint64_t mask,
                            const void *record, size_t bytes)
{
    static const uint8_t methods[] = {UMAD_METHOD_SET, UMAD_METHOD_GET, UMAD_SA_METHOD_GET_TABLE,
                                      UMAD_SA_METHOD_GET_MULTI, UMAD_SA_METHOD_DELETE};

    for (size_t i = bytes ? 0 : 2; i < (bytes ? sizeof(methods) : 3); i++) {
        struct umad_sa_packet mad = {header(UMAD_CLASS_SUBN_ADM, methods[i], attribute),
                                     .comp_mask = htobe64(mask)};

        mad.sm_key[sizeof(mad.sm_key) - 1] = SA_KEY;
        memcpy(mad.data, record, bytes);
        add_mad(example, SEND, lid, &mad, sizeof(mad));
    }
    example_record(example, READ, "\xff", 1);
}

static GByteArray *add_sa_example(uint8_t lid, uint16_t attribute, uint64_t mask, const void *record,
                                  size_t bytes)
{
    GByteArray *example = example_new(0);

    add_sa_requests(example, lid, attribute, mask, record, bytes);
    return example;
}

static void add_sa_examples(void)
{
    static const uint16_t attributes[] = {0x01, 0x02, 0x03, 0x11, 0x12, 0x13, 0x14, 0x15, 0x17, 0x18, 0x20,
                                          0x30, 0x31, 0x33, 0x35, 0x36, 0x38, 0x39, 0x3a, 0x3b, 0xf3};
    uint8_t lid = (uint8_t)fabric_port(&machine->arena, machine_port(0))->sm_lid;
    struct umad_sa_mcmember_record member = {
        {0xff, 0x12, [15] = 1}, .qkey = 1, .pkey = 0xffff, .scope_state = 1};
    struct ibv_path_record path = {.reversible_numpath = 0x81};
    /* Every trap from any port, to QP 1. */
    const uint8_t subscription[] = {[16] = 0xff, 0xff, [22] = 1, 1, 0xff, 0xff, 0xff, 0xff,
                                    0,           0,    1,        0, 0,    0xff, 0xff, 0xff};
    uint8_t paths[56] = {[5] = 0x81, [14] = 1, 1};
    uint8_t service[60] = {1, [24] = 0xff, 0xff, [31] = 1, [48] = 's'};

    for (size_t i = 0; i < G_N_ELEMENTS(attributes); i++)
        add_sa_example(lid, attributes[i], 0, "", 0);
    port_gid(&machine->arena, machine_port(0), 0, member.portgid);
    port_gid(&machine->arena, machine_port(0), 0, &service[8]);
    port_gid(&machine->arena, machine_port(0), 0, path.sgid.raw);
    port_gid(&machine->arena, machine_port(0) + 2, 0, path.dgid.raw);
    memcpy(&paths[24], &path.dgid, 2 * sizeof(path.dgid));
    add_sa_example(lid, UMAD_SA_ATTR_MCMEMBER_REC, 0x130c7, &member, sizeof(member));
    add_sa_example(lid, UMAD_SA_ATTR_PATH_REC, 0x100c, &path, sizeof(path));
    add_sa_example(lid, UMAD_SA_ATTR_MULTI_PATH_REC, 3 << 19, paths, sizeof(paths));
    /* The subscriber hears of the new group. */
    add_sa_requests(add_sa_example(lid, UMAD_ATTR_INFORM_INFO, 0, subscription, sizeof(subscription)), lid,
                    UMAD_SA_ATTR_MCMEMBER_REC, 0x130c7, &member, sizeof(member));
    add_sa_example(lid, UMAD_SA_ATTR_SERVICE_REC, 0x57, service, sizeof(service));
}

static void add_rmpp_examples(void)
{
    uint8_t lid = (uint8_t)fabric_port(&machine->arena, machine_port(0))->lid;
    struct umad_vendor_packet mads[2] = {{header(VENDOR_CLASS, UMAD_METHOD_SET, 1),
                                          {UMAD_RMPP_VERSION, 1, UMAD_RMPP_FLAG_ACTIVE},
                                          .oui = {0, 0, 1}}};
    GByteArray *whole = example_new(TIMED), *segments = example_new(0);

    add_mad(whole, SEND | OTHER_HOST, lid, mads, sizeof(mads));
    example_record(whole, WAIT, "\x10", 1);
    example_record(whole, READ, "\x06", 1);
    example_record(whole, READ, "\xff", 1);
    /* Data in three segments, then an ACK, a STOP and an ABORT. */
    for (uint8_t i = 0; i < 6; i++) {
        mads->rmpp_hdr = (struct umad_rmpp_hdr){UMAD_RMPP_VERSION, i < 3 ? 1 : i - 1,
                                                UMAD_RMPP_FLAG_ACTIVE | (i == 0) << 1 | (i == 2) << 2,
                                                .seg_num = htobe32(i % 3 + 1), .paylen_newwin = htobe32(100)};
        add_mad(segments, ARRIVE | OTHER_HOST, lid, mads, MAD_BYTES);
    }
    example_record(segments, READ, "\xff", 1);
    example_record(segments, CONTROL, (uint32_t[]){IB_USER_MAD_UNREGISTER_AGENT, 3}, 2 * sizeof(uint32_t));
    example_record(segments, WRITE, (uint8_t[sizeof(ib_user_mad_t) + MAD_BYTES / 4]){},
                   sizeof(ib_user_mad_t) + MAD_BYTES / 4);
    /* The two ways to register, whose structs are in a header that cannot meet libibumad's. */
    for (uint32_t bytes = 28; bytes <= 40; bytes += 12)
        example_record(
            segments, CONTROL,
            (uint32_t[8]){_IOC(_IOC_READ | _IOC_WRITE, IB_IOCTL_MAGIC, bytes == 28 ? 1 : 4, bytes), 0, 1},
            32);
    example_record(segments, REOPEN, "", 0);
}

/* Responses that nobody asked for, to each agent. One that answered them would talk to itself for ever. */
static void add_stray_example(void)
{
    GByteArray *example = example_new(0);
    struct umad_vendor_packet mad = {header(VENDOR_CLASS, UMAD_METHOD_GET_RESP, 1),
                                     {UMAD_RMPP_VERSION, 1, UMAD_RMPP_FLAG_ACTIVE}};

    for (uint64_t agent = 1; agent < 12; agent++) {
        mad.mad_hdr.tid = htobe64(agent << 32);
        add_mad(example, ARRIVE, 1, &mad, sizeof(mad));
    }
}

void fuzz_examples(void)
{
    static const uint16_t smp_attributes[] = {2,    0x10, 0x11, 0x12, 0x14, 0x15, 0x16,
                                              0x17, 0x18, 0x19, 0x1b, 0x20, 0x31, 0xff90};
    static const uint16_t counters[] = {1, 0x12, 0x1d};

    machine_start("fat-tree:4,radix=4", (struct emu_options){{IBV_MTU_4096}, .builtin_sm = true});

    const struct topology *topology = machine->topology;
    uint8_t leaf = (uint8_t)fabric_port(&machine->arena,
                                        topology->nodes[topology_find_node(topology, "leaf0")].first_port)
                       ->lid;
    uint8_t adapter = (uint8_t)fabric_port(&machine->arena, topology_find_port(topology, "node1/P1"))->lid;

    for (size_t i = 0; i < G_N_ELEMENTS(smp_attributes); i++) {
        add_agent_example(UMAD_CLASS_SUBN_LID_ROUTED, smp_attributes[i], adapter);
        add_agent_example(UMAD_CLASS_SUBN_DIRECTED_ROUTE, smp_attributes[i], UINT8_MAX);
    }
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(counters); i++)
        add_agent_example(UMAD_CLASS_PERF_MGMT, counters[i / 2], i % 2 ? leaf : adapter);
    add_sa_examples();
    add_rmpp_examples();
    add_stray_example();
    machine_stop();
}
