/* Free slots are used in turn, so that a stale number stays stale for as long as possible. */
#include "drivers/nd/common/table.h"

#include <stdlib.h>

enum {
    FIRST_SLOTS = 64
};

static void append_free(struct table *table, uint32_t index)
{
    table->slots[index].object = nullptr;
    table->slots[index].next_free = 0;
    *(table->first_free ? &table->slots[table->last_free].next_free : &table->first_free) = index;
    table->last_free = index;
}

static void grow(struct table *table, uint32_t most_slots)
{
    uint32_t size = table->size ? 2 * table->size : FIRST_SLOTS;
    struct table_slot *slots = size <= most_slots ? realloc(table->slots, size * sizeof *slots) : nullptr;

    if (!slots)
        return;
    table->slots = slots;
    for (; table->size < size; table->size++) {
        slots[table->size] = (struct table_slot){.number = table->size << TABLE_GENERATION_BITS};
        if (table->size)
            append_free(table, table->size);
    }
}

uint32_t table_add(struct table *table, void *object, unsigned bits)
{
    if (table->used >= table->size / 2)
        grow(table, UINT32_C(1) << (bits - TABLE_GENERATION_BITS));
    if (!table->first_free)
        return 0;
    uint32_t index = table->first_free;
    struct table_slot *slot = &table->slots[index];

    table->first_free = slot->next_free;
    table->used++;
    slot->object = object;
    slot->number = index << TABLE_GENERATION_BITS | (uint8_t)(slot->number + 1);
    return slot->number;
}

void table_remove(struct table *table, uint32_t number)
{
    table->used--;
    append_free(table, number >> TABLE_GENERATION_BITS);
}

void table_destroy(struct table *table)
{
    free(table->slots);
    *table = (struct table){};
}
