/*
 * The card's side of the hardware abstraction. It is linked into each MCP's image, and reaches the world
 * only through its site. Left out: the LANai's instruction set and registers, and DMA alignment rules.
 */
#include "emu/lanai/shared/card.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

/* The outbox's other slots are left for answers, which cannot wait. */
enum {
    SEND_DEPTH = 16,
    TIMED_SEND_DEPTH = 3
};

static const struct lanai_route loopback = {CARD_LOOPBACK};

static struct card_run *run_of(struct lanai *card)
{
    return (struct card_run *)card;
}

static uint64_t offset_of(const struct card_run *run, const volatile void *pointer)
{
    return (uint64_t)((const volatile char *)pointer - run->site->base);
}

void *lanai_change(struct lanai *card, const void *object, size_t bytes)
{
    struct card_run *run = run_of(card);

    if (run->site->supervisor)
        return (void *)object;
    struct card_progress progress = card_progress(run->state);
    size_t at = progress.undo_bytes / 8, words = (bytes + 7) / 8;

    assert((at + words + 1) * 8 <= LANAI_MAX_CHANGE_BYTES);
    memcpy(&run->state->undo[at], object, bytes);
    run->state->undo[at + words] = offset_of(run, object) << 16 | bytes;
    progress.undo_bytes = (uint16_t)((at + words + 1) * 8);
    card_set_progress(run->state, progress);
    return (void *)object;
}

void card_raise_interrupts(struct card_run *run, uint32_t clients)
{
    for (; clients; clients &= clients - 1) {
        struct interrupt_line *line = &run->state->interrupts[__builtin_ctz(clients)];

        /* Pairs with the sleeper, which counts itself in and then has the kernel look at the count. */
        line->count++;
        if (line->sleepers)
            run->site->wake(run, line);
    }
}

/* Returns when the transfer ends. It starts once the processor has asked for it and the engine is free. */
static uint64_t time_transfer(const struct card_timing *timing, uint64_t *engine_ns, uint32_t mb_per_s,
                              size_t bytes)
{
    *engine_ns = MAX(*engine_ns, timing->processor_ns) + timing->dma_setup_ns + bytes * 1000 / mb_per_s;
    return *engine_ns;
}

static void time_write(struct card_timing *timing, size_t bytes)
{
    if (!timing)
        return;
    timing->write_began_ns = MAX(timing->write_ns, timing->processor_ns);
    time_transfer(timing, &timing->write_ns, timing->write_mb_per_s, bytes);
}

static void publish_later(struct card_run *run)
{
    uint64_t due_ns = MAX(run->timing->processor_ns, run->timing->write_ns);

    for (unsigned i = 0; i < run->published; i++)
        run->site->publish_later(run, &run->state->published[i], 0, due_ns);
    if (run->interrupts)
        run->site->publish_later(run, nullptr, run->interrupts, due_ns);
    run->published = 0;
    run->interrupts = 0;
}

void lanai_commit(struct lanai *card)
{
    struct card_run *run = run_of(card);
    struct card_progress progress = card_progress(run->state);

    if (run->timing)
        publish_later(run);
    progress.undo_bytes = 0;
    progress.published = run->published;
    progress.outbox_tail += run->queued;
    card_set_progress(run->state, progress);
    if (run->published) {
        for (const struct published_word *word = run->state->published; progress.published;
             word++, progress.published--)
            atomic_store_explicit((_Atomic uint32_t *)(run->site->base + word->offset), word->value,
                                  memory_order_release);
        card_set_progress(run->state, progress);
    }
    card_raise_interrupts(run, run->interrupts);
    run->published = run->queued = 0;
    run->interrupts = 0;
}

void lanai_spend(struct lanai *card, unsigned cycles)
{
    struct card_timing *timing = run_of(card)->timing;

    if (timing)
        timing->processor_ns += cycles * UINT64_C(1000) / card->info->clock_mhz;
}

uint64_t lanai_now_ns(struct lanai *card)
{
    return run_of(card)->site->now_ns(run_of(card));
}

void card_request_timer(struct card_state *state, unsigned timer, uint64_t delay_ns)
{
    assert(timer < LANAI_TIMERS);
    uint64_t request = atomic_load_explicit(&state->timer_requests[timer], memory_order_relaxed);

    while ((!request || request > delay_ns + 1) &&
           !atomic_compare_exchange_weak(&state->timer_requests[timer], &request, delay_ns + 1))
        ;
}

void lanai_timer_start(struct lanai *card, unsigned timer, uint64_t delay_ns)
{
    card_request_timer(run_of(card)->state, timer, delay_ns);
    run_of(card)->needs_supervisor |= !delay_ns;
}

void lanai_report(struct lanai *card, const char *format, ...)
{
    char text[LANAI_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    run_of(card)->site->report(run_of(card), text);
}

static const struct card_client *client_of(const struct card *card, unsigned client)
{
    return client < LANAI_MAX_CLIENTS && card->clients[client].id ? &card->clients[client] : nullptr;
}

void *lanai_host_memory(struct lanai *card, unsigned client)
{
    const struct card_client *found = client_of(run_of(card)->card, client);

    return found && found->memory ? run_of(card)->site->base + found->memory : nullptr;
}

void lanai_write_host(struct lanai *card, void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
    time_write(run_of(card)->timing, bytes);
}

void lanai_publish(struct lanai *card, const _Atomic uint32_t *word, uint32_t value)
{
    struct card_run *run = run_of(card);

    assert(run->published < LANAI_MAX_PUBLISHED);
    run->state->published[run->published++] = (struct published_word){offset_of(run, word), value};
}

void lanai_interrupt(struct lanai *card, unsigned client)
{
    assert(client < LANAI_MAX_CLIENTS);
    run_of(card)->interrupts |= UINT32_C(1) << client;
}

static struct card_place here(const void *bytes)
{
    return (struct card_place){nullptr, (uintptr_t)bytes};
}

/* Pinned memory is mapped in every process, and so is always here. */
static struct card_place locate(const struct card_run *run, const struct card_client *client,
                                const struct lanai_dma *dma)
{
    uint64_t within = dma->address - client->memory_address;

    if (within < client->memory_bytes && dma->bytes <= client->memory_bytes - within)
        return here(run->site->base + client->memory + within);
    return (struct card_place){client->process == run->site->process ? nullptr : client, dma->address};
}

static bool copy(struct card_run *run, struct card_place to, struct card_place from, size_t bytes)
{
    if (!bytes)
        return true;
    if (!to.address || !from.address)
        return false;
    if (to.client || from.client)
        return run->site->copy(run, to, from, bytes);
    memmove((void *)(uintptr_t)to.address, (const void *)(uintptr_t)from.address, bytes);
    return true;
}

static bool read_host(struct card_run *run, void *to, const struct lanai_dma *from)
{
    const struct card_client *client = client_of(run->card, from->client);

    if (run->timing)
        time_transfer(run->timing, &run->timing->read_ns, run->timing->read_mb_per_s, from->bytes);
    return client && copy(run, here(to), locate(run, client, from), from->bytes);
}

bool lanai_dma_from_host(struct lanai *card, void *to, const struct lanai_dma *from)
{
    struct card_run *run = run_of(card);
    bool done = read_host(run, to, from);

    /* The caller is about to look at the bytes, so the processor waits for them. */
    if (run->timing)
        run->timing->processor_ns = run->timing->read_ns;
    return done;
}

static bool copy_burst(struct card_run *run, struct card_place to, uint32_t offset, uint32_t bytes)
{
    const struct packet_slot *slot = run->arrived;

    if (!slot || slot->source_card >= run->site->table->count)
        return false;
    const struct card_client *owner =
        client_of(&run->site->table->cards[slot->source_card], slot->burst.client);
    struct lanai_dma part = {.bytes = bytes, .address = slot->burst.address + offset};

    /* The sender's card is not locked, so its client may close while we read. */
    return owner && owner->id == slot->burst_client_id && copy(run, to, locate(run, owner, &part), bytes) &&
           owner->id == slot->burst_client_id;
}

bool lanai_dma_to_host(struct lanai *card, const struct lanai_dma *to, const struct lanai_packet *packet,
                       uint32_t offset)
{
    struct card_run *run = run_of(card);
    const struct card_client *client = client_of(run->card, to->client);

    if (!client || offset > packet->length || to->bytes > packet->length - offset)
        return false;
    struct card_place place = locate(run, client, to);
    uint32_t present = offset < packet->present ? MIN(to->bytes, packet->present - offset) : 0;

    time_write(run->timing, to->bytes);
    if (present && !copy(run, place, here(packet->bytes + offset), present))
        return false;
    place.address += present;
    return present == to->bytes ||
           copy_burst(run, place, offset + present - packet->present, to->bytes - present);
}

static unsigned outbox_depth(const struct card_run *run)
{
    struct card_progress progress = card_progress(run->state);

    return (uint16_t)(progress.outbox_tail - progress.outbox_head) + run->queued;
}

bool card_has_room(const struct card_run *run)
{
    return outbox_depth(run) < (run->timing ? TIMED_SEND_DEPTH : SEND_DEPTH);
}

static bool refuse_for_now(struct card_run *run)
{
    atomic_store_explicit(&run->state->wants_room, true, memory_order_relaxed);
    return false;
}

bool lanai_can_send(struct lanai *card)
{
    return card_has_room(run_of(card)) || refuse_for_now(run_of(card));
}

bool lanai_send(struct lanai *card, const struct lanai_send *send)
{
    struct card_run *run = run_of(card);
    const struct lanai_dma *payload = &send->payload;
    bool burst = payload->bytes > LANAI_MTU;
    uint32_t present = send->head_bytes + (burst ? 0 : payload->bytes);

    assert(present <= CARD_MAX_PACKET_BYTES && payload->bytes <= LANAI_MAX_BURST_BYTES);
    if (outbox_depth(run) >= CARD_OUTBOX_SLOTS)
        return refuse_for_now(run);
    struct outbox_slot *slot =
        &run->state->outbox[(card_progress(run->state).outbox_tail + run->queued++) % CARD_OUTBOX_SLOTS];
    struct packet_slot *packet = &slot->packet;

    slot->route = send->flags & LANAI_LOOPBACK ? loopback : *send->route;
    slot->payload_bytes = payload->bytes;
    packet->length = send->head_bytes + payload->bytes;
    packet->present = (uint16_t)present;
    packet->flags = (uint16_t)send->flags;
    memcpy(packet->bytes, send->head, send->head_bytes);
    if (burst) {
        packet->burst = *payload;
        packet->burst_client_id = run->card->clients[payload->client % LANAI_MAX_CLIENTS].id;
    } else if (payload->bytes && !read_host(run, packet->bytes + send->head_bytes, payload)) {
        if (send->unreadable) {
            *send->unreadable = true;
            run->queued--;
            return false;
        }
        memset(packet->bytes + send->head_bytes, 0xaa, payload->bytes);
    }
    if (run->timing)
        slot->ready_ns = MAX(run->timing->processor_ns, payload->bytes ? run->timing->read_ns : 0);
    return true;
}

uint32_t lanai_max_payload(struct lanai *card, const struct lanai_route *route)
{
    return run_of(card)->site->trace(run_of(card), route ? route : &loopback) == CARD_NONE
               ? LANAI_MTU
               : LANAI_MAX_BURST_BYTES;
}
