/* The RoCEv2 gateway: one port of the fabric also leads, by a DPDK port, to a real IPv4 subnet. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct emu;
struct gateway;

struct gateway_options {
    char *host, *device;             /* nullptr for no gateway. */
    uint32_t first_address, netmask; /* In host byte order. */
};

/* Text such as "node3:192.0.2.128/24:net_af_packet0,iface=eth1". */
bool gateway_parse(const char *text, struct gateway_options *options, GError **error);

struct gateway *gateway_new(struct emu *emu, GError **error);
void gateway_free(struct gateway *gateway);
