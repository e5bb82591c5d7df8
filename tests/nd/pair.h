/* Two sides of a connection in this process, each with an adapter of its own. */
#pragma once

#include "tests/mx/check.h"
#include "tools/mx/utility.h"

#include <ndsupport.h>
#include <ntstatus.h>

enum {
    PORT = 7000,
    DEPTH = 8,
    SGES = 4,
    INLINE_BYTES = 64,
    BUFFER_BYTES = 600000,
    PATIENCE_MS = 60000,
    ALL_ACCESS = ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_ALLOW_REMOTE_WRITE,
};

#define CALL(object, method, ...) (object)->lpVtbl->method(object __VA_OPT__(, ) __VA_ARGS__)
#define EXPECT(call, status) assert_int_equal((ULONG)(call), (ULONG)(status))
#define OK(call) EXPECT(call, ND_SUCCESS)
#define ADDRESS(address) (const struct sockaddr *)&(address), sizeof(address)
#define CASE(name) cmocka_unit_test_setup_teardown(name, pair_open, pair_close)

struct side {
    IND2Adapter *adapter;
    HANDLE file;
    IND2CompletionQueue *cq;
    IND2QueuePair *qp;
    IND2Connector *connector;
    IND2MemoryRegion *region;
    UINT32 token;
    OVERLAPPED overlapped;
    uint8_t buffer[BUFFER_BYTES];
};

extern struct side active, passive;
extern IND2Listener *listener;
extern struct sockaddr_in listening_address;

/* Everything is made, and the passive side listens, but nothing is connected. */
int pair_open(void **state);
int pair_close(void **state);

/* Releases it, if it is there, and leaves nullptr. */
void release(void *pointer_to_object);

void new_qp(struct side *side);
void new_connector(struct side *side);
IND2Listener *new_listener(void);

/* The result of a call that was given the side's OVERLAPPED. */
HRESULT finish(struct side *side, HRESULT status);
HRESULT start_connect(const struct sockaddr_in *address, ULONG reads, const void *data, ULONG bytes);
void take_request(void);

/* With a new connector on each side. */
void pair_connect(ULONG reads);

/* With new queue pairs too. */
void pair_reconnect(void);

ND2_RESULT next_result(struct side *side, HRESULT status, ND2_REQUEST_TYPE type);
bool has_no_result(struct side *side);

static inline ND2_SGE piece(struct side *side, uint32_t offset, uint32_t bytes)
{
    return (ND2_SGE){side->buffer + offset, bytes, side->token};
}

void post_receive(struct side *side, uint32_t bytes);
void post_send(struct side *side, uint32_t bytes, ULONG flags);

/* From the active side, to or from the start of the passive side's buffer. */
void post_write(uint32_t bytes, UINT32 token);
void post_read(uint32_t bytes, UINT32 token);

int run_connection_cases(void);
int run_transfer_cases(void);
int run_queue_cases(void);
int run_version1_cases(void);
int run_win32_cases(void);
