/* Version 1 of Network Direct's service provider interface. Include ndspi.h. */
#pragma once

#include "nddef.h"

DECLARE_HANDLE(ND_MR_HANDLE);

typedef struct _ND_ADAPTER_INFO1 {
    UINT32 VendorId;
    UINT32 DeviceId;
    SIZE_T MaxInboundSge;
    SIZE_T MaxInboundRequests;
    SIZE_T MaxInboundLength;
    SIZE_T MaxOutboundSge;
    SIZE_T MaxOutboundRequests;
    SIZE_T MaxOutboundLength;
    SIZE_T MaxInlineData;
    SIZE_T MaxInboundReadLimit;
    SIZE_T MaxOutboundReadLimit;
    SIZE_T MaxCqEntries;
    SIZE_T MaxRegistrationSize;
    SIZE_T MaxWindowSize;
    SIZE_T LargeRequestThreshold;
    SIZE_T MaxCallerData;
    SIZE_T MaxCalleeData;
} ND_ADAPTER_INFO1, ND_ADAPTER_INFO;

/* The caller owns it, and GetResults() hands the same pointer back. */
typedef struct _ND_RESULT {
    HRESULT Status;
    SIZE_T BytesTransferred;
} ND_RESULT;

/* In network byte order, to be sent to the peer as it is. */
typedef struct __attribute__((packed)) _ND_MW_DESCRIPTOR {
    UINT64 Base;
    UINT64 Length;
    UINT32 Token;
} ND_MW_DESCRIPTOR;

typedef struct _ND_SGE {
    void *pAddr;
    SIZE_T Length;
    ND_MR_HANDLE hMr; /* NULL for inline data. */
} ND_SGE;

/* clang-format off */
#define ND_OVERLAPPED_METHODS \
    IUNKNOWN_METHODS; \
    STDMETHOD(CancelOverlappedRequests)(THIS) PURE; \
    STDMETHOD(GetOverlappedResult)(THIS_ OVERLAPPED *overlapped, SIZE_T *bytes, BOOL wait) PURE

DEFINE_GUID(IID_INDOverlapped, 0xc859e15e, 0x75e2, 0x4fe3, 0x8d, 0x6d, 0x0d, 0xff, 0x36, 0xf0, 0x24, 0x42);
#undef INTERFACE
#define INTERFACE INDOverlapped
DECLARE_INTERFACE_(INDOverlapped, IUnknown)
{
    ND_OVERLAPPED_METHODS;
};

DEFINE_GUID(IID_INDCompletionQueue, 0x1245a633, 0x2a32, 0x473a, 0x83, 0x0c, 0xe0, 0x5d, 0x1f, 0x86, 0x9d, 0x02);
#undef INTERFACE
#define INTERFACE INDCompletionQueue
DECLARE_INTERFACE_(INDCompletionQueue, INDOverlapped)
{
    ND_OVERLAPPED_METHODS;
    STDMETHOD(Resize)(THIS_ SIZE_T entries) PURE;
    STDMETHOD(Notify)(THIS_ DWORD type, OVERLAPPED *overlapped) PURE;
    STDMETHOD_(SIZE_T, GetResults)(THIS_ ND_RESULT *results[], SIZE_T count) PURE;
};

DEFINE_GUID(IID_INDMemoryWindow, 0x070fe1f5, 0x0ab5, 0x4361, 0x88, 0xdb, 0x97, 0x4b, 0xa7, 0x04, 0xd4, 0xb9);
#undef INTERFACE
#define INTERFACE INDMemoryWindow
DECLARE_INTERFACE_(INDMemoryWindow, IUnknown)
{
    IUNKNOWN_METHODS;
};

DEFINE_GUID(IID_INDEndpoint, 0xdbd00eab, 0xb679, 0x44a9, 0xbd, 0x65, 0xe8, 0x2f, 0x3d, 0xe1, 0x2d, 0x1a);
#undef INTERFACE
#define INTERFACE INDEndpoint
DECLARE_INTERFACE_(INDEndpoint, IUnknown)
{
    IUNKNOWN_METHODS;
    STDMETHOD(Flush)(THIS) PURE;
    STDMETHOD_(void, StartRequestBatch)(THIS) PURE;
    STDMETHOD_(void, SubmitRequestBatch)(THIS) PURE;
    STDMETHOD(Send)(THIS_ ND_RESULT *result, const ND_SGE *sges, SIZE_T sge_count, DWORD flags) PURE;
    STDMETHOD(SendAndInvalidate)(THIS_ ND_RESULT *result, const ND_SGE *sges, SIZE_T sge_count,
        const ND_MW_DESCRIPTOR *remote, DWORD flags) PURE;
    STDMETHOD(Receive)(THIS_ ND_RESULT *result, const ND_SGE *sges, SIZE_T sge_count) PURE;
    STDMETHOD(Bind)(THIS_ ND_RESULT *result, ND_MR_HANDLE region, INDMemoryWindow *window, const void *buffer,
        SIZE_T bytes, DWORD flags, ND_MW_DESCRIPTOR *descriptor) PURE;
    STDMETHOD(Invalidate)(THIS_ ND_RESULT *result, INDMemoryWindow *window, DWORD flags) PURE;
    STDMETHOD(Read)(THIS_ ND_RESULT *result, const ND_SGE *sges, SIZE_T sge_count,
        const ND_MW_DESCRIPTOR *remote, ULONGLONG offset, DWORD flags) PURE;
    STDMETHOD(Write)(THIS_ ND_RESULT *result, const ND_SGE *sges, SIZE_T sge_count,
        const ND_MW_DESCRIPTOR *remote, ULONGLONG offset, DWORD flags) PURE;
};

DEFINE_GUID(IID_INDConnector, 0x1bcaf2d1, 0xe274, 0x4aeb, 0xac, 0x57, 0xcd, 0x5d, 0x43, 0x76, 0xe0, 0xb7);
#undef INTERFACE
#define INTERFACE INDConnector
DECLARE_INTERFACE_(INDConnector, INDOverlapped)
{
    ND_OVERLAPPED_METHODS;
    STDMETHOD(CreateEndpoint)(THIS_ INDCompletionQueue *inbound_cq, INDCompletionQueue *outbound_cq,
        SIZE_T inbound_entries, SIZE_T outbound_entries, SIZE_T inbound_sges, SIZE_T outbound_sges,
        SIZE_T inbound_reads, SIZE_T outbound_reads, SIZE_T *max_inline, INDEndpoint **endpoint) PURE;
    STDMETHOD(Connect)(THIS_ INDEndpoint *endpoint, const struct sockaddr *address, SIZE_T address_bytes,
        INT protocol, USHORT local_port, const void *private_data, SIZE_T private_bytes,
        OVERLAPPED *overlapped) PURE;
    STDMETHOD(CompleteConnect)(THIS_ OVERLAPPED *overlapped) PURE;
    STDMETHOD(Accept)(THIS_ INDEndpoint *endpoint, const void *private_data, SIZE_T private_bytes,
        OVERLAPPED *overlapped) PURE;
    STDMETHOD(Reject)(THIS_ const void *private_data, SIZE_T private_bytes) PURE;
    STDMETHOD(GetConnectionData)(THIS_ SIZE_T *inbound_reads, SIZE_T *outbound_reads, void *private_data,
        SIZE_T *private_bytes) PURE;
    STDMETHOD(GetLocalAddress)(THIS_ struct sockaddr *address, SIZE_T *bytes) PURE;
    STDMETHOD(GetPeerAddress)(THIS_ struct sockaddr *address, SIZE_T *bytes) PURE;
    STDMETHOD(NotifyDisconnect)(THIS_ OVERLAPPED *overlapped) PURE;
    STDMETHOD(Disconnect)(THIS_ OVERLAPPED *overlapped) PURE;
};

DEFINE_GUID(IID_INDListen, 0xbb902588, 0xba3f, 0x4441, 0x9f, 0xe1, 0x3b, 0x67, 0x95, 0xe4, 0xe6, 0x68);
#undef INTERFACE
#define INTERFACE INDListen
DECLARE_INTERFACE_(INDListen, INDOverlapped)
{
    ND_OVERLAPPED_METHODS;
    STDMETHOD(GetConnectionRequest)(THIS_ INDConnector *connector, OVERLAPPED *overlapped) PURE;
};

DEFINE_GUID(IID_INDAdapter, 0xa023c5a0, 0x5b73, 0x43bc, 0x8d, 0x20, 0x33, 0xaa, 0x07, 0xe9, 0x51, 0x0f);
#undef INTERFACE
#define INTERFACE INDAdapter
DECLARE_INTERFACE_(INDAdapter, INDOverlapped)
{
    ND_OVERLAPPED_METHODS;
    STDMETHOD_(HANDLE, GetFileHandle)(THIS) PURE;
    STDMETHOD(Query)(THIS_ DWORD version, ND_ADAPTER_INFO *info, SIZE_T *bytes) PURE;
    STDMETHOD(Control)(THIS_ DWORD code, const void *in, SIZE_T in_bytes, void *out, SIZE_T out_bytes,
        SIZE_T *returned_bytes, OVERLAPPED *overlapped) PURE;
    STDMETHOD(CreateCompletionQueue)(THIS_ SIZE_T entries, INDCompletionQueue **cq) PURE;
    STDMETHOD(RegisterMemory)(THIS_ const void *buffer, SIZE_T bytes, OVERLAPPED *overlapped,
        ND_MR_HANDLE *region) PURE;
    STDMETHOD(DeregisterMemory)(THIS_ ND_MR_HANDLE region, OVERLAPPED *overlapped) PURE;
    STDMETHOD(CreateMemoryWindow)(THIS_ ND_RESULT *invalidate_result, INDMemoryWindow **window) PURE;
    STDMETHOD(CreateConnector)(THIS_ INDConnector **connector) PURE;
    STDMETHOD(Listen)(THIS_ SIZE_T backlog, INT protocol, USHORT port, USHORT *assigned_port,
        INDListen **listener) PURE;
};

DEFINE_GUID(IID_INDProvider, 0x0c5dd316, 0x5fdf, 0x47e6, 0xb2, 0xd0, 0x2a, 0x6e, 0xda, 0x8d, 0x39, 0xdd);
#undef INTERFACE
#define INTERFACE INDProvider
DECLARE_INTERFACE_(INDProvider, IUnknown)
{
    IUNKNOWN_METHODS;
    STDMETHOD(QueryAddressList)(THIS_ SOCKET_ADDRESS_LIST *list, SIZE_T *bytes) PURE;
    STDMETHOD(OpenAdapter)(THIS_ const struct sockaddr *address, SIZE_T address_bytes,
        INDAdapter **adapter) PURE;
};
/* clang-format on */
