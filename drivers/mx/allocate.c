#include "drivers/mx/library.h"

#include <stdio.h>
#include <stdlib.h>

static void *require(void *memory, size_t bytes)
{
    if (!memory) {
        fprintf(stderr, "MX: cannot allocate %zu bytes\n", bytes);
        abort();
    }
    return memory;
}

void *allocate(size_t bytes)
{
    return require(calloc(1, bytes), bytes);
}

void *allocate_unset(size_t bytes)
{
    return require(malloc(bytes), bytes);
}
