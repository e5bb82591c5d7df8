/* Version 1 of the interface, which NDPROV-MX had. */
#include "drivers/nd/provider/api.h"

#include <endian.h>

#define OVERLAPPED_METHODS                                                                                   \
    UNKNOWN_METHODS, .CancelOverlappedRequests = (void *)object_cancel,                                      \
        .GetOverlappedResult = (void *)get_result

enum {
    COMMON_FLAGS = ND_OP_FLAG_SILENT_SUCCESS | ND_OP_FLAG_READ_FENCE,
    SEND_FLAGS = COMMON_FLAGS | ND_OP_FLAG_SEND_AND_SOLICIT_EVENT,
    ACCESS_FLAGS = ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE,
    RESULTS_PER_STEP = 32,
};

static HRESULT get_result(void *self, OVERLAPPED *overlapped, SIZE_T *bytes, BOOL wait)
{
    if (bytes)
        *bytes = 0;
    return object_result(self, overlapped, wait);
}

/* Every object of an adapter reports through the adapter's one file. */
static struct creation child_of(void *parent, const struct face *face, void *child)
{
    struct adapter *adapter = ((struct object *)parent)->adapter;

    return (struct creation){face, adapter, adapter->object.file, child};
}

static uint32_t token_of(ND_MR_HANDLE region)
{
    return (uintptr_t)region > UINT32_MAX ? 0 : (uintptr_t)region;
}

static HRESULT cq_resize_v1(INDCompletionQueue *self, SIZE_T entries)
{
    return cq_resize((struct cq *)self, entries);
}

static HRESULT cq_notify_v1(INDCompletionQueue *self, DWORD type, OVERLAPPED *overlapped)
{
    return cq_notify((struct cq *)self, type, overlapped);
}

static SIZE_T cq_get_results(INDCompletionQueue *self, ND_RESULT *results[], SIZE_T count)
{
    ND2_RESULT step[RESULTS_PER_STEP];
    SIZE_T total = 0;

    for (uint32_t taken = RESULTS_PER_STEP; taken == RESULTS_PER_STEP && total < count;) {
        taken = cq_take((struct cq *)self, step, min(count - total, RESULTS_PER_STEP));
        for (uint32_t i = 0; i < taken; i++) {
            ND_RESULT *result = results[total++] = step[i].RequestContext;

            if (result)
                *result = (ND_RESULT){step[i].Status, step[i].BytesTransferred};
        }
    }
    return total;
}

static const struct face cq_face = {
    &(const INDCompletionQueueVtbl){OVERLAPPED_METHODS, cq_resize_v1, cq_notify_v1, cq_get_results},
    &IID_INDCompletionQueue, &IID_INDOverlapped};

static const struct face window_face = {&(const INDMemoryWindowVtbl){UNKNOWN_METHODS}, &IID_INDMemoryWindow};

static HRESULT post_data(INDEndpoint *self, struct post post, const ND_SGE *given, SIZE_T count)
{
    bool is_source = post.type == Nd2RequestTypeSend || post.type == Nd2RequestTypeWrite;
    struct sge sges[MAX_SGES];

    if (count > MAX_SGES)
        return ND_DATA_OVERRUN;
    if (count && !given)
        return ND_INVALID_PARAMETER_2;
    for (SIZE_T i = 0; i < count; i++)
        sges[i] =
            (struct sge){given[i].pAddr, given[i].Length, token_of(given[i].hMr), is_source && !given[i].hMr};
    post.sges = sges;
    post.sge_count = count;
    return qp_post((struct qp *)self, &post);
}

static HRESULT endpoint_flush(INDEndpoint *self)
{
    return qp_flush_all((struct qp *)self);
}

static void endpoint_start_batch(INDEndpoint *self)
{
    qp_batch((struct qp *)self, true);
}

static void endpoint_submit_batch(INDEndpoint *self)
{
    qp_batch((struct qp *)self, false);
}

static HRESULT endpoint_send(INDEndpoint *self, ND_RESULT *result, const ND_SGE *sges, SIZE_T count,
                             DWORD flags)
{
    return flags & ~SEND_FLAGS
               ? ND_INVALID_PARAMETER_4
               : post_data(self, (struct post){Nd2RequestTypeSend, result, flags}, sges, count);
}

static HRESULT endpoint_send_and_invalidate(INDEndpoint *self, ND_RESULT *result, const ND_SGE *sges,
                                            SIZE_T count, const ND_MW_DESCRIPTOR *remote, DWORD flags)
{
    if (!remote || !remote->Token)
        return ND_INVALID_PARAMETER_4;
    if (flags & ~SEND_FLAGS)
        return ND_INVALID_PARAMETER_5;
    return post_data(self,
                     (struct post){Nd2RequestTypeSend, result, flags, .remote_token = be32toh(remote->Token)},
                     sges, count);
}

static HRESULT endpoint_receive(INDEndpoint *self, ND_RESULT *result, const ND_SGE *sges, SIZE_T count)
{
    return post_data(self, (struct post){Nd2RequestTypeReceive, result}, sges, count);
}

static HRESULT endpoint_bind(INDEndpoint *self, ND_RESULT *result, ND_MR_HANDLE region,
                             INDMemoryWindow *window, const void *buffer, SIZE_T bytes, DWORD flags,
                             ND_MW_DESCRIPTOR *descriptor)
{
    struct post post = {Nd2RequestTypeBind,
                        result,
                        flags,
                        .window = object_as(window, &window_face, self),
                        .region_token = token_of(region),
                        .buffer = buffer,
                        .bytes = bytes,
                        .descriptor = descriptor};

    if (!post.window)
        return ND_INVALID_PARAMETER_3;
    if (flags & ~(COMMON_FLAGS | ACCESS_FLAGS) || !(flags & ACCESS_FLAGS))
        return ND_INVALID_PARAMETER_6;
    return descriptor ? qp_post((struct qp *)self, &post) : ND_INVALID_PARAMETER_7;
}

static HRESULT endpoint_invalidate(INDEndpoint *self, ND_RESULT *result, INDMemoryWindow *window, DWORD flags)
{
    struct post post = {Nd2RequestTypeInvalidate, result, flags,
                        .window = object_as(window, &window_face, self)};

    return !post.window            ? ND_INVALID_PARAMETER_2
           : flags & ~COMMON_FLAGS ? ND_INVALID_PARAMETER_3
                                   : qp_post((struct qp *)self, &post);
}

static HRESULT post_remote(INDEndpoint *self, struct post post, const ND_SGE *sges, SIZE_T count,
                           const ND_MW_DESCRIPTOR *remote, ULONGLONG offset)
{
    if (!remote)
        return ND_INVALID_PARAMETER_4;
    if (post.flags & ~COMMON_FLAGS)
        return ND_INVALID_PARAMETER_6;
    post.remote_address = be64toh(remote->Base) + offset;
    post.remote_token = be32toh(remote->Token);
    return post_data(self, post, sges, count);
}

static HRESULT endpoint_read(INDEndpoint *self, ND_RESULT *result, const ND_SGE *sges, SIZE_T count,
                             const ND_MW_DESCRIPTOR *remote, ULONGLONG offset, DWORD flags)
{
    return post_remote(self, (struct post){Nd2RequestTypeRead, result, flags}, sges, count, remote, offset);
}

static HRESULT endpoint_write(INDEndpoint *self, ND_RESULT *result, const ND_SGE *sges, SIZE_T count,
                              const ND_MW_DESCRIPTOR *remote, ULONGLONG offset, DWORD flags)
{
    return post_remote(self, (struct post){Nd2RequestTypeWrite, result, flags}, sges, count, remote, offset);
}

static const struct face endpoint_face = {
    &(const INDEndpointVtbl){UNKNOWN_METHODS, endpoint_flush, endpoint_start_batch, endpoint_submit_batch,
                             endpoint_send, endpoint_send_and_invalidate, endpoint_receive, endpoint_bind,
                             endpoint_invalidate, endpoint_read, endpoint_write},
    &IID_INDEndpoint};

static HRESULT connector_create_endpoint(INDConnector *self, INDCompletionQueue *inbound_cq,
                                         INDCompletionQueue *outbound_cq, SIZE_T inbound_entries,
                                         SIZE_T outbound_entries, SIZE_T inbound_sges, SIZE_T outbound_sges,
                                         SIZE_T inbound_reads, SIZE_T outbound_reads, SIZE_T *max_inline,
                                         INDEndpoint **endpoint)
{
    struct qp_shape shape = {object_as(inbound_cq, &cq_face, self),
                             object_as(outbound_cq, &cq_face, self),
                             nullptr,
                             nullptr,
                             inbound_entries,
                             outbound_entries,
                             inbound_sges,
                             outbound_sges,
                             MAX_INLINE_BYTES,
                             {inbound_reads, outbound_reads}};
    HRESULT status = FIRST_BAD_PARAMETER(
        !shape.receive_cq, !shape.initiator_cq, inbound_entries > MAX_QUEUE_DEPTH,
        outbound_entries > MAX_QUEUE_DEPTH, inbound_sges > MAX_SGES, outbound_sges > MAX_SGES,
        inbound_reads > MAX_READS, outbound_reads > MAX_READS, false, !endpoint);
    struct creation creation = child_of(self, &endpoint_face, endpoint);

    if (!status && max_inline)
        *max_inline = MAX_INLINE_BYTES;
    return status ? status : qp_create(&creation, &shape);
}

static struct terms terms_of(INDConnector *self, INDEndpoint *endpoint, const void *data, SIZE_T bytes,
                             OVERLAPPED *overlapped)
{
    struct qp *qp = object_as(endpoint, &endpoint_face, self);

    return (struct terms){qp, qp ? qp_v1_reads(qp) : (struct read_limits){}, {data, bytes}, overlapped};
}

static HRESULT connector_connect_v1(INDConnector *self, INDEndpoint *endpoint, const struct sockaddr *address,
                                    SIZE_T address_bytes, INT protocol, USHORT local_port, const void *data,
                                    SIZE_T bytes, OVERLAPPED *overlapped)
{
    struct sockaddr_in local = {.sin_family = AF_INET, .sin_port = htons(local_port)};
    struct terms terms = terms_of(self, endpoint, data, bytes, overlapped);
    HRESULT status = local_port
                         ? connector_bind((struct connector *)self, (struct sockaddr *)&local, sizeof local)
                         : ND_SUCCESS;

    return status ? status : connector_connect((struct connector *)self, address, address_bytes, &terms);
}

static HRESULT connector_accept_v1(INDConnector *self, INDEndpoint *endpoint, const void *data, SIZE_T bytes,
                                   OVERLAPPED *overlapped)
{
    struct terms terms = terms_of(self, endpoint, data, bytes, overlapped);

    return connector_accept((struct connector *)self, &terms);
}

static HRESULT connector_reject_v1(INDConnector *self, const void *data, SIZE_T bytes)
{
    return connector_reject((struct connector *)self, &(struct private_data){data, bytes});
}

static HRESULT connector_get_data(INDConnector *self, SIZE_T *inbound_reads, SIZE_T *outbound_reads,
                                  void *data, SIZE_T *bytes)
{
    struct read_limits reads;
    HRESULT status = connector_read_limits((struct connector *)self, &reads);

    if (status)
        return status;
    if (inbound_reads)
        *inbound_reads = reads.inbound;
    if (outbound_reads)
        *outbound_reads = reads.outbound;
    return bytes ? connector_private_data((struct connector *)self, data, bytes) : ND_SUCCESS;
}

static HRESULT connector_local_address(INDConnector *self, struct sockaddr *address, SIZE_T *bytes)
{
    return connector_address((struct connector *)self, false, address, bytes);
}

static HRESULT connector_peer_address(INDConnector *self, struct sockaddr *address, SIZE_T *bytes)
{
    return connector_address((struct connector *)self, true, address, bytes);
}

static const struct face connector_face = {
    &(const INDConnectorVtbl){OVERLAPPED_METHODS, connector_create_endpoint, connector_connect_v1,
                              (void *)connector_complete, connector_accept_v1, connector_reject_v1,
                              connector_get_data, connector_local_address, connector_peer_address,
                              (void *)connector_notify_disconnect, (void *)connector_disconnect},
    &IID_INDConnector, &IID_INDOverlapped};

static HRESULT listener_get_request(INDListen *self, INDConnector *connector, OVERLAPPED *overlapped)
{
    return listener_await((struct listener *)self, object_as(connector, &connector_face, self), overlapped);
}

static const struct face listener_face = {&(const INDListenVtbl){OVERLAPPED_METHODS, listener_get_request},
                                          &IID_INDListen, &IID_INDOverlapped};

static HANDLE adapter_file(INDAdapter *self)
{
    return ((struct object *)self)->file;
}

static HRESULT adapter_query(INDAdapter *self, DWORD version, ND_ADAPTER_INFO *info, SIZE_T *bytes)
{
    ND2_ADAPTER_INFO v2;

    adapter_describe((struct adapter *)self, &v2);
    ND_ADAPTER_INFO v1 = {
        .VendorId = v2.VendorId,
        .DeviceId = v2.DeviceId,
        .MaxInboundSge = v2.MaxReceiveSge,
        .MaxInboundRequests = v2.MaxReceiveQueueDepth,
        .MaxInboundLength = v2.MaxTransferLength,
        .MaxOutboundSge = v2.MaxInitiatorSge,
        .MaxOutboundRequests = v2.MaxInitiatorQueueDepth,
        .MaxOutboundLength = v2.MaxTransferLength,
        .MaxInlineData = v2.MaxInlineDataSize,
        .MaxInboundReadLimit = v2.MaxInboundReadLimit,
        .MaxOutboundReadLimit = v2.MaxOutboundReadLimit,
        .MaxCqEntries = v2.MaxCompletionQueueDepth,
        .MaxRegistrationSize = v2.MaxRegistrationSize,
        .MaxWindowSize = v2.MaxWindowSize,
        .LargeRequestThreshold = v2.LargeRequestThreshold,
        .MaxCallerData = v2.MaxCallerData,
        .MaxCalleeData = v2.MaxCalleeData,
    };

    return version == ND_VERSION_1 ? export_bytes(&v1, sizeof v1, info, bytes) : ND_NOT_SUPPORTED;
}

/* Control codes are each vendor's own, and we define none. */
static HRESULT adapter_control(INDAdapter *self, DWORD code, const void *in, SIZE_T in_bytes, void *out,
                               SIZE_T out_bytes, SIZE_T *returned_bytes, OVERLAPPED *overlapped)
{
    return ND_NOT_SUPPORTED;
}

static HRESULT adapter_create_cq(INDAdapter *self, SIZE_T entries, INDCompletionQueue **cq)
{
    struct creation creation = child_of(self, &cq_face, cq);
    HRESULT status = FIRST_BAD_PARAMETER(!entries || entries > MAX_CQ_DEPTH, !cq);

    return status ? status : cq_create(&creation, entries);
}

static HRESULT adapter_register_v1(INDAdapter *self, const void *buffer, SIZE_T bytes, OVERLAPPED *overlapped,
                                   ND_MR_HANDLE *region)
{
    return region ? adapter_register((struct adapter *)self, buffer, bytes, overlapped, region)
                  : ND_INVALID_PARAMETER_4;
}

static HRESULT adapter_deregister_v1(INDAdapter *self, ND_MR_HANDLE region, OVERLAPPED *overlapped)
{
    return adapter_deregister((struct adapter *)self, token_of(region), overlapped);
}

static HRESULT adapter_create_window(INDAdapter *self, ND_RESULT *invalidate_result, INDMemoryWindow **window)
{
    struct creation creation = child_of(self, &window_face, window);

    return window ? window_create(&creation, invalidate_result) : ND_INVALID_PARAMETER_2;
}

static HRESULT adapter_create_connector(INDAdapter *self, INDConnector **connector)
{
    struct creation creation = child_of(self, &connector_face, connector);

    return connector ? connector_create(&creation) : ND_INVALID_PARAMETER_1;
}

static HRESULT adapter_listen(INDAdapter *self, SIZE_T backlog, INT protocol, USHORT port,
                              USHORT *assigned_port, INDListen **result)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    SIZE_T bytes = sizeof address;
    void *listener;
    struct creation creation = child_of(self, &listener_face, &listener);
    HRESULT status = result ? listener_create(&creation) : ND_INVALID_PARAMETER_5;

    if (status)
        return status;
    if ((status = listener_bind(listener, (struct sockaddr *)&address, bytes)) ||
        (status = listener_listen(listener, backlog))) {
        object_release(listener);
        return status;
    }
    listener_address(listener, (struct sockaddr *)&address, &bytes);
    if (assigned_port)
        *assigned_port = ntohs(address.sin_port);
    *result = listener;
    return ND_SUCCESS;
}

static const struct face adapter_face = {
    &(const INDAdapterVtbl){OVERLAPPED_METHODS, adapter_file, adapter_query, adapter_control,
                            adapter_create_cq, adapter_register_v1, adapter_deregister_v1,
                            adapter_create_window, adapter_create_connector, adapter_listen},
    &IID_INDAdapter, &IID_INDOverlapped};

static HRESULT provider_query_addresses(INDProvider *self, SOCKET_ADDRESS_LIST *list, SIZE_T *bytes)
{
    struct address_set set;

    provider_addresses(&set);
    return address_set_export(&set, list, bytes);
}

static HRESULT provider_open(INDProvider *self, const struct sockaddr *address, SIZE_T bytes,
                             INDAdapter **adapter)
{
    struct sockaddr_in local;
    HRESULT status = adapter ? address_import(address, bytes, &local) : ND_INVALID_PARAMETER_3;

    return status ? status
                  : adapter_open(&(struct creation){&adapter_face, .object = (void **)adapter},
                                 local.sin_addr, true);
}

static const struct face provider_face = {
    &(const INDProviderVtbl){UNKNOWN_METHODS, provider_query_addresses, provider_open}, &IID_INDProvider};

static HRESULT factory_create(IClassFactory *self, IUnknown *outer, REFIID iid, void **object)
{
    *object = nullptr;
    if (outer)
        return CLASS_E_NOAGGREGATION;
    if (!face_has(&provider_face, iid))
        return E_NOINTERFACE;
    return provider_create(&(struct creation){&provider_face, .object = object});
}

static HRESULT factory_lock(IClassFactory *self, BOOL lock)
{
    (lock ? object_add_reference : object_release)(self);
    return S_OK;
}

const struct face v1_factory_face = {
    &(const IClassFactoryVtbl){UNKNOWN_METHODS, factory_create, factory_lock}, &IID_IClassFactory};
