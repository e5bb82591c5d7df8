/* Numbers for objects, which go stale when the object is removed. No number is 0. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    TABLE_GENERATION_BITS = 8
};

/* All zeros is an empty table. */
struct table {
    struct table_slot {
        void *object;
        uint32_t number;
        uint32_t next_free;
    } *slots;
    uint32_t size, used;
    uint32_t first_free, last_free;
};

/* Returns a number below 2^bits, or 0 if there is none left. */
uint32_t table_add(struct table *table, void *object, unsigned bits);
void table_remove(struct table *table, uint32_t number);
void table_destroy(struct table *table);

static inline void *table_find(const struct table *table, uint32_t number)
{
    uint32_t index = number >> TABLE_GENERATION_BITS;

    return index < table->size && table->slots[index].number == number ? table->slots[index].object : nullptr;
}
