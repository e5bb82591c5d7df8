/* Communication management MADs (InfiniBand volume 1, chapter 12), to and from their bytes. */
#pragma once

#include <infiniband/umad_cm.h>
#include <stddef.h>
#include <stdint.h>

enum {
    CM_CLASS_VERSION = 2,
    CM_MAX_PRIVATE_BYTES = 224,
};

/* What an MRA acknowledges or a REJ refuses. */
enum cm_subject {
    CM_ABOUT_REQ,
    CM_ABOUT_REP,
    CM_ABOUT_OTHER
};

enum cm_reject_reason {
    CM_REJECT_TIMEOUT = 4,
    CM_REJECT_INVALID_SERVICE_ID = 8,
    CM_REJECT_STALE_CONNECTION = 10,
    CM_REJECT_INVALID_GID = 12,
    CM_REJECT_CONSUMER = 28,
    CM_REJECT_VENDOR_OPTION = 35,
};

enum cm_sidr_status {
    CM_SIDR_SUCCESS,
    CM_SIDR_UNSUPPORTED,
    CM_SIDR_REJECT
};

enum cm_transport {
    CM_TRANSPORT_RC,
    CM_TRANSPORT_UC
};

/*
 * Any one message, in host byte order; each attribute uses its own few members. "Local" is the sender's side.
 * Times are exponents: 4.096 us times two to that power. Alternate paths and EE contexts are left out.
 */
struct cm_message {
    uint64_t tid, service_id, ca_guid;
    uint32_t attribute; /* UMAD_CM_ATTR_* */
    uint32_t local_id, remote_id;
    uint32_t vendor_id, vendor_options; /* Enhanced connection establishment. */
    uint32_t qpn, qkey, psn, pkey, transport;
    uint32_t responder_resources, initiator_depth, flow_control, srq, retry_count, rnr_retry_count;
    uint32_t local_response_time, remote_response_time, max_retries, service_time, ack_delay, ack_timeout;
    uint32_t local_lid, remote_lid, mtu, flow_label, rate, traffic_class, hop_limit, sl, subnet_local;
    uint32_t subject, reason, info_bytes;
    uint8_t local_gid[16], remote_gid[16];
    uint8_t private_data[CM_MAX_PRIVATE_BYTES];
};

/* 0 for an attribute that we do not know. */
size_t cm_private_bytes(unsigned attribute);
const char *cm_attribute_name(unsigned attribute);

void cm_message_encode(const struct cm_message *message, struct umad_packet *mad);

/* False for any other kind of MAD. */
bool cm_message_decode(const struct umad_packet *mad, struct cm_message *message);
