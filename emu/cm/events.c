/* A channel's queue of events. The oldest are copied to its ring, with a token of readiness for each. */
#include "emu/cm/cm_private.h"

struct cm_event {
    GList in_channel, in_id;
    bool in_ring;
    struct cm_id *id;
    struct cm_id *child; /* What a connection request made. */
    struct ucma_event shared;
};

static void event_free(struct cm_event *event)
{
    if (event->child)
        event->child->announcement = nullptr;
    g_queue_unlink(&event->id->events, &event->in_id);
    g_free(event);
}

static void forget_read_events(struct cm_channel *channel)
{
    for (uint32_t read = channel->rings->event_tail - channel->event_tail; read && channel->in_ring.head;
         read--) {
        event_free(g_queue_pop_head_link(&channel->in_ring)->data);
        channel->event_tail++;
    }
}

static void fill_ring(struct cm_channel *channel)
{
    struct ucma_rings *rings = channel->rings;

    while (channel->waiting.head && channel->in_ring.length < UCMA_EVENT_SLOTS) {
        struct cm_event *event = g_queue_pop_head_link(&channel->waiting)->data;
        uint32_t head = channel->event_tail + channel->in_ring.length;

        g_queue_push_tail_link(&channel->in_ring, &event->in_channel);
        event->in_ring = true;
        rings->events[head % UCMA_EVENT_SLOTS] = event->shared;
        rings->event_head = head + 1;
        file_signal(channel->file);
    }
}

void cm_events_advance(struct cm_channel *channel)
{
    /* Set before the tail is read; the program moves the tail before it reads this. One sees the other. */
    if (channel->waiting.length + channel->in_ring.length > UCMA_EVENT_SLOTS)
        channel->rings->overflowing = true;
    forget_read_events(channel);
    fill_ring(channel);
    if (!channel->waiting.head)
        atomic_store_explicit(&channel->rings->overflowing, false, memory_order_relaxed);
}

static void queue_event(struct cm_id *id, struct cm_id *child, uint32_t group,
                        const struct ucma_abi_event_resp *response)
{
    /* Partner of the program's UCMA_CLOSED: it has counted this event, or will never see it. */
    if (!id->uid || cm_object(id->cm, id->handle)->queued++ & UCMA_CLOSED)
        return;

    struct cm_event *event = g_new(struct cm_event, 1);
    *event = (struct cm_event){.in_channel.data = event,
                               .in_id.data = event,
                               .id = id,
                               .child = child,
                               .shared = {id->handle, group, *response}};
    if (child)
        child->announcement = event;
    g_queue_push_tail_link(&id->events, &event->in_id);
    g_queue_push_tail_link(&id->channel->waiting, &event->in_channel);
    cm_events_advance(id->channel);
}

void cm_report(struct cm_id *id, struct cm_group *group, struct ucma_abi_event_resp *event)
{
    event->uid = group ? group->uid : id->uid;
    event->id = group ? group->handle : id->handle;
    cm_publish(id);
    queue_event(id, nullptr, group ? group->handle : UCMA_NO_HANDLE, event);
}

void cm_report_status(struct cm_id *id, enum rdma_cm_event_type type, int status)
{
    cm_report(id, nullptr, &(struct ucma_abi_event_resp){.event = type, .status = (uint32_t)status});
}

void cm_report_request(struct cm_id *listener, struct cm_id *child, struct ucma_abi_event_resp *event)
{
    event->uid = listener->uid;
    event->id = child->handle;
    cm_publish(child);
    queue_event(listener, child, UCMA_NO_HANDLE, event);
}

/* Moves the identifier's events from the channel to `taken`, and closes the gaps in the ring. */
static unsigned take_events(struct cm_id *id, const struct cm_group *group, GQueue *taken)
{
    struct cm_channel *channel = id->channel;
    unsigned from_ring = 0;

    forget_read_events(channel);
    for (GList *link = id->events.head; link; link = link->next) {
        struct cm_event *event = link->data;
        if (group && event->shared.group != group->handle)
            continue;
        g_queue_unlink(event->in_ring ? &channel->in_ring : &channel->waiting, &event->in_channel);
        g_queue_push_tail_link(taken, &event->in_channel);
        from_ring += event->in_ring;
        event->in_ring = false;
    }
    if (from_ring) {
        uint32_t head = channel->event_tail;
        for (GList *link = channel->in_ring.head; link; link = link->next)
            channel->rings->events[head++ % UCMA_EVENT_SLOTS] = ((struct cm_event *)link->data)->shared;
        channel->rings->event_head = head;
    }
    return from_ring;
}

unsigned cm_events_withdraw(struct cm_id *id, const struct cm_group *group)
{
    GQueue taken = G_QUEUE_INIT;
    unsigned from_ring = take_events(id, group, &taken);

    if (id->announcement && !group)
        id->announcement->child = nullptr;
    cm_object(id->cm, id->handle)->queued -= taken.length;
    while (taken.head) {
        struct cm_event *event = g_queue_pop_head_link(&taken)->data;
        if (event->child)
            from_ring += cm_id_free(event->child);
        event_free(event);
    }
    return from_ring;
}

unsigned cm_events_migrate(struct cm_id *id, struct cm_channel *to)
{
    struct cm_channel *from = id->channel;
    GQueue taken = G_QUEUE_INIT;
    unsigned from_ring = take_events(id, nullptr, &taken);

    cm_id_move(id, to);
    while (taken.head) {
        struct cm_event *event = g_queue_pop_head_link(&taken)->data;
        if (event->child) {
            cm_id_move(event->child, to);
            cm_publish(event->child);
        }
        g_queue_push_tail_link(&to->waiting, &event->in_channel);
    }
    cm_events_advance(from);
    return from_ring;
}
