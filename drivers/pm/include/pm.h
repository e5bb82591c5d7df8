/*
 * PM/InfiniBand-FJ: reliable, ordered messages and remote memory access. See pm(3) and pm-infiniband.conf(5).
 * Each call returns PM_SUCCESS or an errno value, and ENOBUFS means "try again". A device and its contexts
 * belong to one thread at a time.
 */
#pragma once

#include <errno.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h> /* For caddr_t, by which programs name a buffer. */

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define PM_SUCCESS 0
#define PM_NODE_ANY (-1)
#define PM_MAX_CHANNELS 64
#define PM_MTU 8192

typedef struct pmDevice pmDevice;
typedef struct pmContext pmContext;
/* Names a byte of pinned memory. Add an offset to name a later one. */
typedef uint64_t pmAddrHandle;

typedef struct pmNode {
    int number;
    int line; /* In the configuration file. */
    const char *hostname;
    const char *address; /* As the file has it. */
} pmNode;

typedef struct pmDeviceConfig {
    const char *file, *adapter;
    const char *hostname; /* The machine's own. */
    int port, self;
    int existsm, srqmode, ckptmode;
} pmDeviceConfig;

typedef struct pmStatistics {
    uint64_t sent, received, connections;
    size_t receive_memory_bytes;
} pmStatistics;

const char *pmErrorString(int error);
/* One line on this thread's last failure, other than ENOBUFS and EBUSY. */
const char *pmErrorDetail(void);

/* `type` is "infiniband". The arguments are -config FILE, -node N, -adapter NAME and -port N. */
int pmOpenDevice(const char *type, int argc, char **argv, pmDevice **device);
/* EBUSY while it has a context. */
int pmCloseDevice(pmDevice *device);
int pmGetDeviceConfig(pmDevice *device, pmDeviceConfig *config);
/* In order of their numbers. The list is the device's. */
int pmGetNodeList(pmDevice *device, const pmNode **nodes, int *count);
/* EHOSTUNREACH if the subnet manager gave the node's DLID to no adapter; ETIMEDOUT if it does not say. */
int pmCheckNode(pmDevice *device, int node);

int pmOpenContext(pmDevice *device, int number, pmContext **context);
int pmCloseContext(pmContext *context);
/* From now on the context calls nodes[i] `i`. Until then it uses the file's numbers. */
int pmAssociateNodes(pmContext *context, const int *nodes, int count);
int pmBindChannel(pmContext *context, int channel);
int pmUnbindChannel(pmContext *context);
/* Drops every message and connection, and forgets failures. */
int pmResetContext(pmContext *context);
int pmControlSend(pmContext *context, int enable);
int pmControlReceive(pmContext *context, int enable);
int pmGetSelf(pmContext *context, int *node);
int pmGetMtu(pmContext *context, int node, size_t *bytes);
int pmGetStatistics(pmContext *context, pmStatistics *statistics);

int pmGetSendBuffer(pmContext *context, int node, char **buffer, size_t bytes);
int pmGetMulticastBuffer(pmContext *context, const int *nodes, int count, char **buffer, size_t bytes);
int pmTruncateBuffer(pmContext *context, size_t bytes);
int pmSend(pmContext *context);
/* EBUSY until every message has arrived. EPIPE, once, if some never will. */
int pmIsSendDone(pmContext *context);
/* The same, for messages, writes and reads together. */
int pmIsSendStable(pmContext *context);
int pmReceive(pmContext *context, char **buffer, size_t *bytes);
int pmReleaseReceiveBuffer(pmContext *context);

int pmMLock(pmContext *context, int node, void *start, size_t bytes, pmAddrHandle *handle);
int pmMUnlock(pmContext *context, int node, void *start, size_t bytes);
int pmWrite(pmContext *context, int node, pmAddrHandle remote, pmAddrHandle local, size_t bytes);
int pmRead(pmContext *context, int node, pmAddrHandle remote, pmAddrHandle local, size_t bytes);
/* EBUSY while any is under way. EIO, once, if any failed. */
int pmIsWriteDone(pmContext *context);
int pmIsReadDone(pmContext *context);

/* `*count` is the room in `fds`, and then how many there are. */
int pmGetFd(pmContext *context, int *fds, int *count);
int pmBeforeSelect(pmContext *context);
int pmAfterSelect(pmContext *context);

/* These need ckptmode 1. Saving unbinds the channel, and restoring into a new context binds it. */
int pmSaveContext(pmContext *context, int fd);
int pmRestoreContext(pmContext *context, int fd);
/* Restores into a new context on a device of its own, as the saved one had. Detaching closes both. */
int pmAttachContext(const char *type, int fd, pmContext **context);
int pmDetachContext(pmContext *context);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
