#include "drivers/nd/common/addresses.h"

bool address_set_has(const struct address_set *set, struct in_addr address)
{
    for (unsigned i = 0; i < set->count; i++)
        if (set->addresses[i].s_addr == address.s_addr)
            return true;
    return false;
}

void address_set_add(struct address_set *set, struct in_addr address)
{
    if (set->count < MAX_ADDRESSES && !address_set_has(set, address))
        set->addresses[set->count++] = address;
}

static HRESULT check_room(const void *to, SIZE_T bytes, SIZE_T *room)
{
    if (!room)
        return ND_INVALID_PARAMETER;
    SIZE_T given = to ? *room : 0;

    *room = bytes;
    return given < bytes ? ND_BUFFER_OVERFLOW : ND_SUCCESS;
}

HRESULT address_set_export(const struct address_set *set, SOCKET_ADDRESS_LIST *list, SIZE_T *room)
{
    SIZE_T head_bytes = offsetof(SOCKET_ADDRESS_LIST, Address) + set->count * sizeof(SOCKET_ADDRESS);
    HRESULT status = check_room(list, head_bytes + set->count * sizeof(struct sockaddr_in), room);

    if (status)
        return status;
    struct sockaddr_in *addresses = (struct sockaddr_in *)((char *)list + head_bytes);

    list->iAddressCount = (INT)set->count;
    for (unsigned i = 0; i < set->count; i++) {
        addresses[i] = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr = set->addresses[i]};
        address_list_entries(list)[i] = (SOCKET_ADDRESS){(struct sockaddr *)&addresses[i], sizeof *addresses};
    }
    return ND_SUCCESS;
}

HRESULT export_bytes(const void *from, SIZE_T bytes, void *to, SIZE_T *room)
{
    HRESULT status = check_room(to, bytes, room);

    if (!status && bytes)
        memcpy(to, from, bytes);
    return status;
}

HRESULT address_import(const struct sockaddr *address, SIZE_T bytes, struct sockaddr_in *imported)
{
    if (!address || bytes < sizeof *imported)
        return ND_INVALID_ADDRESS;
    memcpy(imported, address, sizeof *imported);
    return imported->sin_family == AF_INET ? ND_SUCCESS : ND_INVALID_ADDRESS;
}
