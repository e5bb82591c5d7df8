/* The sending side of a large message: answers to pulls, straight from the sender's memory. */
#include "drivers/mx/mcp/state.h"

/* Finds the job's next bytes, up to the end of their segment. The window may have gone since the last frame.
 */
static enum wire_nack_reason locate(struct lanai *card, const struct reply_job *job, struct lanai_dma *data)
{
    enum wire_nack_reason refusal = port_refusal(card, job->endpoint, &job->session);

    if (refusal)
        return refusal;
    const struct port *port = &sram_of(card)->ports[job->endpoint];
    const struct window *windows = memory_of(card, port)->windows, *segment = &windows[job->window];
    uint32_t offset = job->offset;

    /* Pairs with window_open(). */
    if (!job->tag || atomic_load_explicit(&segment->tag, memory_order_acquire) != job->tag ||
        segment->peer != job->peer)
        return WIRE_NACK_BAD_WINDOW;
    for (unsigned i = 0; i < MX_MAX_SEGMENTS && segment != windows; i++, segment = &windows[segment->next]) {
        uint32_t length = segment->length;

        if (offset < length) {
            *data = (struct lanai_dma){port->client, MIN(length - offset, job->end - job->offset),
                                       segment->address + offset};
            return 0;
        }
        offset -= length;
    }
    return WIRE_NACK_BAD_WINDOW;
}

/* Both return how many of the job's bytes they have dealt with. */
static uint32_t refuse(struct lanai *card, const struct reply_job *job, enum wire_nack_reason reason)
{
    struct wire_header nack = {.type = WIRE_NACK_MCP,
                               .src_endpoint = job->puller,
                               .status = reason,
                               .pull_handle = job->pull_handle,
                               .magic = job->magic};

    return transmit_header(card, job->peer, job->peer == MAPPER_SELF, &nack) ? job->end - job->offset : 0;
}

static uint32_t send_frame(struct lanai *card, const struct reply_job *job)
{
    uint8_t body[WIRE_MAX_HEADER_BYTES];
    bool unreadable = false;
    struct departure frame = {.peer = job->peer, .body = body, .unreadable = &unreadable};
    enum wire_nack_reason refusal = locate(card, job, &frame.payload);

    if (refusal)
        return refuse(card, job, refusal);
    frame.loop_back = port_loops_back(card, &sram_of(card)->ports[job->endpoint], job->peer, job->puller);
    uint32_t largest = job->burst ? largest_payload(card, job->peer, frame.loop_back) : LANAI_MTU;

    frame.payload.bytes = MIN(frame.payload.bytes, largest);
    struct wire_header header = {.type = WIRE_PULL_REPLY,
                                 .frame_seqnum = job->offset / WIRE_FRAGMENT_BYTES,
                                 .frame_length = frame.payload.bytes > LANAI_MTU ? 0 : frame.payload.bytes,
                                 .offset = job->offset,
                                 .pull_handle = job->pull_handle,
                                 .magic = job->magic};

    frame.body_bytes = wire_encode(&header, body);
    if (transmit(card, &frame))
        return frame.payload.bytes;
    return unreadable ? refuse(card, job, WIRE_NACK_BAD_WINDOW) : 0;
}

bool reply_next_frame(struct lanai *card)
{
    const struct sram *sram = sram_of(card);
    const struct reply_job *job = &sram->jobs[sram->first_job % REPLY_JOBS];
    uint32_t bytes = sram->first_job == sram->end_job ? 0 : send_frame(card, job);

    if (!bytes)
        return false;
    *LANAI_CHANGE(card, uint32_t, &job->offset) += bytes;
    if (job->offset == job->end)
        ++*LANAI_CHANGE(card, uint32_t, &sram->first_job);
    lanai_commit(card);
    return true;
}

void reply_take_pull(struct lanai *card, const struct arrival *arrival)
{
    const struct sram *sram = sram_of(card);
    const struct wire_header *pull = &arrival->header;
    uint64_t offset = (uint64_t)pull->frame_index * WIRE_FRAGMENT_BYTES + pull->first_frame_offset;
    uint32_t bytes = pull->frame_length ? pull->frame_length : LANAI_MAX_BURST_BYTES;

    if (offset >= pull->total_length) {
        count(card, COUNTER_MALFORMED);
        return;
    }
    if (sram->end_job - sram->first_job == REPLY_JOBS) {
        count(card, COUNTER_PULL_QUEUE_FULL);
        return;
    }
    *LANAI_CHANGE(card, struct reply_job, &sram->jobs[sram->end_job % REPLY_JOBS]) = (struct reply_job){
        .offset = offset,
        .end = MIN(offset + bytes, pull->total_length),
        .session = pull->session,
        .pull_handle = pull->pull_handle,
        .magic = pull->magic,
        .peer = arrival->peer,
        .window = pull->rdma_seqnum << 8 | pull->rdma_id,
        .tag = pull->rdma_offset,
        .endpoint = pull->dst_endpoint,
        .puller = pull->src_endpoint,
        .burst = !pull->frame_length,
    };
    ++*LANAI_CHANGE(card, uint32_t, &sram->end_job);
    while (reply_next_frame(card))
        ;
}
