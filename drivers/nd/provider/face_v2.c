/* Version 2 of the interface, which today's programs use. */
#include "drivers/nd/include/ndwin32_provider.h"
#include "drivers/nd/provider/api.h"

#define OVERLAPPED_METHODS                                                                                   \
    UNKNOWN_METHODS, .CancelOverlappedRequests = (void *)object_cancel,                                      \
        .GetOverlappedResult = (void *)object_result

/* Makes a call of the core's with its SIZE_T `size` standing for the caller's ULONG. */
#define WITH_SIZE(bytes, call)                                                                               \
    __extension__({                                                                                          \
        SIZE_T size = (bytes) ? *(bytes) : 0;                                                                \
        HRESULT sized_status = (bytes) ? (call) : ND_INVALID_PARAMETER;                                      \
        if (bytes)                                                                                           \
            *(bytes) = size;                                                                                 \
        sized_status;                                                                                        \
    })

enum {
    COMMON_FLAGS = ND_OP_FLAG_SILENT_SUCCESS | ND_OP_FLAG_READ_FENCE,
    WRITE_FLAGS = COMMON_FLAGS | ND_OP_FLAG_INLINE,
    SEND_FLAGS = WRITE_FLAGS | ND_OP_FLAG_SEND_AND_SOLICIT_EVENT,
    BIND_FLAGS = COMMON_FLAGS | ND_OP_FLAG_ALLOW_READ | ND_OP_FLAG_ALLOW_WRITE,
};

/* Notifications come from whichever thread is at hand. */
static HRESULT get_notify_affinity(void *self, USHORT *group, KAFFINITY *affinity)
{
    return ND_NOT_SUPPORTED;
}

static HRESULT cq_resize_v2(IND2CompletionQueue *self, ULONG depth)
{
    return cq_resize((struct cq *)self, depth);
}

static const struct face cq_face = {
    &(const IND2CompletionQueueVtbl){OVERLAPPED_METHODS, (void *)get_notify_affinity, cq_resize_v2,
                                     (void *)cq_notify, (void *)cq_take},
    &IID_IND2CompletionQueue, &IID_IND2Overlapped};

static HRESULT import_sges(struct post *post, struct sge sges[MAX_SGES], const ND2_SGE *given, ULONG count)
{
    if (count > MAX_SGES)
        return ND_DATA_OVERRUN;
    if (count && !given)
        return ND_INVALID_PARAMETER_2;
    for (ULONG i = 0; i < count; i++)
        sges[i] = (struct sge){given[i].Buffer, given[i].BufferLength, given[i].MemoryRegionToken,
                               post->flags & ND_OP_FLAG_INLINE};
    post->sges = sges;
    post->sge_count = count;
    return ND_SUCCESS;
}

static HRESULT srq_receive_v2(IND2SharedReceiveQueue *self, void *context, const ND2_SGE *given, ULONG count)
{
    struct post post = {Nd2RequestTypeReceive, context};
    struct sge sges[MAX_SGES];
    HRESULT status = import_sges(&post, sges, given, count);

    return status ? status : srq_receive((struct srq *)self, &post);
}

static const struct face srq_face = {
    &(const IND2SharedReceiveQueueVtbl){OVERLAPPED_METHODS, (void *)get_notify_affinity, (void *)srq_modify,
                                        (void *)srq_notify, srq_receive_v2},
    &IID_IND2SharedReceiveQueue, &IID_IND2Overlapped};

static const struct face region_face = {
    &(const IND2MemoryRegionVtbl){OVERLAPPED_METHODS, (void *)region_register, (void *)region_deregister,
                                  (void *)region_token, (void *)region_token},
    &IID_IND2MemoryRegion, &IID_IND2Overlapped};

static const struct face window_face = {&(const IND2MemoryWindowVtbl){UNKNOWN_METHODS, (void *)window_token},
                                        &IID_IND2MemoryWindow};

static HRESULT post_data(IND2QueuePair *self, struct post *post, const ND2_SGE *given, ULONG count)
{
    struct sge sges[MAX_SGES];
    HRESULT status = import_sges(post, sges, given, count);

    return status ? status : qp_post((struct qp *)self, post);
}

MESSAGE_PATH static HRESULT qp_send(IND2QueuePair *self, void *context, const ND2_SGE *sges, ULONG count,
                                    ULONG flags)
{
    return flags & ~SEND_FLAGS
               ? ND_INVALID_PARAMETER_4
               : post_data(self, &(struct post){Nd2RequestTypeSend, context, flags}, sges, count);
}

static HRESULT qp_receive(IND2QueuePair *self, void *context, const ND2_SGE *sges, ULONG count)
{
    return post_data(self, &(struct post){Nd2RequestTypeReceive, context}, sges, count);
}

static HRESULT qp_bind(IND2QueuePair *self, void *context, IUnknown *region, IUnknown *window,
                       const void *buffer, SIZE_T bytes, ULONG flags)
{
    struct region *ours = object_as(region, &region_face, self);
    struct post post = {Nd2RequestTypeBind,
                        context,
                        flags,
                        .window = object_as(window, &window_face, self),
                        .region_token = ours ? region_token(ours) : 0,
                        .buffer = buffer,
                        .bytes = bytes};
    HRESULT status = FIRST_BAD_PARAMETER(false, !ours, !post.window, false, false, flags & ~BIND_FLAGS);

    return status ? status : qp_post((struct qp *)self, &post);
}

static HRESULT qp_invalidate(IND2QueuePair *self, void *context, IUnknown *window, ULONG flags)
{
    struct post post = {Nd2RequestTypeInvalidate, context, flags,
                        .window = object_as(window, &window_face, self)};
    HRESULT status = FIRST_BAD_PARAMETER(false, !post.window, flags & ~COMMON_FLAGS);

    return status ? status : qp_post((struct qp *)self, &post);
}

/* Programs pass one set of flags for reads and writes, and inline means nothing to a read. */
static HRESULT qp_read(IND2QueuePair *self, void *context, const ND2_SGE *sges, ULONG count, UINT64 address,
                       UINT32 token, ULONG flags)
{
    struct post post = {Nd2RequestTypeRead, context, flags & COMMON_FLAGS, .remote_address = address,
                        .remote_token = token};

    return flags & ~WRITE_FLAGS ? ND_INVALID_PARAMETER_6 : post_data(self, &post, sges, count);
}

static HRESULT qp_write(IND2QueuePair *self, void *context, const ND2_SGE *sges, ULONG count, UINT64 address,
                        UINT32 token, ULONG flags)
{
    struct post post = {Nd2RequestTypeWrite, context, flags, .remote_address = address,
                        .remote_token = token};

    return flags & ~WRITE_FLAGS ? ND_INVALID_PARAMETER_6 : post_data(self, &post, sges, count);
}

static const struct face qp_face = {&(const IND2QueuePairVtbl){UNKNOWN_METHODS, (void *)qp_flush_all, qp_send,
                                                               qp_receive, qp_bind, qp_invalidate, qp_read,
                                                               qp_write},
                                    &IID_IND2QueuePair};

static HRESULT connector_bind_v2(IND2Connector *self, const struct sockaddr *address, ULONG bytes)
{
    return connector_bind((struct connector *)self, address, bytes);
}

static HRESULT connector_connect_v2(IND2Connector *self, IUnknown *qp, const struct sockaddr *address,
                                    ULONG address_bytes, ULONG inbound_reads, ULONG outbound_reads,
                                    const void *data, ULONG bytes, OVERLAPPED *overlapped)
{
    struct terms terms = {
        object_as(qp, &qp_face, self), {inbound_reads, outbound_reads}, {data, bytes}, overlapped};

    return connector_connect((struct connector *)self, address, address_bytes, &terms);
}

static HRESULT connector_accept_v2(IND2Connector *self, IUnknown *qp, ULONG inbound_reads,
                                   ULONG outbound_reads, const void *data, ULONG bytes,
                                   OVERLAPPED *overlapped)
{
    struct terms terms = {
        object_as(qp, &qp_face, self), {inbound_reads, outbound_reads}, {data, bytes}, overlapped};

    return connector_accept((struct connector *)self, &terms);
}

static HRESULT connector_reject_v2(IND2Connector *self, const void *data, ULONG bytes)
{
    return connector_reject((struct connector *)self, &(struct private_data){data, bytes});
}

static HRESULT connector_get_read_limits(IND2Connector *self, ULONG *inbound, ULONG *outbound)
{
    struct read_limits reads;
    HRESULT status = connector_read_limits((struct connector *)self, &reads);

    if (!status && inbound)
        *inbound = reads.inbound;
    if (!status && outbound)
        *outbound = reads.outbound;
    return status;
}

static HRESULT connector_get_private_data(IND2Connector *self, void *data, ULONG *bytes)
{
    return WITH_SIZE(bytes, connector_private_data((struct connector *)self, data, &size));
}

static HRESULT connector_local_address(IND2Connector *self, struct sockaddr *address, ULONG *bytes)
{
    return WITH_SIZE(bytes, connector_address((struct connector *)self, false, address, &size));
}

static HRESULT connector_peer_address(IND2Connector *self, struct sockaddr *address, ULONG *bytes)
{
    return WITH_SIZE(bytes, connector_address((struct connector *)self, true, address, &size));
}

static const struct face connector_face = {
    &(const IND2ConnectorVtbl){OVERLAPPED_METHODS, connector_bind_v2, connector_connect_v2,
                               (void *)connector_complete, connector_accept_v2, connector_reject_v2,
                               connector_get_read_limits, connector_get_private_data, connector_local_address,
                               connector_peer_address, (void *)connector_notify_disconnect,
                               (void *)connector_disconnect},
    &IID_IND2Connector, &IID_IND2Overlapped};

static HRESULT listener_bind_v2(IND2Listener *self, const struct sockaddr *address, ULONG bytes)
{
    return listener_bind((struct listener *)self, address, bytes);
}

static HRESULT listener_listen_v2(IND2Listener *self, ULONG backlog)
{
    return listener_listen((struct listener *)self, backlog);
}

static HRESULT listener_local_address(IND2Listener *self, struct sockaddr *address, ULONG *bytes)
{
    return WITH_SIZE(bytes, listener_address((struct listener *)self, address, &size));
}

static HRESULT listener_get_request(IND2Listener *self, IUnknown *connector, OVERLAPPED *overlapped)
{
    return listener_await((struct listener *)self, object_as(connector, &connector_face, self), overlapped);
}

static const struct face listener_face = {
    &(const IND2ListenerVtbl){OVERLAPPED_METHODS, listener_bind_v2, listener_listen_v2,
                              listener_local_address, listener_get_request},
    &IID_IND2Listener, &IID_IND2Overlapped};

static HRESULT adapter_create_file(IND2Adapter *self, HANDLE *file)
{
    return !file ? ND_INVALID_PARAMETER_1 : (*file = NdWin32CreateFile()) ? ND_SUCCESS : ND_NO_MEMORY;
}

static HRESULT adapter_query(IND2Adapter *self, ND2_ADAPTER_INFO *info, ULONG *bytes)
{
    ND2_ADAPTER_INFO ours;

    adapter_describe((struct adapter *)self, &ours);
    return WITH_SIZE(bytes, export_bytes(&ours, sizeof ours, info, &size));
}

static HRESULT adapter_query_addresses(IND2Adapter *self, SOCKET_ADDRESS_LIST *list, ULONG *bytes)
{
    struct address_set set = {1, {((struct adapter *)self)->address}};

    return WITH_SIZE(bytes, address_set_export(&set, list, &size));
}

/* An object with no overlapped requests needs no file. */
static HRESULT check_creation(const struct creation *creation, REFIID iid)
{
    if (!creation->object)
        return ND_INVALID_PARAMETER;
    *creation->object = nullptr;
    if (!face_has(creation->face, iid))
        return E_NOINTERFACE;
    return !creation->face->base_iid || NdWin32IsFile(creation->file) ? ND_SUCCESS : ND_INVALID_HANDLE;
}

static HRESULT create_plain(HRESULT (*create)(const struct creation *), struct creation creation, REFIID iid)
{
    HRESULT status = check_creation(&creation, iid);

    return status ? status : create(&creation);
}

static HRESULT adapter_create_cq(IND2Adapter *self, REFIID iid, HANDLE file, ULONG depth, USHORT group,
                                 KAFFINITY affinity, void **object)
{
    struct creation creation = {&cq_face, (struct adapter *)self, file, object};
    HRESULT status = check_creation(&creation, iid);

    return status                           ? status
           : !depth || depth > MAX_CQ_DEPTH ? ND_INVALID_PARAMETER_3
                                            : cq_create(&creation, depth);
}

static HRESULT adapter_create_region(IND2Adapter *self, REFIID iid, HANDLE file, void **object)
{
    return create_plain(region_create, (struct creation){&region_face, (struct adapter *)self, file, object},
                        iid);
}

static HRESULT adapter_create_window(IND2Adapter *self, REFIID iid, void **object)
{
    struct creation creation = {&window_face, (struct adapter *)self, nullptr, object};
    HRESULT status = check_creation(&creation, iid);

    return status ? status : window_create(&creation, nullptr);
}

static HRESULT adapter_create_srq(IND2Adapter *self, REFIID iid, HANDLE file, ULONG depth, ULONG max_sges,
                                  ULONG threshold, USHORT group, KAFFINITY affinity, void **object)
{
    struct creation creation = {&srq_face, (struct adapter *)self, file, object};
    HRESULT status = check_creation(&creation, iid);

    if (!status)
        status = FIRST_BAD_PARAMETER(false, false, !depth || depth > MAX_QUEUE_DEPTH, max_sges > MAX_SGES);
    return status ? status : srq_create(&creation, depth, max_sges, threshold);
}

static HRESULT create_qp(IND2Adapter *self, REFIID iid, const struct qp_shape *shape, HRESULT bad_parameter,
                         void **object)
{
    struct creation creation = {&qp_face, (struct adapter *)self, nullptr, object};
    HRESULT status = check_creation(&creation, iid);

    return status ? status : bad_parameter ? bad_parameter : qp_create(&creation, shape);
}

static HRESULT adapter_create_qp(IND2Adapter *self, REFIID iid, IUnknown *receive_cq, IUnknown *initiator_cq,
                                 void *context, ULONG receive_depth, ULONG initiator_depth,
                                 ULONG receive_sges, ULONG initiator_sges, ULONG inline_bytes, void **object)
{
    struct qp_shape shape = {object_as(receive_cq, &cq_face, self),
                             object_as(initiator_cq, &cq_face, self),
                             nullptr,
                             context,
                             receive_depth,
                             initiator_depth,
                             receive_sges,
                             initiator_sges,
                             inline_bytes};

    return create_qp(self, iid, &shape,
                     FIRST_BAD_PARAMETER(false, !shape.receive_cq, !shape.initiator_cq, false,
                                         receive_depth > MAX_QUEUE_DEPTH, initiator_depth > MAX_QUEUE_DEPTH,
                                         receive_sges > MAX_SGES, initiator_sges > MAX_SGES,
                                         inline_bytes > MAX_INLINE_BYTES),
                     object);
}

static HRESULT adapter_create_qp_with_srq(IND2Adapter *self, REFIID iid, IUnknown *receive_cq,
                                          IUnknown *initiator_cq, IUnknown *srq, void *context,
                                          ULONG initiator_depth, ULONG initiator_sges, ULONG inline_bytes,
                                          void **object)
{
    struct qp_shape shape = {object_as(receive_cq, &cq_face, self),
                             object_as(initiator_cq, &cq_face, self),
                             object_as(srq, &srq_face, self),
                             context,
                             0,
                             initiator_depth,
                             0,
                             initiator_sges,
                             inline_bytes};

    return create_qp(self, iid, &shape,
                     FIRST_BAD_PARAMETER(false, !shape.receive_cq, !shape.initiator_cq, !shape.srq, false,
                                         initiator_depth > MAX_QUEUE_DEPTH, initiator_sges > MAX_SGES,
                                         inline_bytes > MAX_INLINE_BYTES),
                     object);
}

static HRESULT adapter_create_connector(IND2Adapter *self, REFIID iid, HANDLE file, void **object)
{
    return create_plain(connector_create,
                        (struct creation){&connector_face, (struct adapter *)self, file, object}, iid);
}

static HRESULT adapter_create_listener(IND2Adapter *self, REFIID iid, HANDLE file, void **object)
{
    return create_plain(listener_create,
                        (struct creation){&listener_face, (struct adapter *)self, file, object}, iid);
}

static const struct face adapter_face = {
    &(const IND2AdapterVtbl){UNKNOWN_METHODS, adapter_create_file, adapter_query, adapter_query_addresses,
                             adapter_create_cq, adapter_create_region, adapter_create_window,
                             adapter_create_srq, adapter_create_qp, adapter_create_qp_with_srq,
                             adapter_create_connector, adapter_create_listener},
    &IID_IND2Adapter};

static HRESULT provider_query_addresses(IND2Provider *self, SOCKET_ADDRESS_LIST *list, ULONG *bytes)
{
    struct address_set set;

    provider_addresses(&set);
    return WITH_SIZE(bytes, address_set_export(&set, list, &size));
}

/* An adapter's id is its IP address. */
static HRESULT provider_resolve(IND2Provider *self, const struct sockaddr *address, ULONG bytes,
                                UINT64 *adapter_id)
{
    struct sockaddr_in local;
    struct address_set set;

    provider_addresses(&set);
    if (address_import(address, bytes, &local) || !address_set_has(&set, local.sin_addr))
        return ND_INVALID_ADDRESS;
    *adapter_id = ntohl(local.sin_addr.s_addr);
    return ND_SUCCESS;
}

static HRESULT provider_open(IND2Provider *self, REFIID iid, UINT64 adapter_id, void **object)
{
    struct creation creation = {&adapter_face, .object = object};
    HRESULT status = adapter_id > UINT32_MAX ? ND_INVALID_PARAMETER : check_creation(&creation, iid);

    return status ? status : adapter_open(&creation, (struct in_addr){htonl(adapter_id)}, false);
}

const struct face v2_provider_face = {
    &(const IND2ProviderVtbl){UNKNOWN_METHODS, provider_query_addresses, provider_resolve, provider_open},
    &IID_IND2Provider};
