/* The library's entry points, providers and adapters. Every address stands for the engine's board. */
#include "drivers/nd/provider/core.h"

static const struct object_class provider_class;
static pthread_mutex_t startup_mutex = PTHREAD_MUTEX_INITIALIZER;

HRESULT DllGetClassObject(REFCLSID class_id, REFIID iid, void **object)
{
    const struct face *face = IsEqualIID(iid, &IID_IND2Provider)    ? &v2_provider_face
                              : IsEqualIID(iid, &IID_IClassFactory) ? &v1_factory_face
                                                                    : nullptr;

    *object = nullptr;
    return face ? provider_create(&(struct creation){.face = face, .object = object}) : E_NOINTERFACE;
}

HRESULT DllCanUnloadNow(void)
{
    return objects_exist() ? S_FALSE : S_OK;
}

HRESULT provider_create(const struct creation *creation)
{
    pthread_mutex_lock(&startup_mutex);
    if (!objects_exist()) {
        settings_read();
        /* A host without MX has no addresses, and a program that started MX itself is no error. */
        mx_set_error_handler(MX_ERRORS_RETURN);
        mx_return_t code = mx_init();

        LOG(CADAPTER, "mx_init: %s", mx_strerror(code));
    }
    HRESULT status = object_new(sizeof(struct object), &provider_class, creation) ? ND_SUCCESS : ND_NO_MEMORY;

    pthread_mutex_unlock(&startup_mutex);
    return status;
}

static void adapter_destroy(struct object *object)
{
    struct adapter *adapter = (struct adapter *)object;

    LOG(CADAPTER, "adapter %p closed", (void *)adapter);
    regions_destroy_owned(adapter);
    if (adapter->is_v1)
        CloseHandle(object->file);
}

HRESULT adapter_open(const struct creation *creation, struct in_addr address, bool is_v1)
{
    static const struct object_class class = {.destroy = adapter_destroy};
    struct address_set ours;

    provider_addresses(&ours);
    if (!address_set_has(&ours, address))
        return is_v1 ? ND_INVALID_ADDRESS : ND_INVALID_PARAMETER;
    HRESULT status = engine_hold();

    if (status)
        return status;
    struct adapter *adapter = object_new(sizeof *adapter, &class, creation);

    if (!adapter) {
        engine_drop();
        return ND_NO_MEMORY;
    }
    adapter->object.adapter = adapter;
    adapter->object.file = is_v1 ? NdWin32CreateFile() : nullptr;
    adapter->is_v1 = is_v1;
    adapter->address = address;
    LOG(CADAPTER, "adapter %p opened at %s, version %d, on MX endpoint %u", (void *)adapter,
        address_text(&(struct sockaddr_in){.sin_addr = address}).text, is_v1 ? 1 : 2, engine.endpoint_id);
    return ND_SUCCESS;
}

void adapter_describe(const struct adapter *adapter, ND2_ADAPTER_INFO *info)
{
    *info = (ND2_ADAPTER_INFO){
        .InfoVersion = ND_VERSION_2,
        .VendorId = MYRICOM_VENDOR_ID,
        .DeviceId = MYRI10G_DEVICE_ID,
        .AdapterId = ntohl(adapter->address.s_addr),
        .MaxRegistrationSize = MAX_REGISTRATION_BYTES,
        .MaxWindowSize = MAX_REGISTRATION_BYTES,
        .MaxInitiatorSge = MAX_SGES,
        .MaxReceiveSge = MAX_SGES,
        .MaxReadSge = MAX_SGES,
        .MaxTransferLength = MAX_TRANSFER_BYTES,
        .MaxInlineDataSize = MAX_INLINE_BYTES,
        .MaxInboundReadLimit = MAX_READS,
        .MaxOutboundReadLimit = MAX_READS,
        .MaxReceiveQueueDepth = MAX_QUEUE_DEPTH,
        .MaxInitiatorQueueDepth = MAX_QUEUE_DEPTH,
        .MaxSharedReceiveQueueDepth = MAX_QUEUE_DEPTH,
        .MaxCompletionQueueDepth = MAX_CQ_DEPTH,
        .InlineRequestThreshold = INLINE_THRESHOLD_BYTES,
        .LargeRequestThreshold = settings.zero_copy_bytes,
        .MaxCallerData = MAX_PRIVATE_BYTES,
        .MaxCalleeData = MAX_PRIVATE_BYTES,
        .AdapterFlags = ND_ADAPTER_FLAG_IN_ORDER_DMA_SUPPORTED | ND_ADAPTER_FLAG_CQ_RESIZE_SUPPORTED |
                        ND_ADAPTER_FLAG_LOOPBACK_CONNECTIONS_SUPPORTED,
    };
}

HRESULT adapter_import_local(const struct adapter *adapter, const struct sockaddr *address, size_t bytes,
                             struct sockaddr_in *imported)
{
    HRESULT status = address_import(address, bytes, imported);

    if (status)
        return status;
    if (imported->sin_addr.s_addr == htonl(INADDR_ANY))
        imported->sin_addr = adapter->address;
    return imported->sin_addr.s_addr == adapter->address.s_addr ? ND_SUCCESS : ND_INVALID_ADDRESS;
}
