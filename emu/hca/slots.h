/* Hands out the slots of a table, and maps each to the server's own object. Slot 0 is never used. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct slot {
    void *object;
    const void *owner;
    uint32_t generation; /* How often it has been freed. */
};

struct slots {
    GArray *used;
    GQueue free;
    uint32_t limit;
};

void slots_init(struct slots *slots, uint32_t first, uint32_t limit);
void slots_clear(struct slots *slots);

/* 0 if all are taken. */
uint32_t slots_take(struct slots *slots, void *object, const void *owner);
/* Frees it in two steps: first it names nothing, and then it may be taken again. */
void slots_vacate(struct slots *slots, uint32_t slot);
void slots_offer(struct slots *slots, uint32_t slot);

static inline void slots_release(struct slots *slots, uint32_t slot)
{
    slots_vacate(slots, slot);
    slots_offer(slots, slot);
}

static inline struct slot *slots_at(const struct slots *slots, uint32_t slot)
{
    return &g_array_index(slots->used, struct slot, slot);
}

/* Each is nullptr for a free slot or one out of range. */
static inline void *slots_get(const struct slots *slots, uint32_t slot)
{
    return slot < slots->used->len ? slots_at(slots, slot)->object : nullptr;
}

static inline void *slots_get_owned(const struct slots *slots, uint32_t slot, const void *owner)
{
    return slots_get(slots, slot) && slots_at(slots, slot)->owner == owner ? slots_get(slots, slot) : nullptr;
}
