/* NdStartup() and its companions. The first provider that has an address serves it. */
#include "drivers/nd/common/addresses.h"
#include "drivers/nd/include/ndsupport.h"
#include "drivers/nd/support/catalogue.h"

#include <stdio.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned startups;
static struct provider *providers; /* nullptr until they are loaded. */
static size_t provider_count;

static HRESULT load_providers(void)
{
    struct catalogue catalogue;
    char built_in_path[PATH_MAX];

    built_in_provider(built_in_path);
    HRESULT status = catalogue_read(&catalogue) ? ND_SUCCESS : ND_UNSUCCESSFUL;

    if (!status && !(providers = calloc(catalogue.count + 1, sizeof *providers)))
        status = ND_NO_MEMORY;
    for (size_t i = 0; !status && i <= catalogue.count; i++) {
        bool built_in = i == catalogue.count;

        if (!built_in && !catalogue.lines[i].is_entry)
            continue;
        const char *problem =
            provider_load(&providers[provider_count], built_in ? built_in_path : catalogue.lines[i].text);

        if (!problem)
            provider_count++;
        else if (built_in)
            fprintf(stderr, "NdStartup: %s\n", problem);
        else
            fprintf(stderr, "%s:%zu: %s\n", catalogue.path, i + 1, problem);
    }
    catalogue_free(&catalogue);
    return status;
}

static void unload_providers(void)
{
    while (provider_count)
        provider_unload(&providers[--provider_count]);
    free(providers);
    providers = nullptr;
}

/* Locks, whatever it returns. */
static HRESULT enter(void)
{
    pthread_mutex_lock(&mutex);
    return !startups ? ND_DEVICE_NOT_READY : providers ? ND_SUCCESS : load_providers();
}

static HRESULT leave(HRESULT status)
{
    pthread_mutex_unlock(&mutex);
    return status;
}

HRESULT NdStartup(void)
{
    pthread_mutex_lock(&mutex);
    HRESULT status = providers ? ND_SUCCESS : load_providers();

    startups += !status;
    return leave(status);
}

HRESULT NdCleanup(void)
{
    pthread_mutex_lock(&mutex);
    if (!startups)
        return leave(ND_DEVICE_NOT_READY);
    if (!--startups)
        unload_providers();
    return leave(ND_SUCCESS);
}

void NdFlushProviders(void)
{
    pthread_mutex_lock(&mutex);
    unload_providers();
    leave(ND_SUCCESS);
}

static HRESULT query(const struct provider *provider, bool v2, SOCKET_ADDRESS_LIST *list, SIZE_T *bytes)
{
    if (!v2)
        return provider->v1->lpVtbl->QueryAddressList(provider->v1, list, bytes);
    ULONG short_bytes = *bytes;
    HRESULT status = provider->v2->lpVtbl->QueryAddressList(provider->v2, list, &short_bytes);

    *bytes = short_bytes;
    return status;
}

static void collect_face(const struct provider *provider, bool v2, struct address_set *set)
{
    SIZE_T bytes = 0;

    if (!(v2 ? (void *)provider->v2 : provider->v1) ||
        query(provider, v2, nullptr, &bytes) != ND_BUFFER_OVERFLOW)
        return;
    SOCKET_ADDRESS_LIST *list = malloc(max(bytes, sizeof *list));
    INT count = list && SUCCEEDED(query(provider, v2, list, &bytes)) ? list->iAddressCount : 0;

    for (INT i = 0; i < count; i++) {
        const SOCKET_ADDRESS *entry = &address_list_entries(list)[i];
        struct sockaddr_in address;

        if (!address_import(entry->lpSockaddr, entry->iSockaddrLength, &address))
            address_set_add(set, address.sin_addr);
    }
    free(list);
}

static HRESULT collect(DWORD flags, struct address_set *set)
{
    HRESULT status = enter();

    set->count = 0;
    for (size_t i = 0; !status && i < provider_count; i++) {
        if (!(flags & ND_QUERY_EXCLUDE_NDv2_ADDRESSES))
            collect_face(&providers[i], true, set);
        if (!(flags & ND_QUERY_EXCLUDE_NDv1_ADDRESSES))
            collect_face(&providers[i], false, set);
    }
    return leave(status);
}

HRESULT NdQueryAddressList(DWORD flags, SOCKET_ADDRESS_LIST *list, SIZE_T *bytes)
{
    struct address_set set;
    HRESULT status = collect(flags, &set);

    return status ? status : address_set_export(&set, list, bytes);
}

HRESULT NdCheckAddress(const struct sockaddr *address, SIZE_T bytes)
{
    struct address_set set;
    struct sockaddr_in wanted;
    HRESULT status = collect(0, &set);

    if (status || (status = address_import(address, bytes, &wanted)))
        return status;
    return address_set_has(&set, wanted.sin_addr) ? ND_SUCCESS : ND_INVALID_ADDRESS;
}

HRESULT NdResolveAddress(const struct sockaddr *remote, SIZE_T remote_bytes, struct sockaddr *local,
                         SIZE_T *local_bytes)
{
    struct address_set set;
    struct sockaddr_in target, nearest = {.sin_family = AF_INET};
    HRESULT status = collect(0, &set);

    if (status || (status = address_import(remote, remote_bytes, &target)))
        return status;
    if (!set.count)
        return ND_NETWORK_UNREACHABLE;
    /* The longest common prefix. */
    nearest.sin_addr = set.addresses[0];
    for (unsigned i = 1; i < set.count; i++)
        if (ntohl(set.addresses[i].s_addr ^ target.sin_addr.s_addr) <
            ntohl(nearest.sin_addr.s_addr ^ target.sin_addr.s_addr))
            nearest.sin_addr = set.addresses[i];
    return export_bytes(&nearest, sizeof nearest, local, local_bytes);
}

static HRESULT open_with(const struct provider *provider, REFIID iid, const struct sockaddr *address,
                         SIZE_T bytes, void **adapter)
{
    UINT64 id;

    if (IsEqualIID(iid, &IID_INDAdapter))
        return provider->v1
                   ? provider->v1->lpVtbl->OpenAdapter(provider->v1, address, bytes, (INDAdapter **)adapter)
                   : ND_INVALID_ADDRESS;
    if (!provider->v2 || FAILED(provider->v2->lpVtbl->ResolveAddress(provider->v2, address, bytes, &id)))
        return ND_INVALID_ADDRESS;
    return provider->v2->lpVtbl->OpenAdapter(provider->v2, iid, id, adapter);
}

HRESULT NdOpenAdapter(REFIID iid, const struct sockaddr *address, SIZE_T bytes, void **adapter)
{
    HRESULT status = enter();

    if (status || !adapter)
        return leave(status ? status : ND_INVALID_PARAMETER);
    status = ND_INVALID_ADDRESS;
    for (size_t i = 0; status == ND_INVALID_ADDRESS && i < provider_count; i++)
        status = open_with(&providers[i], iid, address, bytes, adapter);
    return leave(status);
}

HRESULT NdOpenV1Adapter(const struct sockaddr *address, SIZE_T bytes, INDAdapter **adapter)
{
    return NdOpenAdapter(&IID_INDAdapter, address, bytes, (void **)adapter);
}
