/* The command ring, through which the library has the card send and pull. */
#include "drivers/mx/endpoint.h"

unsigned command_room(const struct mx_endpoint *endpoint)
{
    /* Pairs with run_next_command(). */
    uint32_t taken = atomic_load_explicit(&endpoint->memory->commands_taken, memory_order_acquire);

    return COMMAND_SLOTS - (endpoint->next_command - taken);
}

static struct command *command_begin(struct mx_endpoint *endpoint, uint16_t peer, unsigned flags)
{
    struct command *command = &endpoint->memory->commands[endpoint->next_command % COMMAND_SLOTS];

    if (!command_room(endpoint))
        return nullptr;
    command->peer = peer;
    command->flags = flags;
    command->payload_bytes = command->body_bytes = 0;
    return command;
}

static void command_post(struct mx_endpoint *endpoint)
{
    /* Pairs with run_next_command(). */
    atomic_store_explicit(&endpoint->memory->commands_posted, ++endpoint->next_command, memory_order_release);
    hal_lanai_doorbell(endpoint->lanai);
}

void command_send_as_is(struct mx_endpoint *endpoint, uint16_t peer, const struct wire_header *header,
                        const uint8_t *data, unsigned flags)
{
    struct command *command = command_begin(endpoint, peer, flags);
    uint32_t data_bytes = wire_data_bytes(header);

    if (!command)
        return;
    command->body_bytes = wire_encode(header, command->body);
    if (header->type == WIRE_MEDIUM) {
        memcpy(endpoint->memory->payloads[endpoint->next_command % COMMAND_SLOTS], data, data_bytes);
        command->payload_bytes = data_bytes;
    } else if (data_bytes) {
        memcpy(command->body + command->body_bytes, data, data_bytes);
        command->body_bytes += data_bytes;
    }
    command_post(endpoint);
}

void command_send(struct partner *partner, struct wire_header *header, const uint8_t *data, unsigned flags)
{
    struct mx_endpoint *endpoint = partner->endpoint;

    header->dst_endpoint = partner->id;
    header->src_endpoint = endpoint->id;
    header->src_generation = (uint8_t)endpoint->session;
    header->session = partner->session;
    if (!header->is_reply)
        header->src_session = endpoint->session;
    header->piggyack = partner->expected_seqnum;
    if (header->type != WIRE_CONNECT)
        partner->packets_to_ack = 0;
    command_send_as_is(endpoint, partner->peer, header, data, flags);
}

void command_pull(struct partner *partner, unsigned flags)
{
    struct command *command = command_begin(partner->endpoint, partner->peer, flags | COMMAND_PULL);

    if (!command)
        return;
    command->pull = partner->order;
    command_post(partner->endpoint);
}
