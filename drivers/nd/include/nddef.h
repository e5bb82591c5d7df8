/* Network Direct's flags, and the structures of version 2. */
#pragma once

#include "ndstatus.h"
#include "unknwn.h"
#include "winsock2.h"

#define ND_VERSION_1 0x1
#define ND_VERSION_2 0x20000
#ifndef NDVER
#define NDVER ND_VERSION_2
#endif

#define ND_ADAPTER_FLAG_IN_ORDER_DMA_SUPPORTED 0x1
#define ND_ADAPTER_FLAG_CQ_INTERRUPT_MODERATION_SUPPORTED 0x4
#define ND_ADAPTER_FLAG_MULTI_ENGINE_SUPPORTED 0x8
#define ND_ADAPTER_FLAG_CQ_RESIZE_SUPPORTED 0x100
#define ND_ADAPTER_FLAG_LOOPBACK_CONNECTIONS_SUPPORTED 0x10000

#define ND_CQ_NOTIFY_ERRORS 0
#define ND_CQ_NOTIFY_ANY 1
#define ND_CQ_NOTIFY_SOLICITED 2

#define ND_MR_FLAG_ALLOW_LOCAL_WRITE 0x1
#define ND_MR_FLAG_ALLOW_REMOTE_READ 0x2
#define ND_MR_FLAG_ALLOW_REMOTE_WRITE 0x5 /* It includes local write. */
#define ND_MR_FLAG_RDMA_READ_SINK 0x8
#define ND_MR_FLAG_DO_NOT_SECURE_VM 0x80000000

#define ND_OP_FLAG_SILENT_SUCCESS 0x1
#define ND_OP_FLAG_READ_FENCE 0x2
#define ND_OP_FLAG_SEND_AND_SOLICIT_EVENT 0x4
#define ND_OP_FLAG_ALLOW_READ 0x8
#define ND_OP_FLAG_ALLOW_WRITE 0x10
#define ND_OP_FLAG_INLINE 0x20

typedef struct _ND2_ADAPTER_INFO {
    ULONG InfoVersion;
    UINT16 VendorId;
    UINT16 DeviceId;
    UINT64 AdapterId;
    SIZE_T MaxRegistrationSize;
    SIZE_T MaxWindowSize;
    ULONG MaxInitiatorSge;
    ULONG MaxReceiveSge;
    ULONG MaxReadSge;
    ULONG MaxTransferLength;
    ULONG MaxInlineDataSize;
    ULONG MaxInboundReadLimit;
    ULONG MaxOutboundReadLimit;
    ULONG MaxReceiveQueueDepth;
    ULONG MaxInitiatorQueueDepth;
    ULONG MaxSharedReceiveQueueDepth;
    ULONG MaxCompletionQueueDepth;
    ULONG InlineRequestThreshold;
    ULONG LargeRequestThreshold;
    ULONG MaxCallerData;
    ULONG MaxCalleeData;
    ULONG AdapterFlags;
} ND2_ADAPTER_INFO;

typedef enum _ND2_REQUEST_TYPE {
    Nd2RequestTypeReceive,
    Nd2RequestTypeSend,
    Nd2RequestTypeBind,
    Nd2RequestTypeInvalidate,
    Nd2RequestTypeRead,
    Nd2RequestTypeWrite
} ND2_REQUEST_TYPE;

typedef struct _ND2_RESULT {
    HRESULT Status;
    ULONG BytesTransferred;
    void *QueuePairContext;
    void *RequestContext;
    ND2_REQUEST_TYPE RequestType;
} ND2_RESULT;

typedef struct _ND2_SGE {
    void *Buffer;
    ULONG BufferLength;
    UINT32 MemoryRegionToken;
} ND2_SGE;
