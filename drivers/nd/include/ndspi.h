/*
 * Network Direct's service provider interface, version 2; ndspi1.h has version 1. C calls a method as
 * p->lpVtbl->Method(p, ...), and C++ as p->Method(...).
 */
#pragma once

#include "nddef.h"
#include "ndspi1.h"

/* clang-format off */
#define ND2_OVERLAPPED_METHODS \
    IUNKNOWN_METHODS; \
    STDMETHOD(CancelOverlappedRequests)(THIS) PURE; \
    STDMETHOD(GetOverlappedResult)(THIS_ OVERLAPPED *overlapped, BOOL wait) PURE

DEFINE_GUID(IID_IND2Overlapped, 0xabf72719, 0xb016, 0x4a40, 0xa6, 0xf7, 0x62, 0x27, 0x91, 0xa7, 0x04, 0x4c);
#undef INTERFACE
#define INTERFACE IND2Overlapped
DECLARE_INTERFACE_(IND2Overlapped, IUnknown)
{
    ND2_OVERLAPPED_METHODS;
};

DEFINE_GUID(IID_IND2CompletionQueue, 0x20cc445e, 0x64a0, 0x4cbb, 0xaa, 0x75, 0xf6, 0xa7, 0x25, 0x1f, 0xda, 0x9e);
#undef INTERFACE
#define INTERFACE IND2CompletionQueue
DECLARE_INTERFACE_(IND2CompletionQueue, IND2Overlapped)
{
    ND2_OVERLAPPED_METHODS;
    STDMETHOD(GetNotifyAffinity)(THIS_ USHORT *group, KAFFINITY *affinity) PURE;
    STDMETHOD(Resize)(THIS_ ULONG depth) PURE;
    STDMETHOD(Notify)(THIS_ ULONG type, OVERLAPPED *overlapped) PURE;
    STDMETHOD_(ULONG, GetResults)(THIS_ ND2_RESULT results[], ULONG count) PURE;
};

DEFINE_GUID(IID_IND2SharedReceiveQueue, 0xaabd67dc, 0x459a, 0x4db1, 0x82, 0x6b, 0x56, 0xcf, 0xcc, 0x27, 0x88, 0x83);
#undef INTERFACE
#define INTERFACE IND2SharedReceiveQueue
DECLARE_INTERFACE_(IND2SharedReceiveQueue, IND2Overlapped)
{
    ND2_OVERLAPPED_METHODS;
    STDMETHOD(GetNotifyAffinity)(THIS_ USHORT *group, KAFFINITY *affinity) PURE;
    STDMETHOD(Modify)(THIS_ ULONG depth, ULONG threshold) PURE;
    STDMETHOD(Notify)(THIS_ OVERLAPPED *overlapped) PURE;
    STDMETHOD(Receive)(THIS_ void *context, const ND2_SGE *sges, ULONG sge_count) PURE;
};

DEFINE_GUID(IID_IND2MemoryRegion, 0x55dfea2f, 0xbc56, 0x4982, 0x8a, 0x45, 0x03, 0x01, 0xbe, 0x46, 0xc4, 0x13);
#undef INTERFACE
#define INTERFACE IND2MemoryRegion
DECLARE_INTERFACE_(IND2MemoryRegion, IND2Overlapped)
{
    ND2_OVERLAPPED_METHODS;
    STDMETHOD(Register)(THIS_ const void *buffer, SIZE_T bytes, ULONG flags, OVERLAPPED *overlapped) PURE;
    STDMETHOD(Deregister)(THIS_ OVERLAPPED *overlapped) PURE;
    STDMETHOD_(UINT32, GetLocalToken)(THIS) PURE;
    STDMETHOD_(UINT32, GetRemoteToken)(THIS) PURE;
};

DEFINE_GUID(IID_IND2MemoryWindow, 0x070fe1f5, 0x0ab5, 0x4361, 0x88, 0xdb, 0x97, 0x4b, 0xa7, 0x04, 0xd4, 0xb9);
#undef INTERFACE
#define INTERFACE IND2MemoryWindow
DECLARE_INTERFACE_(IND2MemoryWindow, IUnknown)
{
    IUNKNOWN_METHODS;
    STDMETHOD_(UINT32, GetRemoteToken)(THIS) PURE;
};

DEFINE_GUID(IID_IND2QueuePair, 0xeef2f332, 0xb75d, 0x4063, 0xbc, 0xe3, 0x3a, 0x0b, 0xad, 0x2d, 0x02, 0xce);
#undef INTERFACE
#define INTERFACE IND2QueuePair
DECLARE_INTERFACE_(IND2QueuePair, IUnknown)
{
    IUNKNOWN_METHODS;
    STDMETHOD(Flush)(THIS) PURE;
    STDMETHOD(Send)(THIS_ void *context, const ND2_SGE *sges, ULONG sge_count, ULONG flags) PURE;
    STDMETHOD(Receive)(THIS_ void *context, const ND2_SGE *sges, ULONG sge_count) PURE;
    STDMETHOD(Bind)(THIS_ void *context, IUnknown *region, IUnknown *window, const void *buffer, SIZE_T bytes,
        ULONG flags) PURE;
    STDMETHOD(Invalidate)(THIS_ void *context, IUnknown *window, ULONG flags) PURE;
    STDMETHOD(Read)(THIS_ void *context, const ND2_SGE *sges, ULONG sge_count, UINT64 remote_address,
        UINT32 remote_token, ULONG flags) PURE;
    STDMETHOD(Write)(THIS_ void *context, const ND2_SGE *sges, ULONG sge_count, UINT64 remote_address,
        UINT32 remote_token, ULONG flags) PURE;
};

DEFINE_GUID(IID_IND2Connector, 0x7dd615c4, 0x6b4c, 0x4866, 0x95, 0x0c, 0xf3, 0xb1, 0xd2, 0x5a, 0x53, 0x02);
#undef INTERFACE
#define INTERFACE IND2Connector
DECLARE_INTERFACE_(IND2Connector, IND2Overlapped)
{
    ND2_OVERLAPPED_METHODS;
    STDMETHOD(Bind)(THIS_ const struct sockaddr *address, ULONG address_bytes) PURE;
    STDMETHOD(Connect)(THIS_ IUnknown *qp, const struct sockaddr *address, ULONG address_bytes,
        ULONG inbound_reads, ULONG outbound_reads, const void *private_data, ULONG private_bytes,
        OVERLAPPED *overlapped) PURE;
    STDMETHOD(CompleteConnect)(THIS_ OVERLAPPED *overlapped) PURE;
    STDMETHOD(Accept)(THIS_ IUnknown *qp, ULONG inbound_reads, ULONG outbound_reads, const void *private_data,
        ULONG private_bytes, OVERLAPPED *overlapped) PURE;
    STDMETHOD(Reject)(THIS_ const void *private_data, ULONG private_bytes) PURE;
    STDMETHOD(GetReadLimits)(THIS_ ULONG *inbound_reads, ULONG *outbound_reads) PURE;
    STDMETHOD(GetPrivateData)(THIS_ void *private_data, ULONG *bytes) PURE;
    STDMETHOD(GetLocalAddress)(THIS_ struct sockaddr *address, ULONG *bytes) PURE;
    STDMETHOD(GetPeerAddress)(THIS_ struct sockaddr *address, ULONG *bytes) PURE;
    STDMETHOD(NotifyDisconnect)(THIS_ OVERLAPPED *overlapped) PURE;
    STDMETHOD(Disconnect)(THIS_ OVERLAPPED *overlapped) PURE;
};

DEFINE_GUID(IID_IND2Listener, 0x65d23d83, 0x3a57, 0x4e02, 0x86, 0xa4, 0x35, 0x01, 0x65, 0xc2, 0xd1, 0x30);
#undef INTERFACE
#define INTERFACE IND2Listener
DECLARE_INTERFACE_(IND2Listener, IND2Overlapped)
{
    ND2_OVERLAPPED_METHODS;
    STDMETHOD(Bind)(THIS_ const struct sockaddr *address, ULONG address_bytes) PURE;
    STDMETHOD(Listen)(THIS_ ULONG backlog) PURE;
    STDMETHOD(GetLocalAddress)(THIS_ struct sockaddr *address, ULONG *bytes) PURE;
    STDMETHOD(GetConnectionRequest)(THIS_ IUnknown *connector, OVERLAPPED *overlapped) PURE;
};

DEFINE_GUID(IID_IND2Adapter, 0xd89c798c, 0x4823, 0x4d69, 0x84, 0x6c, 0xdf, 0xdc, 0xcf, 0xf9, 0xe5, 0xf3);
#undef INTERFACE
#define INTERFACE IND2Adapter
DECLARE_INTERFACE_(IND2Adapter, IUnknown)
{
    IUNKNOWN_METHODS;
    STDMETHOD(CreateOverlappedFile)(THIS_ HANDLE *file) PURE;
    STDMETHOD(Query)(THIS_ ND2_ADAPTER_INFO *info, ULONG *bytes) PURE;
    STDMETHOD(QueryAddressList)(THIS_ SOCKET_ADDRESS_LIST *list, ULONG *bytes) PURE;
    STDMETHOD(CreateCompletionQueue)(THIS_ REFIID iid, HANDLE overlapped_file, ULONG depth, USHORT group,
        KAFFINITY affinity, void **object) PURE;
    STDMETHOD(CreateMemoryRegion)(THIS_ REFIID iid, HANDLE overlapped_file, void **object) PURE;
    STDMETHOD(CreateMemoryWindow)(THIS_ REFIID iid, void **object) PURE;
    STDMETHOD(CreateSharedReceiveQueue)(THIS_ REFIID iid, HANDLE overlapped_file, ULONG depth, ULONG max_sges,
        ULONG threshold, USHORT group, KAFFINITY affinity, void **object) PURE;
    STDMETHOD(CreateQueuePair)(THIS_ REFIID iid, IUnknown *receive_cq, IUnknown *initiator_cq, void *context,
        ULONG receive_depth, ULONG initiator_depth, ULONG receive_sges, ULONG initiator_sges,
        ULONG inline_bytes, void **object) PURE;
    STDMETHOD(CreateQueuePairWithSrq)(THIS_ REFIID iid, IUnknown *receive_cq, IUnknown *initiator_cq,
        IUnknown *srq, void *context, ULONG initiator_depth, ULONG initiator_sges, ULONG inline_bytes,
        void **object) PURE;
    STDMETHOD(CreateConnector)(THIS_ REFIID iid, HANDLE overlapped_file, void **object) PURE;
    STDMETHOD(CreateListener)(THIS_ REFIID iid, HANDLE overlapped_file, void **object) PURE;
};

DEFINE_GUID(IID_IND2Provider, 0x49eae6c1, 0x76c4, 0x46d0, 0x80, 0x03, 0x5c, 0x2e, 0xaa, 0x2c, 0x9a, 0x8e);
#undef INTERFACE
#define INTERFACE IND2Provider
DECLARE_INTERFACE_(IND2Provider, IUnknown)
{
    IUNKNOWN_METHODS;
    STDMETHOD(QueryAddressList)(THIS_ SOCKET_ADDRESS_LIST *list, ULONG *bytes) PURE;
    STDMETHOD(ResolveAddress)(THIS_ const struct sockaddr *address, ULONG address_bytes,
        UINT64 *adapter_id) PURE;
    STDMETHOD(OpenAdapter)(THIS_ REFIID iid, UINT64 adapter_id, void **object) PURE;
};
/* clang-format on */
