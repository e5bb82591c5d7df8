/* What a topology keeps for look-ups, and the storage of its strings. */
#pragma once

#include "fabric/topology/topology.h"

struct topology_index {
    GStringChunk *strings;
    uint32_t *adapters; /* Every host's list, end to end. */
    GHashTable *node_by_name, *node_by_guid, *port_by_label;
    GHashTable *port_by_guid; /* Not the ports of a switch, which share one. */
};

/* A table from GUIDs, which are held in the key pointer itself. */
GHashTable *guid_table_new(void);

static inline const void *guid_key(uint64_t guid)
{
    static_assert(sizeof(void *) == sizeof(guid));
    return GSIZE_TO_POINTER(guid); /* NOLINT(performance-no-int-to-ptr) */
}

/* Indices are stored plus one, so that a missing key reads as TOPO_NONE. */
static inline uint32_t index_get(GHashTable *table, const void *key)
{
    return GPOINTER_TO_UINT(g_hash_table_lookup(table, key)) - 1;
}

/* Returns whether the key is new. */
static inline bool index_put(GHashTable *table, const void *key, uint32_t index)
{
    return g_hash_table_insert(table, (void *)key, (void *)guid_key(index + 1));
}

/* The letter before a GUID in a name such as "S-0002c90200000001". */
static inline char kind_letter(enum topo_kind kind)
{
    return "HSR"[kind];
}

/* Reads such a name. */
bool guid_name_parse(const char *name, enum topo_kind *kind, uint64_t *guid);
