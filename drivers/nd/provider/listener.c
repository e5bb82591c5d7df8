/* Listeners: they pair the peers' requests with the connectors that wait for one. */
#include "drivers/nd/provider/core.h"

static void listener_destroy(struct object *object)
{
    struct listener *listener = (struct listener *)object;

    LOG(CLISTEN, "listener %p closed", (void *)listener);
    while (!TAILQ_EMPTY(&listener->offers))
        link_close(TAILQ_FIRST(&listener->offers), ND_CONNECTION_REFUSED, nullptr);
    if (listener->listening)
        LIST_REMOVE(listener, link);
    port_release(ntohs(listener->address.sin_port));
}

HRESULT listener_create(const struct creation *creation)
{
    static const struct object_class class = {.destroy = listener_destroy};
    struct listener *listener = object_new(sizeof *listener, &class, creation);

    if (listener)
        TAILQ_INIT(&listener->offers);
    return listener ? ND_SUCCESS : ND_NO_MEMORY;
}

HRESULT listener_bind(struct listener *listener, const struct sockaddr *address, size_t bytes)
{
    struct sockaddr_in wanted;
    HRESULT status = adapter_import_local(listener->object.adapter, address, bytes, &wanted);

    if (status)
        return status;
    uint16_t port = ntohs(wanted.sin_port);

    enter();
    status = listener->address.sin_port ? STATUS_ADDRESS_ALREADY_ASSOCIATED : port_claim(&port, true);
    if (!status)
        listener->address = (struct sockaddr_in){AF_INET, htons(port), wanted.sin_addr};
    return leave(status);
}

HRESULT listener_listen(struct listener *listener, size_t backlog)
{
    enter();
    if (!listener->address.sin_port || listener->listening)
        return leave(ND_INVALID_DEVICE_STATE);
    listener->listening = true;
    listener->backlog = backlog && backlog < UINT32_MAX ? backlog : UINT32_MAX;
    LIST_INSERT_HEAD(&engine.listeners, listener, link);
    LOG(CLISTEN, "listener %p at %s, backlog %zu", (void *)listener, address_text(&listener->address).text,
        backlog);
    leave(ND_SUCCESS);
    mx_announce_ready();
    return ND_SUCCESS;
}

HRESULT listener_address(struct listener *listener, struct sockaddr *address, SIZE_T *bytes)
{
    enter();
    return leave(listener->listening
                     ? export_bytes(&listener->address, sizeof listener->address, address, bytes)
                     : ND_INVALID_DEVICE_STATE);
}

static void leave_backlog(struct link *offer)
{
    TAILQ_REMOVE(&offer->listener->offers, offer, backlog_link);
    offer->listener->waiting--;
    offer->listener = nullptr;
}

static void pair_up(struct listener *listener)
{
    struct pending *pending = TAILQ_FIRST(&listener->object.pending);
    struct link *offer = TAILQ_FIRST(&listener->offers);

    if (!pending || !offer)
        return;
    leave_backlog(offer);
    offer->connector = pending->connector;
    offer->connector->link = offer;
    pending_complete(&listener->object, pending, ND_SUCCESS);
}

HRESULT listener_await(struct listener *listener, struct connector *connector, OVERLAPPED *overlapped)
{
    if (!connector)
        return ND_INVALID_PARAMETER_1;
    enter();
    if (!listener->listening)
        return leave(ND_INVALID_DEVICE_STATE);
    if (!connector_make_free(connector))
        return leave(ND_CONNECTION_ACTIVE);
    HRESULT status = pending_add(&listener->object, overlapped, WAIT_CONNECT, connector);

    if (status == ND_PENDING) {
        connector->listener = listener;
        pair_up(listener);
    }
    return leave(status);
}

bool listener_offer(struct link *offer)
{
    struct listener *listener;

    LIST_FOREACH(listener, &engine.listeners, link)
    if (listener->address.sin_port == offer->local.sin_port &&
        listener->address.sin_addr.s_addr == offer->local.sin_addr.s_addr)
        break;
    LOG(CLISTEN, "request from %s for %s%s", address_text(&offer->peer).text,
        address_text(&offer->local).text, listener ? "" : ", where nobody listens");
    if (!listener)
        return false;
    bool has_room = listener->waiting < listener->backlog;

    link_send(offer, CONTROL_MINE, ND_SUCCESS, nullptr);
    offer->listener = listener;
    TAILQ_INSERT_TAIL(&listener->offers, offer, backlog_link);
    listener->waiting++;
    if (has_room)
        pair_up(listener);
    else
        link_close(offer, ND_CONNECTION_REFUSED, nullptr);
    return true;
}

void listener_withdraw(struct link *offer)
{
    leave_backlog(offer);
    link_free(offer);
}

void listener_forget(struct connector *connector)
{
    struct object *listener = &connector->listener->object;
    struct pending *pending = TAILQ_FIRST(&listener->pending);

    while (pending->connector != connector)
        pending = TAILQ_NEXT(pending, link);
    pending_complete(listener, pending, ND_CANCELED);
}
