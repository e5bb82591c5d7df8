/* Socket addresses as Network Direct passes them. IPv4 only. */
#pragma once

#include "drivers/nd/include/ndspi.h"

enum {
    MAX_ADDRESSES = 64
};

struct address_set {
    unsigned count;
    struct in_addr addresses[MAX_ADDRESSES];
};

bool address_set_has(const struct address_set *set, struct in_addr address);

/* Ignores a repeat, and any beyond MAX_ADDRESSES. */
void address_set_add(struct address_set *set, struct in_addr address);

/* Each sets `*room` to the size needed, and gives ND_BUFFER_OVERFLOW if that is more than it was. */
HRESULT address_set_export(const struct address_set *set, SOCKET_ADDRESS_LIST *list, SIZE_T *room);
HRESULT export_bytes(const void *from, SIZE_T bytes, void *to, SIZE_T *room);

/* ND_INVALID_ADDRESS unless it is a whole IPv4 address. */
HRESULT address_import(const struct sockaddr *address, SIZE_T bytes, struct sockaddr_in *imported);

static inline SOCKET_ADDRESS *address_list_entries(SOCKET_ADDRESS_LIST *list)
{
    return (SOCKET_ADDRESS *)((char *)list + offsetof(SOCKET_ADDRESS_LIST, Address));
}
