#include "emu/cm/message.h"

#include <assert.h>
#include <endian.h>
#include <string.h>

/* Where some bits of a member lie in a MAD's data. A list of these ends with a width of 0. */
struct field {
    uint16_t member, member_bytes;
    uint16_t first_bit;
    uint8_t bits, shift;
};

#define PART(name, byte, bit, bits, shift)                                                                   \
    {offsetof(struct cm_message, name), sizeof(((struct cm_message *)0)->name), (byte) * 8 + (bit), bits,    \
     shift}
#define FIELD(name, byte, bit, bits) PART(name, byte, bit, bits, 0)
#define BOTH_IDS FIELD(local_id, 0, 0, 32), FIELD(remote_id, 4, 0, 32)

static const struct field req_fields[] = {
    FIELD(local_id, 0, 0, 32),
    FIELD(vendor_id, 5, 0, 24),
    FIELD(service_id, 8, 0, 64),
    FIELD(ca_guid, 16, 0, 64),
    FIELD(qkey, 28, 0, 32),
    FIELD(qpn, 32, 0, 24),
    FIELD(responder_resources, 35, 0, 8),
    FIELD(initiator_depth, 39, 0, 8),
    FIELD(remote_response_time, 43, 0, 5),
    FIELD(transport, 43, 5, 2),
    FIELD(flow_control, 43, 7, 1),
    FIELD(psn, 44, 0, 24),
    FIELD(local_response_time, 47, 0, 5),
    FIELD(retry_count, 47, 5, 3),
    FIELD(pkey, 48, 0, 16),
    FIELD(mtu, 50, 0, 4),
    FIELD(rnr_retry_count, 50, 5, 3),
    FIELD(max_retries, 51, 0, 4),
    FIELD(srq, 51, 4, 1),
    FIELD(local_lid, 52, 0, 16),
    FIELD(remote_lid, 54, 0, 16),
    FIELD(local_gid, 56, 0, 128),
    FIELD(remote_gid, 72, 0, 128),
    FIELD(flow_label, 88, 0, 20),
    FIELD(rate, 91, 2, 6),
    FIELD(traffic_class, 92, 0, 8),
    FIELD(hop_limit, 93, 0, 8),
    FIELD(sl, 94, 0, 4),
    FIELD(subnet_local, 94, 4, 1),
    FIELD(ack_timeout, 95, 0, 5),
    {},
};

static const struct field mra_fields[] = {
    BOTH_IDS, FIELD(subject, 8, 0, 2), FIELD(service_time, 9, 0, 5), {}};

/* The only additional information that we use is a timeout's: the GUID of the adapter that gave up. */
static const struct field rej_fields[] = {
    BOTH_IDS,
    FIELD(subject, 8, 0, 2),
    FIELD(info_bytes, 9, 0, 7),
    FIELD(reason, 10, 0, 16),
    FIELD(ca_guid, 12, 0, 64),
    {},
};

static const struct field rep_fields[] = {
    BOTH_IDS,
    FIELD(qkey, 8, 0, 32),
    FIELD(qpn, 12, 0, 24),
    PART(vendor_id, 15, 0, 8, 16),
    PART(vendor_id, 19, 0, 8, 8),
    FIELD(psn, 20, 0, 24),
    PART(vendor_id, 23, 0, 8, 0),
    FIELD(responder_resources, 24, 0, 8),
    FIELD(initiator_depth, 25, 0, 8),
    FIELD(ack_delay, 26, 0, 5),
    FIELD(flow_control, 26, 7, 1),
    FIELD(rnr_retry_count, 27, 0, 3),
    FIELD(srq, 27, 3, 1),
    FIELD(ca_guid, 28, 0, 64),
    {},
};

static const struct field id_fields[] = {BOTH_IDS, {}};
static const struct field dreq_fields[] = {BOTH_IDS, FIELD(qpn, 8, 0, 24), {}};

static const struct field sidr_req_fields[] = {
    FIELD(local_id, 0, 0, 32),
    FIELD(pkey, 4, 0, 16),
    FIELD(service_id, 8, 0, 64),
    {},
};

static const struct field sidr_rep_fields[] = {
    FIELD(remote_id, 0, 0, 32),   FIELD(reason, 4, 0, 8),
    PART(vendor_id, 6, 0, 16, 8), FIELD(qpn, 8, 0, 24),
    PART(vendor_id, 11, 0, 8, 0), FIELD(service_id, 12, 0, 64),
    FIELD(qkey, 20, 0, 32),       {},
};

/* Private data takes the rest of the MAD, from `private_start`. */
static const struct layout {
    const char *name;
    const struct field *fields;
    uint8_t private_start;
} layouts[] = {
    [UMAD_CM_ATTR_REQ] = {"REQ", req_fields, 140},
    [UMAD_CM_ATTR_MRA] = {"MRA", mra_fields, 10},
    [UMAD_CM_ATTR_REJ] = {"REJ", rej_fields, 84},
    [UMAD_CM_ATTR_REP] = {"REP", rep_fields, 36},
    [UMAD_CM_ATTR_RTU] = {"RTU", id_fields, 8},
    [UMAD_CM_ATTR_DREQ] = {"DREQ", dreq_fields, 12},
    [UMAD_CM_ATTR_DREP] = {"DREP", id_fields, 8},
    [UMAD_CM_ATTR_SIDR_REQ] = {"SIDR_REQ", sidr_req_fields, 16},
    [UMAD_CM_ATTR_SIDR_REP] = {"SIDR_REP", sidr_rep_fields, 96},
};

size_t cm_private_bytes(unsigned attribute)
{
    bool known = attribute < sizeof(layouts) / sizeof(*layouts) && layouts[attribute].name;

    return known ? UMAD_LEN_DATA - layouts[attribute].private_start : 0;
}

const char *cm_attribute_name(unsigned attribute)
{
    assert(cm_private_bytes(attribute));
    return layouts[attribute].name;
}

/* A number lies within the eight bytes that start with its first, this far from their low end. */
static unsigned field_position(const struct field *field)
{
    return 64 - field->first_bit % 8 - field->bits;
}

static uint64_t field_mask(const struct field *field)
{
    return UINT64_MAX >> (64 - field->bits);
}

static uint64_t load_window(const uint8_t *bytes)
{
    uint64_t window;

    memcpy(&window, bytes, sizeof(window));
    return be64toh(window);
}

static void encode_field(const struct field *field, const void *member, uint8_t *bytes)
{
    if (field->member_bytes > sizeof(uint64_t)) {
        memcpy(bytes, member, field->member_bytes);
        return;
    }
    uint64_t value =
        field->member_bytes == sizeof(uint64_t) ? *(const uint64_t *)member : *(const uint32_t *)member;
    uint64_t window =
        htobe64(load_window(bytes) | (value >> field->shift & field_mask(field)) << field_position(field));
    memcpy(bytes, &window, sizeof(window));
}

static void decode_field(const struct field *field, const uint8_t *bytes, void *member)
{
    if (field->member_bytes > sizeof(uint64_t)) {
        memcpy(member, bytes, field->member_bytes);
        return;
    }
    uint64_t value = load_window(bytes) >> field_position(field) & field_mask(field);
    if (field->member_bytes == sizeof(uint64_t))
        *(uint64_t *)member = value;
    else
        *(uint32_t *)member |= (uint32_t)value << field->shift;
}

void cm_message_encode(const struct cm_message *message, struct umad_packet *mad)
{
    size_t private_bytes = cm_private_bytes(message->attribute);

    assert(private_bytes);
    *mad = (struct umad_packet){.mad_hdr = {.base_version = UMAD_BASE_VERSION,
                                            .mgmt_class = UMAD_CLASS_CM,
                                            .class_version = CM_CLASS_VERSION,
                                            .method = UMAD_METHOD_SEND,
                                            .tid = htobe64(message->tid),
                                            .attr_id = htobe16((uint16_t)message->attribute),
                                            .attr_mod = htobe32(message->vendor_options)}};
    for (const struct field *field = layouts[message->attribute].fields; field->bits; field++)
        encode_field(field, (const char *)message + field->member, &mad->data[field->first_bit / 8]);
    memcpy(&mad->data[UMAD_LEN_DATA - private_bytes], message->private_data, private_bytes);
}

bool cm_message_decode(const struct umad_packet *mad, struct cm_message *message)
{
    const struct umad_hdr *header = &mad->mad_hdr;
    size_t private_bytes = cm_private_bytes(be16toh(header->attr_id));

    if (header->mgmt_class != UMAD_CLASS_CM || header->class_version != CM_CLASS_VERSION ||
        header->method != UMAD_METHOD_SEND || !private_bytes)
        return false;
    *message = (struct cm_message){.tid = be64toh(header->tid),
                                   .attribute = be16toh(header->attr_id),
                                   .vendor_options = be32toh(header->attr_mod)};
    for (const struct field *field = layouts[message->attribute].fields; field->bits; field++)
        decode_field(field, &mad->data[field->first_bit / 8], (char *)message + field->member);
    memcpy(message->private_data, &mad->data[UMAD_LEN_DATA - private_bytes], private_bytes);
    return true;
}
