#include "drivers/gm/lib/port.h"

#include <string.h>

/* A call's arguments, before they are checked and narrowed. */
struct request {
    enum gm_command_kind kind;
    const void *local;
    gm_remote_ptr_t remote;
    gm_size_t length;
    unsigned size, priority, node, port;
    gm_send_completion_callback_t callback;
    void *context;
    bool listed;
    uint32_t word; /* What gm_datagram_send_4() sends. */
};

void port_release_send(struct gm_port *port, unsigned token)
{
    port->sends[token].state = TOKEN_FREE;
    port->free_sends[port->free_send_count++] = (uint8_t)token;
}

void port_violation(struct gm_port *port, enum gm_recv_event_type type, const char *why)
{
    port->own_events |= UINT64_C(1) << type;
    hal_lanai_report(port->lanai, "GM port %u: %s", port->id, why);
}

static gm_size_t longest(const struct request *request)
{
    gm_size_t by_size = gm_max_length_for_size(request->size);

    if (request->kind == GM_COMMAND_DATAGRAM)
        return by_size < GM_MTU ? by_size : GM_MTU;
    if (request->kind == GM_COMMAND_DATAGRAM_4)
        return by_size < sizeof(request->word) ? by_size : sizeof(request->word);
    return request->kind == GM_COMMAND_SEND ? by_size : INT32_MAX;
}

static gm_status_t check(struct gm_port *port, const struct request *request, uint32_t peer)
{
    bool is_reliable = request->kind == GM_COMMAND_SEND || request->kind == GM_COMMAND_PUT ||
                       request->kind == GM_COMMAND_GET;
    bool reopens = request->kind == GM_COMMAND_RESUME || request->kind == GM_COMMAND_DROP;

    if (request->priority >= GM_NUM_PRIORITIES || request->size >= GM_SIZES ||
        request->length > longest(request)) {
        hal_lanai_report(port->lanai,
                         "GM port %u: a send cannot have size %u, length %lu and priority %u (8)", port->id,
                         request->size, request->length, request->priority);
        return GM_INVALID_PARAMETER;
    }
    if (request->port >= GM_MAX_PORTS && !reopens)
        return GM_SEND_TARGET_PORT_CLOSED;
    if (peer != MAPPER_NO_PEER || !is_reliable)
        return GM_SUCCESS;
    hal_lanai_report(port->lanai, "GM port %u: there is no node %u to send to (18)", port->id, request->node);
    return GM_SEND_TARGET_NODE_UNREACHABLE;
}

static void post(struct gm_port *port, const struct request *request)
{
    if (!port->free_send_count) {
        port_violation(port, GM_SEND_TOKEN_VIOLATION_EVENT,
                       "a send was ignored, as all 61 send tokens were in use");
        return;
    }
    uint8_t token = port->free_sends[--port->free_send_count];
    uint32_t count = atomic_load_explicit(&port->window->command_count, memory_order_relaxed);
    struct gm_command *command = &port->window->commands[count % GM_SEND_SLOTS];
    uint32_t peer = request->port < GM_MAX_PORTS ? port_peer(port, request->node) : MAPPER_NO_PEER;
    gm_status_t status = check(port, request, peer);

    port->sends[token] =
        (struct send_token){TOKEN_SENDING,     request->listed,  request->kind == GM_COMMAND_GET,
                            request->callback, request->context, (uintptr_t)request->local,
                            request->length};
    *command = (struct gm_command){
        (uintptr_t)request->local, request->remote,
        (uint32_t)request->length, peer == MAPPER_NO_PEER ? GM_NO_SUCH_NODE_ID : (uint16_t)(peer + 1),
        (uint8_t)request->kind,    token,
        (uint8_t)request->size,    (uint8_t)(request->port * 2 + request->priority)};
    if (request->kind == GM_COMMAND_DATAGRAM_4)
        memcpy(&command->address, &request->word, sizeof(request->word));
    if (status != GM_SUCCESS)
        *command = (struct gm_command){.kind = GM_COMMAND_REFUSE, .token = token, .size = (uint8_t)status};
    atomic_store_explicit(&port->window->command_count, count + 1, memory_order_release);
    port->idle_streak = 0;
    hal_lanai_doorbell(port->lanai);
}

void gm_send_with_callback(struct gm_port *port, void *message, unsigned size, gm_size_t length,
                           unsigned priority, unsigned node_id, unsigned port_id,
                           gm_send_completion_callback_t callback, void *context)
{
    post(port, &(struct request){GM_COMMAND_SEND, message, 0, length, size, priority, node_id, port_id,
                                 callback, context});
}

void gm_send_to_peer_with_callback(struct gm_port *port, void *message, unsigned size, gm_size_t length,
                                   unsigned priority, unsigned node_id,
                                   gm_send_completion_callback_t callback, void *context)
{
    gm_send_with_callback(port, message, size, length, priority, node_id, port->id, callback, context);
}

void gm_send(struct gm_port *port, void *message, unsigned size, gm_size_t length, unsigned priority,
             unsigned node_id, unsigned port_id)
{
    post(port, &(struct request){GM_COMMAND_SEND, message, 0, length, size, priority, node_id, port_id,
                                 .listed = true});
}

void gm_send_to_peer(struct gm_port *port, void *message, unsigned size, gm_size_t length, unsigned priority,
                     unsigned node_id)
{
    gm_send(port, message, size, length, priority, node_id, port->id);
}

void gm_datagram_send(struct gm_port *port, void *message, unsigned size, gm_size_t length, unsigned priority,
                      unsigned node_id, unsigned port_id, gm_send_completion_callback_t callback,
                      void *context)
{
    post(port, &(struct request){GM_COMMAND_DATAGRAM, message, 0, length, size, priority, node_id, port_id,
                                 callback, context});
}

void gm_datagram_send_4(struct gm_port *port, gm_u32_t message, unsigned size, gm_size_t length,
                        unsigned priority, unsigned node_id, unsigned port_id,
                        gm_send_completion_callback_t callback, void *context)
{
    post(port, &(struct request){GM_COMMAND_DATAGRAM_4, nullptr, 0, length, size, priority, node_id, port_id,
                                 callback, context, .word = message});
}

void gm_put(struct gm_port *port, void *local, gm_remote_ptr_t remote, gm_size_t length,
            enum gm_priority priority, unsigned node_id, unsigned port_id,
            gm_send_completion_callback_t callback, void *context)
{
    post(port, &(struct request){GM_COMMAND_PUT, local, remote, length, 0, priority, node_id, port_id,
                                 callback, context});
}

void gm_directed_send_with_callback(struct gm_port *port, void *local, gm_remote_ptr_t remote,
                                    gm_size_t length, enum gm_priority priority, unsigned node_id,
                                    unsigned port_id, gm_send_completion_callback_t callback, void *context)
{
    gm_put(port, local, remote, length, priority, node_id, port_id, callback, context);
}

void gm_directed_send(struct gm_port *port, void *local, gm_remote_ptr_t remote, gm_size_t length,
                      enum gm_priority priority, unsigned node_id, unsigned port_id)
{
    gm_put(port, local, remote, length, priority, node_id, port_id, nullptr, nullptr);
}

void gm_get(struct gm_port *port, gm_remote_ptr_t remote, void *local, gm_size_t length,
            enum gm_priority priority, unsigned node_id, unsigned port_id,
            gm_send_completion_callback_t callback, void *context)
{
    post(port, &(struct request){GM_COMMAND_GET, local, remote, length, 0, priority, node_id, port_id,
                                 callback, context});
}

void gm_resume_sending(struct gm_port *port, unsigned priority, unsigned node_id, unsigned port_id,
                       gm_send_completion_callback_t callback, void *context)
{
    post(port, &(struct request){GM_COMMAND_RESUME, .priority = priority, .node = node_id, .port = port_id,
                                 .callback = callback, .context = context});
}

void gm_drop_sends(struct gm_port *port, unsigned priority, unsigned node_id, unsigned port_id,
                   gm_send_completion_callback_t callback, void *context)
{
    post(port, &(struct request){GM_COMMAND_DROP, .priority = priority, .node = node_id, .port = port_id,
                                 .callback = callback, .context = context});
}

int gm_send_token_available(struct gm_port *port, unsigned priority)
{
    return priority < GM_NUM_PRIORITIES && port->counted_sends[priority];
}

int gm_alloc_send_token(struct gm_port *port, unsigned priority)
{
    return gm_send_token_available(port, priority) && port->counted_sends[priority]--;
}

void gm_free_send_tokens(struct gm_port *port, unsigned priority, unsigned count)
{
    if (priority < GM_NUM_PRIORITIES)
        port->counted_sends[priority] += count;
}

void gm_free_send_token(struct gm_port *port, unsigned priority)
{
    gm_free_send_tokens(port, priority, 1);
}
