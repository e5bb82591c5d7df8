/*
 * Trains: consecutive packets of one message, chained by `next`. Where wires take no time a train leaves and
 * arrives in one instant, so its bytes can be read with one system call and placed with another. The fabric
 * still sees single packets. Anything out of the ordinary is done packet by packet.
 */
#include "emu/hca/qp.h"

void train_free(struct packet *train)
{
    for (struct packet *next; train; train = next) {
        next = train->next;
        packet_free(train);
    }
}

static void train_payload(const struct packet *train, struct spans *payload)
{
    wire_payload(train, payload);
    for (const struct packet *packet = train->next; packet; packet = packet->next)
        payload->at[payload->count++] = (struct iovec){packet->payload, packet->payload_bytes};
}

struct packet *train_make(struct hca_qp *qp, const struct request_plan *plan, uint32_t first,
                          uint32_t packets)
{
    const struct hca_tables *tables = &qp->hca->tables;
    struct packet *train = nullptr, **end = &train;
    struct burst whole, single;
    struct refusal refusal;
    struct spans into;

    if (requester_burst(tables, qp->shared, plan, first, packets, &whole, &refusal))
        return nullptr;
    for (uint32_t index = first; index < first + packets; index++, end = &(*end)->next) {
        requester_burst(tables, qp->shared, plan, index, 1, &single, &refusal);
        *end = packet_new(single.bytes, true);
        (*end)->headers = single.headers;
    }
    train_payload(train, &into);
    if (txn_copy(&qp->hca->executor, &into, &whole.payload, whole.bytes, false, &(size_t){}) == COPY_DONE)
        return train;
    train_free(train);
    return nullptr;
}

bool train_may_go_on(const struct packet *last)
{
    unsigned traits = operation_traits(last->headers.operation);

    return last->payload && traits & (OP_IS_SEND | OP_IS_WRITE) && !(traits & OP_ENDS) &&
           !last->headers.ack_request;
}

bool train_takes(const struct packet *last, const struct packet *packet)
{
    const struct headers *before = &last->headers, *after = &packet->headers;
    unsigned traits = operation_traits(after->operation),
             kind = operation_traits(before->operation) & (OP_IS_SEND | OP_IS_WRITE);

    return packet->source_port == last->source_port && after->dest_qp == before->dest_qp &&
           after->transport == before->transport && after->pkey == before->pkey &&
           after->psn == psn_add(before->psn, 1) && traits & kind && !(traits & OP_STARTS) &&
           packet->payload &&
           (traits & OP_ENDS ? packet->payload_bytes <= last->payload_bytes
                             : packet->payload_bytes == last->payload_bytes);
}

static uint8_t only_for_last(uint8_t operation)
{
    return operation == OP_SEND_LAST_INVALIDATE ? OP_SEND_ONLY_INVALIDATE
                                                : operation + OP_SEND_ONLY - OP_SEND_LAST;
}

const struct packet *train_burst(const struct packet *train, struct burst *burst)
{
    const struct packet *last = train;

    burst->headers = train->headers;
    burst->packets = 1;
    burst->bytes = burst->largest_packet_bytes = train->payload_bytes;
    train_payload(train, &burst->payload);
    while (last->next) {
        last = last->next;
        burst->packets++;
        burst->bytes += last->payload_bytes;
    }
    if (operation_traits(last->headers.operation) & OP_ENDS)
        burst->headers.operation = operation_traits(train->headers.operation) & OP_STARTS
                                       ? only_for_last(last->headers.operation)
                                       : last->headers.operation;
    burst->headers.solicited = last->headers.solicited;
    burst->headers.immediate = last->headers.immediate;
    return last;
}
