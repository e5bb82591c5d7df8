/* The reliable multi-packet protocol, with Linux's window and timeouts. */
#include "emu/kernel/mad_private.h"
#include "fabric/base/hash.h"

#include <infiniband/iba/ib_types.h>

enum {
    WINDOW_SEGMENTS = 64,
    /* As in Linux, PayloadLength counts the class's own header once for each segment. */
    SEGMENT_PAYLOAD_BYTES = UMAD_LEN_RMPP_DATA,
    MESSAGE_MAX_BYTES = 1 << 30,
    RESPONSE_TIME_UNSPECIFIED = 0x1f << 3,
};
#define ASSEMBLY_TIMEOUT_NS (40 * NS_PER_S)
#define LINGER_NS (10 * NS_PER_S)

struct assembly_key {
    uint64_t tid;
    uint32_t agent_id, port, qpn;
    uint16_t lid;
    uint8_t mgmt_class, method;
};

struct assembly {
    struct assembly_key key;
    struct mad_layer *layer;
    struct timer timer;
    GByteArray *message; /* nullptr once delivered: it then lingers to acknowledge repeats. */
    uint32_t last_received, window_last;
};

static size_t segment_data_bytes(const void *mad)
{
    return MAD_BYTES - mad_header_bytes(((const struct umad_hdr *)mad)->mgmt_class);
}

static void send_segment(struct mad_transfer *transfer, uint32_t number)
{
    size_t data_bytes = segment_data_bytes(transfer->data), header_bytes = MAD_BYTES - data_bytes;
    size_t offset = header_bytes + (number - 1) * data_bytes;
    size_t padding = header_bytes + transfer->segment_count * data_bytes - transfer->bytes;
    struct umad_rmpp_packet segment = {};

    memcpy(&segment, transfer->data, header_bytes);
    memcpy((uint8_t *)&segment + header_bytes, transfer->data + offset,
           MIN(data_bytes, transfer->bytes - offset));
    segment.rmpp_hdr = (struct umad_rmpp_hdr){UMAD_RMPP_VERSION, IB_RMPP_TYPE_DATA, IB_RMPP_FLAG_ACTIVE,
                                              .seg_num = htobe32(number)};
    if (number == 1) {
        segment.rmpp_hdr.rmpp_rtime_flags |= IB_RMPP_FLAG_FIRST;
        segment.rmpp_hdr.paylen_newwin =
            htobe32(transfer->segment_count * SEGMENT_PAYLOAD_BYTES - (uint32_t)padding);
    }
    if (number == transfer->segment_count) {
        segment.rmpp_hdr.rmpp_rtime_flags |= IB_RMPP_FLAG_LAST;
        segment.rmpp_hdr.paylen_newwin = htobe32(SEGMENT_PAYLOAD_BYTES - (uint32_t)padding);
    }
    agents_send(transfer->agent->layer->emu->agents, &transfer->address, &segment);
}

static void fill_window(struct mad_transfer *transfer)
{
    while (transfer->last_sent < MIN(transfer->window_last, transfer->segment_count))
        send_segment(transfer, ++transfer->last_sent);
}

void rmpp_start(struct mad_transfer *transfer)
{
    size_t data_bytes = segment_data_bytes(transfer->data);
    size_t total = transfer->bytes - (MAD_BYTES - data_bytes);

    transfer->segment_count = (uint32_t)MAX(1, (total + data_bytes - 1) / data_bytes);
    transfer->window_last = 1;
    fill_window(transfer);
}

void rmpp_resend(struct mad_transfer *transfer)
{
    /* With all acknowledged it is the response that is late, and the last segment asks for it again. */
    transfer->last_sent = MIN(transfer->last_acked, transfer->segment_count - 1);
    fill_window(transfer);
}

/* An ACK or ABORT goes the other way, so its method has the response bit turned over. */
static void send_control(struct mad_agent *agent, const struct mad *received, struct umad_rmpp_hdr control)
{
    struct umad_rmpp_packet packet = {};

    memcpy(&packet, received->data, MAD_BYTES - segment_data_bytes(received->data));
    packet.mad_hdr.method ^= UMAD_METHOD_RESP_MASK;
    packet.rmpp_hdr = control;
    packet.rmpp_hdr.rmpp_version = UMAD_RMPP_VERSION;
    packet.rmpp_hdr.rmpp_rtime_flags = RESPONSE_TIME_UNSPECIFIED | IB_RMPP_FLAG_ACTIVE;
    agents_send(agent->layer->emu->agents, &received->address, &packet);
}

static void send_ack(struct mad_agent *agent, const struct mad *received, uint32_t number,
                     uint32_t window_last)
{
    send_control(agent, received,
                 (struct umad_rmpp_hdr){.rmpp_type = IB_RMPP_TYPE_ACK,
                                        .seg_num = htobe32(number),
                                        .paylen_newwin = htobe32(window_last)});
}

static void abort_transfer(struct mad_agent *agent, const struct mad *received)
{
    struct mad_transfer *transfer = transfer_find(agent, received);

    if (transfer && transfer->last_acked < transfer->segment_count)
        transfer_finish(transfer, nullptr);
}

/* Each step below returns 0, or the status with which to abort. */
static uint8_t receive_ack(struct mad_agent *agent, const struct mad *ack, const struct umad_rmpp_hdr *header)
{
    uint32_t number = be32toh(header->seg_num), window_last = be32toh(header->paylen_newwin);
    struct mad_transfer *transfer = transfer_find(agent, ack);

    if (header->rmpp_status)
        return IB_RMPP_STATUS_BAD_STATUS;
    if (window_last < number)
        return IB_RMPP_STATUS_W2S;
    if (!transfer || transfer->last_acked == transfer->segment_count)
        return 0;
    if (number > MIN(transfer->segment_count, transfer->window_last))
        return IB_RMPP_STATUS_S2B;
    if (window_last < transfer->window_last || number < transfer->last_acked)
        return 0;
    if (number > transfer->last_acked)
        transfer->retries_left = transfer->retries;
    transfer->last_acked = number;
    transfer->last_sent = MAX(transfer->last_sent, number);
    transfer->window_last = window_last;

    if (number == transfer->segment_count &&
        (mad_is_response((void *)transfer->data) || !transfer->timeout_ns)) {
        transfer_finish(transfer, ack);
        return 0;
    }
    /* Acknowledging segment 0 turns a double-sided transfer round. */
    if (number == transfer->segment_count)
        send_ack(agent, ack, 0, 1);
    fill_window(transfer);
    transfer_wait(transfer);
    return 0;
}

static void on_assembly_expired(struct timer *timer)
{
    struct assembly *assembly = container_of(timer, struct assembly, timer);

    g_hash_table_remove(assembly->layer->assemblies, assembly);
}

static struct assembly *find_assembly(struct mad_agent *agent, const struct mad *segment, bool create)
{
    const struct umad_hdr *header = segment->data;
    const struct mad_address *from = &segment->address;
    struct assembly_key key = {header->tid, agent->id,          from->port,    from->qpn,
                               from->lid,   header->mgmt_class, header->method};
    struct assembly *assembly = g_hash_table_lookup(agent->layer->assemblies, &key);

    if (assembly || !create)
        return assembly;
    assembly = g_new(struct assembly, 1);
    *assembly = (struct assembly){key, agent->layer, {on_assembly_expired}, g_byte_array_new(), 0, 1};
    g_hash_table_add(agent->layer->assemblies, assembly);
    timer_start(agent->layer->emu->clock, &assembly->timer, ASSEMBLY_TIMEOUT_NS);
    return assembly;
}

static void deliver(struct mad_agent *agent, struct assembly *assembly, const struct mad *last,
                    uint32_t last_payload_bytes)
{
    g_autoptr(GByteArray) message = g_steal_pointer(&assembly->message);
    size_t padding = SEGMENT_PAYLOAD_BYTES - (size_t)last_payload_bytes;

    if (padding > segment_data_bytes(last->data))
        padding = 0;
    timer_start(agent->layer->emu->clock, &assembly->timer, LINGER_NS);
    mad_deliver(agent, &(struct mad){last->address, message->data, message->len - padding});
}

static uint8_t receive_data(struct mad_agent *agent, const struct mad *segment,
                            const struct umad_rmpp_hdr *header)
{
    uint32_t number = be32toh(header->seg_num);
    bool is_first = header->rmpp_rtime_flags & IB_RMPP_FLAG_FIRST;
    bool is_last = header->rmpp_rtime_flags & IB_RMPP_FLAG_LAST;

    if (header->rmpp_status)
        return IB_RMPP_STATUS_BAD_STATUS;
    if (is_first != (number == 1))
        return IB_RMPP_STATUS_BAD_SEG;
    struct assembly *assembly = find_assembly(agent, segment, is_first);
    if (!assembly)
        return 0;
    /* Saying how far we got makes the sender repeat only what is missing. */
    if (number != assembly->last_received + 1 || !assembly->message) {
        if (number <= assembly->last_received || number == assembly->window_last || is_last)
            send_ack(agent, segment, assembly->last_received, assembly->window_last);
        return 0;
    }
    if (assembly->message->len > MESSAGE_MAX_BYTES)
        return IB_RMPP_STATUS_UNSPEC;

    size_t bytes = is_first ? MAD_BYTES : segment_data_bytes(segment->data);
    g_byte_array_append(assembly->message, (const uint8_t *)segment->data + MAD_BYTES - bytes,
                        (unsigned)bytes);
    assembly->last_received = number;
    bool window_full = number == assembly->window_last;
    if (window_full && !is_last)
        assembly->window_last += WINDOW_SEGMENTS;
    if (window_full || is_last)
        send_ack(agent, segment, number, assembly->window_last);
    if (is_last)
        deliver(agent, assembly, segment, be32toh(header->paylen_newwin));
    return 0;
}

static uint8_t receive_segment(struct mad_agent *agent, const struct mad *segment)
{
    const struct umad_rmpp_hdr *header = &((const struct umad_rmpp_packet *)segment->data)->rmpp_hdr;

    if (header->rmpp_version != UMAD_RMPP_VERSION)
        return IB_RMPP_STATUS_UNV;
    switch (header->rmpp_type) {
    case IB_RMPP_TYPE_DATA:
        return receive_data(agent, segment, header);
    case IB_RMPP_TYPE_ACK:
        return receive_ack(agent, segment, header);
    case IB_RMPP_TYPE_STOP:
    case IB_RMPP_TYPE_ABORT:
        abort_transfer(agent, segment);
        return 0;
    default:
        return IB_RMPP_STATUS_BADT;
    }
}

void rmpp_receive(struct mad_agent *agent, const struct mad *segment)
{
    uint8_t status = receive_segment(agent, segment);

    if (!status)
        return;
    send_control(agent, segment,
                 (struct umad_rmpp_hdr){.rmpp_type = IB_RMPP_TYPE_ABORT, .rmpp_status = status});
    abort_transfer(agent, segment);
}

static unsigned hash_key(const void *data)
{
    const struct assembly_key *key = data;

    return hash_64(key->tid) + hash_64((uint64_t)key->port << 16 | key->lid);
}

static gboolean keys_equal(const void *a, const void *b)
{
    static_assert(sizeof(struct assembly_key) == 24); /* No padding. */
    return memcmp(a, b, sizeof(struct assembly_key)) == 0;
}

static void assembly_free(void *data)
{
    struct assembly *assembly = data;

    timer_stop(assembly->layer->emu->clock, &assembly->timer);
    if (assembly->message)
        g_byte_array_unref(assembly->message);
    g_free(assembly);
}

GHashTable *rmpp_assemblies_new(void)
{
    return g_hash_table_new_full(hash_key, keys_equal, assembly_free, nullptr);
}
