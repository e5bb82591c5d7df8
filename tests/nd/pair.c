#include "tests/nd/pair.h"

struct side active, passive;
IND2Listener *listener;
struct sockaddr_in listening_address;

void release(void *pointer_to_object)
{
    IUnknown *object;

    memcpy(&object, pointer_to_object, sizeof object);
    if (object)
        CALL(object, Release);
    memset(pointer_to_object, 0, sizeof object);
}

void new_qp(struct side *side)
{
    release(&side->qp);
    OK(CALL(side->adapter, CreateQueuePair, &IID_IND2QueuePair, (IUnknown *)side->cq, (IUnknown *)side->cq,
            side, DEPTH, DEPTH, SGES, SGES, INLINE_BYTES, (void **)&side->qp));
}

void new_connector(struct side *side)
{
    release(&side->connector);
    OK(CALL(side->adapter, CreateConnector, &IID_IND2Connector, side->file, (void **)&side->connector));
}

IND2Listener *new_listener(void)
{
    IND2Listener *made;

    OK(CALL(passive.adapter, CreateListener, &IID_IND2Listener, passive.file, (void **)&made));
    return made;
}

static void side_open(struct side *side)
{
    OK(NdOpenAdapter(&IID_IND2Adapter, ADDRESS(listening_address), (void **)&side->adapter));
    OK(CALL(side->adapter, CreateOverlappedFile, &side->file));
    OK(CALL(side->adapter, CreateCompletionQueue, &IID_IND2CompletionQueue, side->file, 2 * DEPTH, 0, 0,
            (void **)&side->cq));
    OK(CALL(side->adapter, CreateMemoryRegion, &IID_IND2MemoryRegion, side->file, (void **)&side->region));
    OK(finish(side, CALL(side->region, Register, side->buffer, BUFFER_BYTES, ALL_ACCESS, &side->overlapped)));
    side->token = CALL(side->region, GetLocalToken);
    new_qp(side);
    new_connector(side);
}

int pair_open(void **state)
{
    SIZE_T bytes = sizeof listening_address;
    struct sockaddr_in anywhere = {AF_INET};

    OK(NdStartup());
    OK(NdResolveAddress(ADDRESS(anywhere), (struct sockaddr *)&listening_address, &bytes));
    listening_address.sin_port = htons(PORT);
    side_open(&active);
    side_open(&passive);
    listener = new_listener();
    OK(CALL(listener, Bind, ADDRESS(listening_address)));
    OK(CALL(listener, Listen, 1));
    return 0;
}

static void side_close(struct side *side)
{
    release(&side->region);
    release(&side->cq);
    release(&side->adapter);
    release(&side->qp);
    release(&side->connector);
    assert_true(CloseHandle(side->file));
}

int pair_close(void **state)
{
    release(&listener);
    side_close(&active);
    side_close(&passive);
    return NdCleanup();
}

HRESULT finish(struct side *side, HRESULT status)
{
    return status == ND_PENDING ? CALL(side->cq, GetOverlappedResult, &side->overlapped, TRUE) : status;
}

HRESULT start_connect(const struct sockaddr_in *address, ULONG reads, const void *data, ULONG bytes)
{
    return CALL(active.connector, Connect, (IUnknown *)active.qp, ADDRESS(*address), reads, reads, data,
                bytes, &active.overlapped);
}

void take_request(void)
{
    OK(finish(&passive,
              CALL(listener, GetConnectionRequest, (IUnknown *)passive.connector, &passive.overlapped)));
}

void pair_connect(ULONG reads)
{
    new_connector(&active);
    new_connector(&passive);
    EXPECT(start_connect(&listening_address, reads, nullptr, 0), ND_PENDING);
    take_request();
    EXPECT(CALL(passive.connector, Accept, (IUnknown *)passive.qp, reads, reads, nullptr, 0,
                &passive.overlapped),
           ND_PENDING);
    OK(finish(&active, ND_PENDING));
    OK(finish(&active, CALL(active.connector, CompleteConnect, &active.overlapped)));
    OK(finish(&passive, ND_PENDING));
}

void pair_reconnect(void)
{
    new_qp(&active);
    new_qp(&passive);
    pair_connect(2);
}

ND2_RESULT next_result(struct side *side, HRESULT status, ND2_REQUEST_TYPE type)
{
    ND2_RESULT result;
    OVERLAPPED overlapped = {};

    while (!CALL(side->cq, GetResults, &result, 1)) {
        EXPECT(CALL(side->cq, Notify, ND_CQ_NOTIFY_ANY, &overlapped), ND_PENDING);
        OK(CALL(side->cq, GetOverlappedResult, &overlapped, TRUE));
    }
    EXPECT(result.Status, status);
    assert_int_equal(result.RequestType, type);
    assert_ptr_equal(result.QueuePairContext, side);
    return result;
}

bool has_no_result(struct side *side)
{
    ND2_RESULT result;

    Sleep(5);
    return !CALL(side->cq, GetResults, &result, 1);
}

void post_receive(struct side *side, uint32_t bytes)
{
    OK(CALL(side->qp, Receive, nullptr, (ND2_SGE[]){piece(side, 0, bytes)}, 1));
}

void post_send(struct side *side, uint32_t bytes, ULONG flags)
{
    OK(CALL(side->qp, Send, nullptr, (ND2_SGE[]){piece(side, 0, bytes)}, 1, flags));
}

void post_write(uint32_t bytes, UINT32 token)
{
    OK(CALL(active.qp, Write, nullptr, (ND2_SGE[]){piece(&active, 0, bytes)}, 1, (uintptr_t)passive.buffer,
            token, 0));
}

void post_read(uint32_t bytes, UINT32 token)
{
    OK(CALL(active.qp, Read, nullptr, (ND2_SGE[]){piece(&active, 0, bytes)}, 1, (uintptr_t)passive.buffer,
            token, 0));
}
