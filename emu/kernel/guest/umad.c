/* /dev/infiniband/umadN and issmN, in the guest. */
#include "emu/kernel/guest/umad.h"

#include "emu/agents/shared/smp_route.h"
#include "emu/kernel/guest/smp_express.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/eventfd.h>

struct umad_file {
    struct guest_file file;
    struct umad_shared *shared;
    struct smp_tally *tally; /* Or nullptr. */
    uint32_t port;
};

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void lock(struct umad_shared *shared)
{
    /* Every step under the lock commits with one store, so a dead owner leaves nothing to mend. */
    if (pthread_mutex_lock(&shared->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&shared->lock);
}

static int64_t call(struct umad_file *umad, enum umad_op op, bool one_way, const void *in, size_t in_bytes)
{
    return guest_call(&(struct guest_call){SERVICE_UMAD, op, umad->file.id, one_way, in, in_bytes});
}

/* The first version of the header had no P_Key index. */
static size_t header_bytes(const struct umad_shared *shared)
{
    return shared->has_pkey_index ? sizeof(ib_user_mad_t) : offsetof(ib_user_mad_t, addr.pkey_index);
}

static bool answer_directly(struct umad_file *umad, int fd, const struct umad_slot *request)
{
    struct umad_shared *shared = umad->shared;
    struct umad_ring *ring = &shared->from_guest;

    /* With no timeout no response is kept, and a Get must not overtake a Set. */
    if (!umad->tally || !request->header.timeout_ms || shared->sets_pending)
        return false;
    lock(shared);
    uint32_t tail = ring->tail;
    struct umad_slot *slot = &ring->slots[tail % UMAD_RING_SLOTS];
    bool answered = tail - ring->head < UMAD_RING_SLOTS;
    if (answered) {
        *slot = *request;
        answered = smp_answer_directly(&guest_arena, umad->port, umad->tally, slot);
    }
    atomic_store_explicit(&ring->tail, tail + answered, memory_order_release);
    pthread_mutex_unlock(&shared->lock);
    if (answered)
        eventfd_write(fd, 1);
    return answered;
}

static int send_long(struct umad_file *umad, const ib_user_mad_t *header, const char *mad)
{
    int64_t result = 0;

    for (size_t done = 0; done < header->length && result >= 0; done += CALL_MAX_BYTES)
        result = call(umad, UMAD_STAGE, false, mad + done, smaller(CALL_MAX_BYTES, header->length - done));
    return (int)(result < 0 ? result : call(umad, UMAD_SEND, false, header, sizeof(*header)));
}

static int send_short(struct umad_file *umad, int fd, struct umad_slot *slot)
{
    struct umad_shared *shared = umad->shared;
    const struct umad_hdr *mad = &slot->mad.mad_hdr;
    struct mad_address address = umad_address(umad->port, &slot->header.addr);
    /* The server's verdict on an SMP is known here, unless it may repeat a transaction id. */
    bool certain = umad_counts_as_pending(mad) && shared->agents[slot->header.agent_id].on_qp0 &&
                   !*umad_tid_bucket(shared, mad);

    if (certain && answer_directly(umad, fd, slot))
        return 0;
    if (!mad_can_leave(&guest_arena, &address, mad))
        return -EINVAL;
    umad_count_pending(shared, mad, 1);
    return (int)call(umad, UMAD_SEND, certain, &slot->header, sizeof(slot->header) + slot->header.length);
}

static ssize_t umad_write(struct guest_file *file, int fd, const void *buffer, size_t bytes)
{
    struct umad_file *umad = (struct umad_file *)file;
    size_t offset = header_bytes(umad->shared);
    struct umad_slot slot = {MAD_BYTES};

    if (bytes < offset + offsetof(struct umad_rmpp_packet, data) || bytes > INT32_MAX)
        return -EINVAL;
    memcpy(&slot.header, buffer, offset);
    memcpy(&slot.mad, (const char *)buffer + offset, smaller(bytes - offset, MAD_BYTES));
    slot.header.length = (uint32_t)(bytes - offset);
    if (slot.header.agent_id >= UMAD_AGENTS ||
        (slot.header.length > MAD_BYTES && !mad_rmpp_active(&slot.mad)))
        return -EINVAL;
    uint32_t id = umad->shared->agents[slot.header.agent_id].id;
    if (!id)
        return -EIO;
    if (!mad_is_response(&slot.mad.mad_hdr))
        slot.mad.mad_hdr.tid = mad_tid(id, slot.mad.mad_hdr.tid);
    int error = slot.header.length > MAD_BYTES ? send_long(umad, &slot.header, (const char *)buffer + offset)
                                               : send_short(umad, fd, &slot);
    return error ? error : (ssize_t)bytes;
}

static int fetch_rest(struct umad_file *umad, const struct umad_slot *slot, char *mad)
{
    for (struct umad_fetch part = {slot->long_id, MAD_BYTES}; part.offset < slot->bytes;) {
        struct guest_call fetch = {SERVICE_UMAD,
                                   UMAD_FETCH,
                                   umad->file.id,
                                   .in = &part,
                                   sizeof(part),
                                   .out = mad + part.offset,
                                   slot->bytes - part.offset};
        int64_t result = guest_call(&fetch);
        if (result < 0)
            return (int)result;
        part.offset += (uint32_t)fetch.out_bytes;
    }
    return 0;
}

/* A buffer that is too short for a long message gets its first segment, and the length to come back with. */
static ssize_t take_message(struct umad_file *umad, struct umad_ring *ring, char *buffer, size_t capacity)
{
    const struct umad_slot *slot = &ring->slots[ring->head % UMAD_RING_SLOTS];
    size_t offset = header_bytes(umad->shared), first_bytes = smaller(slot->bytes, MAD_BYTES);
    ib_user_mad_t header = slot->header;
    ssize_t total = (ssize_t)(offset + slot->bytes);

    if (capacity < offset + first_bytes)
        return -EINVAL;
    if (!header.status)
        header.length = (uint32_t)total;
    memcpy(buffer, &header, offset);
    memcpy(buffer + offset, &slot->mad, first_bytes);
    if (capacity < (size_t)total)
        return -ENOSPC;
    int error = fetch_rest(umad, slot, buffer + offset);
    if (error)
        return error;
    ring->head++;
    return total;
}

static ssize_t umad_read(struct guest_file *file, int fd, void *buffer, size_t bytes)
{
    struct umad_file *umad = (struct umad_file *)file;
    struct umad_shared *shared = umad->shared;
    eventfd_t token;

    if (bytes < header_bytes(shared))
        return -EINVAL;
    if (eventfd_read(fd, &token))
        return -errno;
    lock(shared);
    struct umad_ring *ring =
        shared->from_server.head != shared->from_server.tail ? &shared->from_server : &shared->from_guest;
    ssize_t result =
        shared->removed || ring->head == ring->tail ? -EIO : take_message(umad, ring, buffer, bytes);
    pthread_mutex_unlock(&shared->lock);
    if (result < 0)
        eventfd_write(fd, 1);
    /* The server sets the flag before its last look at the ring. */
    else if (shared->has_backlog && atomic_exchange(&shared->has_backlog, false))
        call(umad, UMAD_REFILL, false, nullptr, 0);
    return result;
}

int umad_add_agent(struct guest_file *file, const struct umad_registration *registration,
                   bool with_pkey_index)
{
    struct umad_file *umad = (struct umad_file *)file;
    int number = (int)call(umad, UMAD_REGISTER, false, registration, sizeof(*registration));

    if (number >= 0 && with_pkey_index)
        umad_enable_pkey_index(file);
    umad->shared->has_registered |= number >= 0;
    return number;
}

int umad_remove_agent(struct guest_file *file, uint32_t number)
{
    return (int)call((struct umad_file *)file, UMAD_UNREGISTER, false, &number, sizeof(number));
}

int umad_enable_pkey_index(struct guest_file *file)
{
    struct umad_shared *shared = ((struct umad_file *)file)->shared;

    if (shared->has_registered)
        return -EINVAL;
    shared->has_pkey_index = true;
    return 0;
}

static void release_umad(struct guest_file *file)
{
    guest_close(file->lifeline);
    free(file);
}

int umad_open(unsigned index, int flags)
{
    static const struct guest_file_ops ops = {umad_read, umad_write, umad_ioctl, release_umad};
    struct umad_file *umad = calloc(1, sizeof(*umad));
    struct umad_open wanted = {index};
    struct umad_opened opened;
    struct guest_call opening = {SERVICE_UMAD, .in = &wanted, sizeof(wanted), .out = &opened, sizeof(opened)};
    pthread_mutexattr_t kind;

    int error = umad ? guest_file_open(&umad->file, &opening) : -ENOMEM;
    if (error) {
        free(umad);
        return error;
    }
    umad->file.ops = &ops;
    umad->file.lifeline = guest_hide_fd(umad->file.lifeline);
    umad->shared = arena_at(&guest_arena, opened.shared);
    umad->tally = opened.tally ? arena_at(&guest_arena, opened.tally) : nullptr;
    umad->port = opened.port;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&umad->shared->lock, &kind);
    return guest_fd_give(opening.out_fds[0], &umad->file, flags);
}

static void release_issm(struct guest_file *file)
{
    free(file);
}

/* One open file at a time has the port. The server gives each a token when its turn comes. */
int issm_open(unsigned index, int flags)
{
    static const struct guest_file_ops ops = {.release = release_issm};
    struct guest_file opened = {&ops};
    struct umad_open wanted = {index, flags & O_NONBLOCK};
    int error = guest_file_open(&opened, &(struct guest_call){SERVICE_ISSM, .in = &wanted, sizeof(wanted)});

    if (error)
        return error;
    error = guest_file_wait(opened.lifeline);
    struct guest_file *file = error ? nullptr : malloc(sizeof(*file));
    if (!file) {
        guest_close(opened.lifeline);
        return error ? error : -ENOMEM;
    }
    *file = opened;
    return guest_fd_give(file->lifeline, file, flags);
}
