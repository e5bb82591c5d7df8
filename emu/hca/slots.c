#include "emu/hca/slots.h"

/* A freed slot rests behind this many others, so that a stale number does not find a new object. */
enum {
    RESTING_SLOTS = 256
};

void slots_init(struct slots *slots, uint32_t first, uint32_t limit)
{
    *slots = (struct slots){.used = g_array_new(false, true, sizeof(struct slot)), .limit = limit};
    g_array_set_size(slots->used, first);
}

void slots_clear(struct slots *slots)
{
    g_array_unref(slots->used);
    g_queue_clear(&slots->free);
}

uint32_t slots_take(struct slots *slots, void *object, const void *owner)
{
    uint32_t slot = slots->used->len;

    if (slots->free.length > RESTING_SLOTS || slot == slots->limit)
        slot = GPOINTER_TO_UINT(g_queue_pop_head(&slots->free));
    else
        g_array_set_size(slots->used, slot + 1);
    if (slot) {
        slots_at(slots, slot)->object = object;
        slots_at(slots, slot)->owner = owner;
    }
    return slot;
}

void slots_vacate(struct slots *slots, uint32_t slot)
{
    *slots_at(slots, slot) = (struct slot){.generation = slots_at(slots, slot)->generation + 1};
}

void slots_offer(struct slots *slots, uint32_t slot)
{
    g_queue_push_tail(&slots->free, GUINT_TO_POINTER(slot));
}
