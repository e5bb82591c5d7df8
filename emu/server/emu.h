/* One running emulator: a fabric, the parts that stand in for hardware and kernel, and the server loop. */
#pragma once

#include "emu/lanai/model.h"
#include "emu/trunk/gateway.h"
#include "emu/trunk/trunk.h"
#include "fabric/ib/fabric.h"

struct emu_options {
    struct fabric_options fabric;
    struct nic_list nics;
    struct trunk_options trunk;
    struct gateway_options gateway;
    bool builtin_sm;
    const char *partitions; /* The built-in manager's partitions.conf, or nullptr. */
    bool virtual_time;      /* The clock is not the wall's, so a capture's times start at 0. */
    const char *pcap_path;  /* Not touched until the caller opens `capture`. */
    bool seeded;            /* The wall clock drives nothing: see emu/seeded/seeded.h. */
    bool fixed_addresses;   /* Hosts get the same addresses in every run, and none are reserved. */
    const char *folder; /* The run's private folder. nullptr for an emulator with no guests and no loop. */
};

struct emu {
    struct emu_options options;
    const struct topology *topology;
    struct arena arena;
    struct clock *clock;
    struct journal *journal;
    struct faults *faults;
    struct capture *capture; /* Or nullptr. */
    struct fabric *fabric;
    struct server *server;
    struct hosts *hosts;
    struct trunk *trunk;     /* nullptr if the whole fabric is ours. */
    struct gateway *gateway; /* Or nullptr. */
    struct agents *agents;
    struct mad_layer *mad;
    struct sm *sm; /* nullptr with no built-in manager. */
    struct sa_client *sa_client;
    struct umad_service *umad;
    struct issm *issm;
    struct sysfs *sysfs;
    struct cm *cm;
    struct netlink *netlink;
    struct hca *hca;
    struct uverbs *uverbs;
    struct lanais *lanais; /* nullptr with no LANai cards. */
    struct seeded *seeded; /* nullptr in a live run. */
};

/* Borrows the topology. Parts are made in the order of the members above, and freed in reverse. */
struct emu *emu_new(const struct topology *topology, const struct emu_options *options, GError **error);
void emu_free(struct emu *emu);

/* The traffic on every network, of whatever kind. */
struct fabric_totals emu_totals(struct emu *emu);

/* Time starts for the faults. Those that are there from the start have had their effect when it returns. */
void emu_start_faults(struct emu *emu);
