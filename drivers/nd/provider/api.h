/* What the two faces call. Each of these takes the provider's mutex itself. */
#pragma once

#include "drivers/nd/common/addresses.h"

#include <sys/queue.h>

enum {
    MYRICOM_VENDOR_ID = 0x14c1,
    MYRI10G_DEVICE_ID = 0x0008,
    MAX_SGES = 32,
    MAX_INLINE_BYTES = 512,
    INLINE_THRESHOLD_BYTES = 128,
    MAX_QUEUE_DEPTH = 16384, /* Operations have 16-bit numbers. */
    MAX_CQ_DEPTH = 1 << 18,
    MAX_READS = 64,
    MAX_TRANSFER_BYTES = 1 << 30,
    MAX_OBJECT_PARENTS = 4,
};

#define MAX_REGISTRATION_BYTES (SIZE_MAX / 2)

struct connector;
struct cq;
struct listener;
struct object;
struct qp;
struct region;
struct srq;
struct window;

struct object_class {
    /* Both are called with the mutex held, and may be nullptr. Requests that are still pending are then
     * cancelled. */
    void (*destroy)(struct object *object);
    void (*cancel)(struct object *object);
};

/* One interface of one version. */
struct face {
    const void *methods;
    const GUID *iid;
    const GUID *base_iid; /* That of the overlapped interface that it extends, or nullptr. */
};

/* The start of everything that a program holds. */
struct object {
    const void *methods;
    const struct face *face;
    const struct object_class *class;
    _Atomic ULONG references;
    struct adapter *adapter;
    HANDLE file;
    struct object *parents[MAX_OBJECT_PARENTS];
    TAILQ_HEAD(, pending) pending;
};

struct adapter {
    struct object object;
    bool is_v1;
    struct in_addr address;
    LIST_HEAD(, region) regions;
};

/* What every new object needs. */
struct creation {
    const struct face *face;
    struct adapter *adapter;
    HANDLE file;
    void **object;
};

/* A small message passes through a dozen of the provider's files, which this makes into one function. */
#define MESSAGE_PATH [[gnu::flatten]]

/* What a small send does not need, which would only scatter that function. */
#define RARE [[gnu::noinline]]

struct sge {
    void *address;
    size_t bytes;
    uint32_t token;
    bool is_inline;
};

struct post {
    ND2_REQUEST_TYPE type;
    void *context;
    ULONG flags;
    const struct sge *sges;
    size_t sge_count;
    uint64_t remote_address;
    uint32_t remote_token;
    /* For a bind or an invalidate. */
    struct window *window;
    uint32_t region_token;
    const void *buffer;
    size_t bytes;
    ND_MW_DESCRIPTOR *descriptor; /* Version 1's, filled in before the bind completes. */
};

struct read_limits {
    uint32_t inbound, outbound;
};

struct private_data {
    const void *bytes;
    size_t length;
};

struct qp_shape {
    struct cq *receive_cq, *initiator_cq;
    struct srq *srq;
    void *context;
    uint32_t receive_depth, initiator_depth, receive_sges, initiator_sges, inline_bytes;
    struct read_limits v1_reads;
};

/* object.c: IUnknown and the overlapped interface, for any object. */

HRESULT object_query(void *object, REFIID iid, void **found);
ULONG object_add_reference(void *object);
ULONG object_release(void *object);
HRESULT object_cancel(void *object);
HRESULT object_result(void *object, OVERLAPPED *overlapped, BOOL wait);
bool objects_exist(void);
bool face_has(const struct face *face, REFIID iid);

/* `candidate`, if it has this face and belongs to the same adapter as `user`; else nullptr. */
void *object_as(void *candidate, const struct face *face, const void *user);

/* adapter.c */

/* Also reads the settings and starts MX, if no object exists. */
HRESULT provider_create(const struct creation *creation);
void provider_addresses(struct address_set *set);
HRESULT adapter_open(const struct creation *creation, struct in_addr address, bool is_v1);
void adapter_describe(const struct adapter *adapter, ND2_ADAPTER_INFO *info);

/* memory.c */

HRESULT region_create(const struct creation *creation);
HRESULT region_register(struct region *region, const void *buffer, size_t bytes, ULONG flags,
                        OVERLAPPED *overlapped);
HRESULT region_deregister(struct region *region, OVERLAPPED *overlapped);
uint32_t region_token(const struct region *region);

/* Version 1's regions are no objects. The adapter owns them, and the token is their handle. */
HRESULT adapter_register(struct adapter *adapter, const void *buffer, size_t bytes, OVERLAPPED *overlapped,
                         ND_MR_HANDLE *handle);
HRESULT adapter_deregister(struct adapter *adapter, uint32_t token, OVERLAPPED *overlapped);
HRESULT window_create(const struct creation *creation, ND_RESULT *invalidate_result);
uint32_t window_token(const struct window *window);

/* cq.c */

HRESULT cq_create(const struct creation *creation, uint32_t depth);
HRESULT cq_resize(struct cq *cq, size_t depth);
HRESULT cq_notify(struct cq *cq, ULONG type, OVERLAPPED *overlapped);
uint32_t cq_take(struct cq *cq, ND2_RESULT *results, uint32_t count);

/* queue.c */

HRESULT srq_create(const struct creation *creation, uint32_t depth, uint32_t max_sges, uint32_t threshold);
HRESULT srq_modify(struct srq *srq, uint32_t depth, uint32_t threshold);
HRESULT srq_notify(struct srq *srq, OVERLAPPED *overlapped);
HRESULT srq_receive(struct srq *srq, const struct post *post);

/* qp.c */

HRESULT qp_create(const struct creation *creation, const struct qp_shape *shape);
HRESULT qp_post(struct qp *qp, const struct post *post);
HRESULT qp_flush_all(struct qp *qp);
void qp_batch(struct qp *qp, bool start);
struct read_limits qp_v1_reads(const struct qp *qp);

/* listener.c */

HRESULT listener_create(const struct creation *creation);
HRESULT listener_bind(struct listener *listener, const struct sockaddr *address, size_t bytes);
HRESULT listener_listen(struct listener *listener, size_t backlog);
HRESULT listener_address(struct listener *listener, struct sockaddr *address, SIZE_T *bytes);
HRESULT listener_await(struct listener *listener, struct connector *connector, OVERLAPPED *overlapped);

/* connector.c */

/* One side's part of the handshake. */
struct terms {
    struct qp *qp;
    struct read_limits reads;
    struct private_data data;
    OVERLAPPED *overlapped;
};

HRESULT connector_create(const struct creation *creation);
HRESULT connector_bind(struct connector *connector, const struct sockaddr *address, size_t bytes);
HRESULT connector_connect(struct connector *connector, const struct sockaddr *address, size_t bytes,
                          const struct terms *terms);
HRESULT connector_complete(struct connector *connector, OVERLAPPED *overlapped);
HRESULT connector_accept(struct connector *connector, const struct terms *terms);
HRESULT connector_reject(struct connector *connector, const struct private_data *data);
HRESULT connector_read_limits(struct connector *connector, struct read_limits *reads);
HRESULT connector_private_data(struct connector *connector, void *data, SIZE_T *bytes);
HRESULT connector_address(struct connector *connector, bool of_peer, struct sockaddr *address, SIZE_T *bytes);
HRESULT connector_notify_disconnect(struct connector *connector, OVERLAPPED *overlapped);
HRESULT connector_disconnect(struct connector *connector, OVERLAPPED *overlapped);

/* The faces. */

#define UNKNOWN_METHODS                                                                                      \
    .QueryInterface = (void *)object_query, .AddRef = (void *)object_add_reference,                          \
    .Release = (void *)object_release

/* Takes one condition for each parameter, in order. Gives ND_INVALID_PARAMETER_n for the first that holds. */
#define FIRST_BAD_PARAMETER(...)                                                                             \
    first_bad_parameter((const bool[]){__VA_ARGS__}, sizeof((const bool[]){__VA_ARGS__}))

static inline HRESULT first_bad_parameter(const bool *is_bad, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_bad[i])
            return ND_INVALID_PARAMETER_1 + (HRESULT)i;
    return ND_SUCCESS;
}

extern const struct face v1_factory_face, v2_provider_face;
