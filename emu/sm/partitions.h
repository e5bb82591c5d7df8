/* Partitions, as opensm's partitions.conf defines them. */
#pragma once

#include "fabric/base/text_file.h"
#include "fabric/topology/topology.h"

#include <infiniband/umad_sa_mcm.h>

#define PKEY_DEFAULT 0x7fff

enum {
    PARTITIONS_MAX_FILE_BYTES = 64 << 20
};

/* What a line says of a port. When several do, the last counts. */
struct membership {
    unsigned order; /* 0: nothing is said. */
    bool full;
};

struct partition {
    uint16_t pkey; /* Without the membership bit. */
    char *name;
    bool at_index0;
    struct membership of_kind[TOPO_ROUTER + 1], of_manager;
    GHashTable *of_guid; /* From a port's GUID to its struct membership. */
};

struct partitions {
    GPtrArray *list; /* The default partition is the first. */
    GArray *groups;  /* Of struct umad_sa_mcmember_record: the multicast groups that always exist. */
};

/* With no `path`, all ports are full members of the default partition, which has IPoIB. */
struct partitions *partitions_load(const char *path, GError **error);
/* Uses up the file's text. */
struct partitions *partitions_parse(struct text_file *file, GError **error);
void partitions_free(struct partitions *partitions);

/* Fills in up to `capacity` of an end port's P_Keys, and returns how many it should have. */
unsigned partitions_of_port(const struct partitions *partitions, uint64_t guid, enum topo_kind kind,
                            bool is_manager, uint16_t *pkeys, unsigned capacity);

/* A partition's IPoIB broadcast group (RFC 4391, section 4), with opensm's defaults. */
struct umad_sa_mcmember_record broadcast_group(uint16_t pkey);

static inline bool mgid_is_ipoib(const uint8_t mgid[16])
{
    return (mgid[2] == 0x40 || mgid[2] == 0x60) && mgid[3] == 0x1b;
}
