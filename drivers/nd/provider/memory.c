/* Memory regions and windows. MX needs no registration, so a token is only a right, checked at each use. */
#include "drivers/nd/provider/core.h"

#include <endian.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    TOKEN_BITS = 32,
    REMOTE_WRITE_ONLY = ND_MR_FLAG_ALLOW_REMOTE_WRITE & ~ND_MR_FLAG_ALLOW_LOCAL_WRITE,
};

#define REGION_FLAGS                                                                                         \
    (ND_MR_FLAG_ALLOW_REMOTE_WRITE | ND_MR_FLAG_ALLOW_REMOTE_READ | ND_MR_FLAG_RDMA_READ_SINK |              \
     ND_MR_FLAG_DO_NOT_SECURE_VM)

static HRESULT grant_issue(struct grant *grant, struct grant terms)
{
    *grant = terms;
    grant->token = table_add(&engine.grants, grant, TOKEN_BITS);
    return grant->token ? ND_SUCCESS : ND_INSUFFICIENT_RESOURCES;
}

static void grant_revoke(struct grant *grant)
{
    engine.revocations++;
    table_remove(&engine.grants, grant->token);
    *grant = (struct grant){};
}

static const struct grant *grant_covering(const struct qp *qp, uint32_t token, uint64_t address,
                                          uint64_t bytes, unsigned access)
{
    const struct grant *grant = table_find(&engine.grants, token);

    if (!grant || grant->region->object.adapter != qp->object.adapter || (grant->qp && grant->qp != qp) ||
        (grant->access & access) != access)
        return nullptr;
    uint64_t offset = address - (uintptr_t)grant->base;

    return offset <= grant->bytes && bytes <= grant->bytes - offset ? grant : nullptr;
}

struct region *memory_check_remote(const struct qp *qp, uint32_t token, uint64_t address, uint32_t bytes,
                                   unsigned access)
{
    const struct grant *grant = grant_covering(qp, token, address, bytes, access);

    return grant ? grant->region : nullptr;
}

static const struct grant *region_covering(const struct qp *qp, uint32_t token, const void *address,
                                           size_t bytes, unsigned access)
{
    const struct grant *grant = grant_covering(qp, token, (uintptr_t)address, bytes, access);

    return grant && !grant->qp ? grant : nullptr;
}

bool memory_check_local(const struct qp *qp, const struct sge *sges, size_t count, unsigned access)
{
    for (const struct sge *sge = sges; count--; sge++)
        if (sge->bytes && !sge->is_inline &&
            !region_covering(qp, sge->token, sge->address, sge->bytes, access))
            return false;
    return true;
}

static HRESULT check_buffer(const void *buffer, size_t bytes)
{
    size_t slack = (uintptr_t)buffer % (size_t)sysconf(_SC_PAGESIZE);

    if (bytes > MAX_REGISTRATION_BYTES || (!buffer && !bytes))
        return ND_INVALID_PARAMETER;
    if (!bytes)
        return ND_INVALID_BUFFER_SIZE;
    /* It fails if any of the pages is not mapped. */
    return madvise((void *)((uintptr_t)buffer - slack), slack + bytes, MADV_NORMAL) ? ND_ACCESS_VIOLATION
                                                                                    : ND_SUCCESS;
}

static HRESULT open_region(struct region *region, const void *buffer, size_t bytes, ULONG flags)
{
    bool writable = flags & (REMOTE_WRITE_ONLY | ND_MR_FLAG_RDMA_READ_SINK);
    unsigned access = flags | (writable ? ND_MR_FLAG_ALLOW_LOCAL_WRITE : 0);

    LOG(CADAPTER, "registering %zu bytes at %p, flags %#x", bytes, buffer, flags);
    return grant_issue(
        &region->grant,
        (struct grant){.base = (char *)buffer, .bytes = bytes, .access = access, .region = region});
}

static bool is_unused(const void *region)
{
    return !((const struct region *)region)->transfers;
}

/* No peer touches the memory once this returns. */
static void close_region(struct region *region)
{
    while (!LIST_EMPTY(&region->windows))
        window_unbind(LIST_FIRST(&region->windows));
    if (region->grant.token)
        grant_revoke(&region->grant);
    if (region->transfers)
        engine_wait(is_unused, region);
}

static void region_destroy(struct object *object)
{
    close_region((struct region *)object);
}

HRESULT region_create(const struct creation *creation)
{
    static const struct object_class class = {.destroy = region_destroy};

    return object_new(sizeof(struct region), &class, creation) ? ND_SUCCESS : ND_NO_MEMORY;
}

HRESULT region_register(struct region *region, const void *buffer, size_t bytes, ULONG flags,
                        OVERLAPPED *overlapped)
{
    HRESULT status = flags & ~REGION_FLAGS ? ND_INVALID_PARAMETER_3 : check_buffer(buffer, bytes);

    if (status)
        return status;
    enter();
    status = region->grant.token ? ND_INVALID_DEVICE_STATE : open_region(region, buffer, bytes, flags);
    return leave(status ? status : overlapped_succeed(&region->object, overlapped));
}

static HRESULT deregister(struct region *region)
{
    if (!region->grant.token)
        return ND_INVALID_DEVICE_STATE;
    if (!LIST_EMPTY(&region->windows))
        return ND_DEVICE_BUSY;
    close_region(region);
    return ND_SUCCESS;
}

HRESULT region_deregister(struct region *region, OVERLAPPED *overlapped)
{
    enter();
    HRESULT status = deregister(region);

    return leave(status ? status : overlapped_succeed(&region->object, overlapped));
}

static uint32_t token_of(const struct grant *grant)
{
    enter();
    uint32_t token = grant->token;

    leave(ND_SUCCESS);
    return token;
}

uint32_t region_token(const struct region *region)
{
    return token_of(&region->grant);
}

HRESULT adapter_register(struct adapter *adapter, const void *buffer, size_t bytes, OVERLAPPED *overlapped,
                         ND_MR_HANDLE *handle)
{
    HRESULT status = check_buffer(buffer, bytes);
    struct region *region = status ? nullptr : calloc(1, sizeof *region);

    if (!region)
        return status ? status : ND_NO_MEMORY;
    region->object.adapter = adapter;
    enter();
    status = open_region(region, buffer, bytes, ND_MR_FLAG_ALLOW_LOCAL_WRITE);
    if (status) {
        free(region);
        return leave(status);
    }
    LIST_INSERT_HEAD(&adapter->regions, region, link);
    *handle = (ND_MR_HANDLE)(uintptr_t)region->grant.token;
    return leave(overlapped_succeed(&adapter->object, overlapped));
}

HRESULT adapter_deregister(struct adapter *adapter, uint32_t token, OVERLAPPED *overlapped)
{
    enter();
    const struct grant *grant = table_find(&engine.grants, token);
    struct region *region =
        grant && !grant->qp && grant->region->object.adapter == adapter ? grant->region : nullptr;
    HRESULT status = region ? deregister(region) : ND_INVALID_HANDLE;

    if (status)
        return leave(status);
    LIST_REMOVE(region, link);
    free(region);
    return leave(overlapped_succeed(&adapter->object, overlapped));
}

void regions_destroy_owned(struct adapter *adapter)
{
    for (struct region *region = LIST_FIRST(&adapter->regions), *next; region; region = next) {
        next = LIST_NEXT(region, link);
        close_region(region);
        free(region);
    }
}

static void window_destroy(struct object *object)
{
    struct window *window = (struct window *)object;

    if (window->grant.token)
        window_unbind(window);
}

HRESULT window_create(const struct creation *creation, ND_RESULT *invalidate_result)
{
    static const struct object_class class = {.destroy = window_destroy};
    struct window *window = object_new(sizeof *window, &class, creation);

    if (window)
        window->invalidate_result = invalidate_result;
    return window ? ND_SUCCESS : ND_NO_MEMORY;
}

uint32_t window_token(const struct window *window)
{
    return token_of(&window->grant);
}

static const struct grant *region_to_bind(const struct qp *qp, const struct post *post)
{
    unsigned needed = post->flags & ND_OP_FLAG_ALLOW_WRITE ? ND_MR_FLAG_ALLOW_LOCAL_WRITE : 0;

    return region_covering(qp, post->region_token, post->buffer, post->bytes, needed);
}

HRESULT window_check_bind(const struct qp *qp, const struct post *post)
{
    return region_to_bind(qp, post) ? ND_SUCCESS : ND_ACCESS_VIOLATION;
}

HRESULT window_bind(struct qp *qp, const struct post *post)
{
    struct window *window = post->window;
    struct grant terms = {.base = (char *)post->buffer,
                          .bytes = post->bytes,
                          .region = region_to_bind(qp, post)->region,
                          .qp = qp};

    if (window->grant.token)
        return ND_INVALID_DEVICE_REQUEST;
    terms.access |= post->flags & ND_OP_FLAG_ALLOW_READ ? ND_MR_FLAG_ALLOW_REMOTE_READ : 0;
    terms.access |= post->flags & ND_OP_FLAG_ALLOW_WRITE ? ND_MR_FLAG_ALLOW_REMOTE_WRITE : 0;
    if (grant_issue(&window->grant, terms))
        return ND_INTERNAL_ERROR;
    if (post->descriptor)
        *post->descriptor = (ND_MW_DESCRIPTOR){htobe64((uintptr_t)post->buffer), htobe64(post->bytes),
                                               htobe32(window->grant.token)};
    LIST_INSERT_HEAD(&terms.region->windows, window, region_link);
    LIST_INSERT_HEAD(&qp->windows, window, qp_link);
    return ND_SUCCESS;
}

struct window *window_find(const struct qp *qp, uint32_t token)
{
    struct grant *grant = table_find(&engine.grants, token);

    return grant && grant->qp == qp ? CONTAINING_RECORD(grant, struct window, grant) : nullptr;
}

void window_unbind(struct window *window)
{
    LIST_REMOVE(window, region_link);
    LIST_REMOVE(window, qp_link);
    grant_revoke(&window->grant);
}
