#include "tools/nd/session.h"

#include <err.h>
#include <stdarg.h>

enum {
    QUEUE_DEPTH = 4,
    POSTED_RECEIVES = 3,
    MAX_ADDRESSES_BYTES = 4096,
};

static void release(void *object)
{
    if (object)
        ((IUnknown *)object)->lpVtbl->Release(object);
}

static void count_result(struct session *session, const ND2_RESULT *result)
{
    --*(result->RequestType == Nd2RequestTypeReceive ? &session->receives : &session->operations);
}

/* Returns how many requests it has ended. */
static unsigned drain(struct session *session)
{
    unsigned ended = 0;

    if (!session->qp)
        return 0;
    session_finish(session, session->connector->lpVtbl->Disconnect(session->connector, &session->overlapped));
    session->qp->lpVtbl->Flush(session->qp);
    for (ND2_RESULT result; session->cq->lpVtbl->GetResults(session->cq, &result, 1); ended++)
        count_result(session, &result);
    return ended;
}

void session_close(struct session *session)
{
    drain(session);
    release(session->listener);
    release(session->qp);
    release(session->connector);
    release(session->region);
    release(session->cq);
    release(session->adapter);
    CloseHandle(session->file);
    NdCleanup();
    free(session->out);
}

void session_fail(struct session *session, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vwarnx(format, arguments);
    va_end(arguments);
    unsigned ended = drain(session);

    if (session->qp)
        warnx("%u more requests ended, %u left outstanding", ended, session->receives + session->operations);
    session_close(session);
    exit(EXIT_FAILURE);
}

HRESULT session_finish(struct session *session, HRESULT status)
{
    return status == ND_PENDING
               ? session->cq->lpVtbl->GetOverlappedResult(session->cq, &session->overlapped, TRUE)
               : status;
}

void session_check(struct session *session, const char *call, HRESULT status)
{
    if (status && (status = session_finish(session, status)))
        session_fail(session, "%s failed with 0x%08x", call, status);
}

static void choose_address(struct session *session, const struct sockaddr_in *peer)
{
    union {
        SOCKET_ADDRESS_LIST list;
        char room[MAX_ADDRESSES_BYTES];
    } addresses;
    SIZE_T bytes = sizeof addresses;

    session_check(session, "NdQueryAddressList", NdQueryAddressList(0, &addresses.list, &bytes));
    if (!addresses.list.iAddressCount)
        session_fail(
            session,
            "this host has no Network Direct address (see fauxband run --nic, and NDPROV_MX_SUBNET)");
    bytes = sizeof session->local;
    memcpy(&session->local, addresses.list.Address[0].lpSockaddr, bytes);
    if (peer)
        session_check(session, "NdResolveAddress",
                      NdResolveAddress((const struct sockaddr *)peer, sizeof *peer,
                                       (struct sockaddr *)&session->local, &bytes));
}

void session_open(struct session *session, const struct sockaddr_in *peer)
{
    session_check(session, "NdStartup", NdStartup());
    choose_address(session, peer);
    session_check(session, "NdOpenAdapter",
                  NdOpenAdapter(&IID_IND2Adapter, (struct sockaddr *)&session->local, sizeof session->local,
                                (void **)&session->adapter));
    IND2Adapter *adapter = session->adapter;

    session_check(session, "CreateOverlappedFile",
                  adapter->lpVtbl->CreateOverlappedFile(adapter, &session->file));
    session_check(session, "CreateCompletionQueue",
                  adapter->lpVtbl->CreateCompletionQueue(adapter, &IID_IND2CompletionQueue, session->file,
                                                         2 * QUEUE_DEPTH, 0, 0, (void **)&session->cq));
    session_check(session, "CreateConnector",
                  adapter->lpVtbl->CreateConnector(adapter, &IID_IND2Connector, session->file,
                                                   (void **)&session->connector));
    session_check(session, "CreateQueuePair",
                  adapter->lpVtbl->CreateQueuePair(adapter, &IID_IND2QueuePair, (IUnknown *)session->cq,
                                                   (IUnknown *)session->cq, nullptr, QUEUE_DEPTH, QUEUE_DEPTH,
                                                   1, 1, 0, (void **)&session->qp));
}

void session_make_buffers(struct session *session, uint32_t bytes)
{
    const ULONG access =
        ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_ALLOW_REMOTE_WRITE | ND_MR_FLAG_RDMA_READ_SINK;
    const uint32_t page_bytes = 4096;

    session->capacity = (bytes + page_bytes - 1) / page_bytes * page_bytes;
    session->out = calloc(2, session->capacity);
    if (!session->out)
        session_fail(session, "no memory for messages of %u bytes", bytes);
    session->in = session->out + session->capacity;
    session_check(session, "CreateMemoryRegion",
                  session->adapter->lpVtbl->CreateMemoryRegion(session->adapter, &IID_IND2MemoryRegion,
                                                               session->file, (void **)&session->region));
    session_check(session, "Register",
                  session->region->lpVtbl->Register(session->region, session->out,
                                                    2 * (size_t)session->capacity, access,
                                                    &session->overlapped));
    session->token = session->region->lpVtbl->GetLocalToken(session->region);
    session_post_receives(session);
}

void session_post_receives(struct session *session)
{
    for (; session->receives < POSTED_RECEIVES; session->receives++)
        session_check(session, "Receive",
                      session->qp->lpVtbl->Receive(session->qp, nullptr,
                                                   &(ND2_SGE){session->in, session->capacity, session->token},
                                                   1));
}

void session_poll(struct session *session, bool wait)
{
    static const char *const names[] = {"receive", "send", "bind", "invalidate", "read", "write"};
    ND2_RESULT results[2 * QUEUE_DEPTH];
    const ND2_RESULT *failure = nullptr;
    ULONG count = session->cq->lpVtbl->GetResults(session->cq, results, ARRAYSIZE(results));

    if (!count && wait && session->blocking)
        session_check(session, "Notify",
                      session->cq->lpVtbl->Notify(session->cq, ND_CQ_NOTIFY_ANY, &session->overlapped));
    for (const ND2_RESULT *result = results; result < results + count; result++) {
        count_result(session, result);
        if (result->Status) {
            failure = failure ? failure : result;
        } else if (result->RequestType == Nd2RequestTypeReceive) {
            session->arrivals++;
            session->arrival_bytes = result->BytesTransferred;
        }
    }
    /* A peer that has finished disconnects. If we wait for more, new receives are cancelled in their turn. */
    if (failure && failure != results && failure->RequestType == Nd2RequestTypeReceive &&
        failure->Status == ND_CANCELED && !session->operations)
        session_post_receives(session);
    else if (failure)
        session_fail(session, "a %s ended with 0x%08x", names[failure->RequestType], failure->Status);
}

ULONG session_await_message(struct session *session)
{
    session_post_receives(session);
    while (!session->arrivals)
        session_poll(session, true);
    session->arrivals--;
    return session->arrival_bytes;
}

void session_await_operations(struct session *session)
{
    while (session->operations)
        session_poll(session, true);
}
