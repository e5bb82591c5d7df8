/*
 * Saving and restoring a context. Once its QPs are gone, each message is in exactly one place: its sender's
 * window or its receiver's inbox, or in both, which the next hello's count settles. A checkpoint holds those
 * two, in the machine's byte order: a header, a record of the device, and one for each send buffer, stream
 * and message.
 */
#include "drivers/pm/private.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAGIC UINT64_C(0x31544b43424950) /* "PIBCKT1" */

enum record_kind {
    RECORD_BUFFER,
    RECORD_STREAM,
    RECORD_MESSAGE,
    RECORD_ORIGIN,
};

struct record {
    uint32_t kind, number, bytes;
};

struct header {
    uint64_t magic, checksum, bytes, session;
    int32_t node, channel;
};

/* What pmAttachContext() opens. It is saved up to the end of the file's name. */
struct origin {
    int32_t context, port;
    char adapter[HAL_HCA_NAME_BYTES], file[PATH_MAX];
};

/* FNV-1a. */
static uint64_t hash(uint64_t sum, const void *data, size_t bytes)
{
    for (const uint8_t *byte = data; bytes--; byte++)
        sum = (sum ^ *byte) * UINT64_C(0x100000001b3);
    return sum;
}

static uint64_t checksum(struct header header, const char *body)
{
    header.checksum = 0;
    return hash(hash(UINT64_C(0xcbf29ce484222325), &header, sizeof(header)), body, header.bytes);
}

static int transfer_all(int fd, void *data, size_t bytes, bool writes)
{
    while (bytes) {
        ssize_t done = writes ? write(fd, data, bytes) : read(fd, data, bytes);

        if (done < 0 && errno == EINTR)
            continue;
        if (done < 0)
            return check_hal(-errno, writes ? "write the checkpoint" : "read the checkpoint");
        if (!done)
            return fail(EIO, "the checkpoint is cut short");
        data = (char *)data + done;
        bytes -= (size_t)done;
    }
    return 0;
}

static void put_record(FILE *body, enum record_kind kind, uint32_t number, const void *data, uint32_t bytes)
{
    fwrite(&(struct record){kind, number, bytes}, sizeof(struct record), 1, body);
    fwrite(data, 1, bytes, body);
}

static void put_origin(const pmContext *context, FILE *body)
{
    const pmDevice *device = context->device;
    struct origin origin = {context->number, (int32_t)device->port};

    snprintf(origin.adapter, sizeof(origin.adapter), "%s", hal_hca_info(device->hca)->name);
    if (!realpath(device->config.path, origin.file))
        snprintf(origin.file, sizeof(origin.file), "%s", device->config.path);
    put_record(body, RECORD_ORIGIN, 0, &origin,
               (uint32_t)(offsetof(struct origin, file) + strlen(origin.file)));
}

static void put_records(const pmContext *context, FILE *body)
{
    /* A multicast's buffer is in several windows. */
    bool is_saved[SEND_BUFFERS] = {false};

    for (int i = 0; i < context->device->config.node_count; i++) {
        const struct peer *peer = context->peers[i];

        if (!peer)
            continue;
        for (uint32_t n = peer->stream.delivered; n != peer->stream.queued; n++) {
            struct message message = peer->stream.window[n % PEER_WINDOW];

            if (!is_saved[message.buffer])
                put_record(body, RECORD_BUFFER, message.buffer, send_buffer(context, message.buffer),
                           message.bytes);
            is_saved[message.buffer] = true;
        }
        put_record(body, RECORD_STREAM, (uint32_t)peer->node->entry.number, &peer->stream,
                   sizeof(peer->stream));
    }
    for (const struct slot *slot = STAILQ_FIRST(&context->inbox); slot; slot = STAILQ_NEXT(slot, link))
        put_record(body, RECORD_MESSAGE, 0, slot->data, slot->bytes);
}

static int check_mode(const pmContext *context)
{
    const struct config *config = &context->device->config;

    return config->checkpoints ? 0 : fail(ENOSYS, "%s: checkpoints need ckptmode 1", config->path);
}

int pmSaveContext(pmContext *context, int fd)
{
    struct header header = {MAGIC, .session = context->session, context->device->self->entry.number,
                            context->channel};
    char *text = nullptr;
    size_t bytes;
    int error = check_mode(context);

    if (error)
        return error;
    if (context->current || context->draft_peer_count || context->remote_pending[REMOTE_WRITE] ||
        context->remote_pending[REMOTE_READ]) {
        progress(context);
        return EBUSY;
    }
    if ((error = pmUnbindChannel(context)))
        return error;
    FILE *body = open_memstream(&text, &bytes);
    if (!body)
        return check_hal(-ENOMEM, "make the checkpoint");
    put_origin(context, body);
    put_records(context, body);
    error = ferror(body);
    if (fclose(body) || error) {
        error = check_hal(-ENOMEM, "make the checkpoint");
    } else {
        header.bytes = bytes;
        header.checksum = checksum(header, text);
        if (!(error = transfer_all(fd, &header, sizeof(header), true)))
            error = transfer_all(fd, text, bytes, true);
    }
    free(text);
    return error;
}

static int damaged(void)
{
    return fail(EIO, "the checkpoint is damaged");
}

static int restore_stream(pmContext *context, int number, const char *data)
{
    const struct node *node = config_find(&context->device->config, number);
    struct stream stream;

    if (!node)
        return fail(EINVAL, "%s: has no node %d, which the checkpoint names", context->device->config.path,
                    number);
    struct peer *peer = peer_get(context, node);
    if (!peer)
        return check_hal(-ENOMEM, "add a peer");
    memcpy(&stream, data, sizeof(stream));
    if (stream.queued - stream.delivered > PEER_WINDOW)
        return damaged();
    for (uint32_t n = stream.delivered; n != stream.queued; n++) {
        struct message message = stream.window[n % PEER_WINDOW];

        if (message.buffer >= SEND_BUFFERS || message.bytes > PM_MTU)
            return damaged();
        context->references[message.buffer]++;
        context->undelivered++;
    }
    peer->stream = stream;
    return 0;
}

static int restore_message(pmContext *context, const char *data, uint32_t bytes)
{
    enum {
        DATA_OFFSET = (sizeof(struct slot) / alignof(max_align_t) + 1) * alignof(max_align_t)
    };
    struct slot *slot = malloc(DATA_OFFSET + bytes);

    if (!slot)
        return check_hal(-ENOMEM, "restore a message");
    *slot = (struct slot){.data = memcpy((char *)slot + DATA_OFFSET, data, bytes), .bytes = bytes};
    STAILQ_INSERT_TAIL(&context->inbox, slot, link);
    return 0;
}

static int restore_records(pmContext *context, const char *at, const char *end)
{
    int error = 0;

    for (struct record record; at < end && !error; at += record.bytes) {
        if ((size_t)(end - at) < sizeof(record))
            return damaged();
        memcpy(&record, at, sizeof(record));
        at += sizeof(record);
        if (record.bytes > PM_MTU || record.bytes > (size_t)(end - at))
            return damaged();
        if (record.kind == RECORD_BUFFER && record.number < SEND_BUFFERS)
            memcpy(send_buffer(context, record.number), at, record.bytes);
        else if (record.kind == RECORD_STREAM && record.bytes == sizeof(struct stream))
            error = restore_stream(context, (int)record.number, at);
        else if (record.kind != RECORD_ORIGIN)
            error = record.kind == RECORD_MESSAGE ? restore_message(context, at, record.bytes) : damaged();
    }
    context->free_count = 0;
    for (uint32_t buffer = 0; buffer < SEND_BUFFERS; buffer++)
        if (!context->references[buffer])
            context->free_buffers[context->free_count++] = buffer;
    return error;
}

static int restore(pmContext *context, const struct header *header, const char *body)
{
    int self = context->device->self->entry.number;

    if (header->node != self)
        return fail(EINVAL, "the checkpoint is of node %d, and this is node %d", header->node, self);
    forget_messages(context);
    context->session = header->session;
    int error = restore_records(context, body, body + header->bytes);
    if (error || (error = pmBindChannel(context, header->channel)))
        forget_messages(context);
    return error;
}

/* The caller frees `*body`, whatever the result. */
static int read_checkpoint(int fd, struct header *header, char **body)
{
    int error = transfer_all(fd, header, sizeof(*header), false);

    if (error)
        return error;
    if (header->magic != MAGIC)
        return fail(EINVAL, "that is no checkpoint of PM's");
    *body = header->bytes <= UINT32_MAX ? malloc(header->bytes + 1) : nullptr;
    error = *body ? transfer_all(fd, *body, header->bytes, false) : damaged();
    return error || checksum(*header, *body) == header->checksum ? error : damaged();
}

int pmRestoreContext(pmContext *context, int fd)
{
    struct header header;
    char *body = nullptr;
    int error = check_mode(context);

    if (!error && context->channel != NO_CHANNEL)
        error = fail(EBUSY, "the context is bound to channel %d", context->channel);
    if (!error && !(error = read_checkpoint(fd, &header, &body)))
        error = restore(context, &header, body);
    free(body);
    return error;
}

static int open_origin(const char *type, const struct header *header, const char *body, pmContext **context)
{
    struct origin origin = {};
    struct record record = {};
    char node[sizeof("-2147483648")], port[sizeof(node)];
    pmDevice *device;

    if (header->bytes >= sizeof(record))
        memcpy(&record, body, sizeof(record));
    if (record.kind != RECORD_ORIGIN || record.bytes >= sizeof(origin) ||
        record.bytes > header->bytes - sizeof(record))
        return damaged();
    memcpy(&origin, body + sizeof(record), record.bytes);
    snprintf(node, sizeof(node), "%d", header->node);
    snprintf(port, sizeof(port), "%d", origin.port);

    char *arguments[] = {"-config", origin.file, "-adapter", origin.adapter, "-port", port, "-node", node};
    int error = pmOpenDevice(type, sizeof(arguments) / sizeof(*arguments), arguments, &device);
    if (error)
        return error;
    if ((error = pmOpenContext(device, origin.context, context)))
        pmCloseDevice(device);
    else
        (*context)->owns_device = true;
    return error;
}

int pmAttachContext(const char *type, int fd, pmContext **attached)
{
    struct header header;
    pmContext *context = nullptr;
    char *body = nullptr;
    int error = read_checkpoint(fd, &header, &body) ? EINVAL : open_origin(type, &header, body, &context);

    if (context && ((error = check_mode(context)) || (error = restore(context, &header, body))))
        pmCloseContext(context);
    else if (context)
        *attached = context;
    free(body);
    return error;
}

int pmDetachContext(pmContext *context)
{
    return context->owns_device ? pmCloseContext(context)
                                : fail(EINVAL, "the context is not from pmAttachContext");
}
