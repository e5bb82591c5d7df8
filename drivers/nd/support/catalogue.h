/* The catalogue of providers: a text file with the absolute path of one library on each line. */
#pragma once

#include "drivers/nd/include/ndspi.h"

#include <limits.h>

struct catalogue {
    char *path; /* nullptr if the environment gives it no place. */
    size_t count;
    struct catalogue_line {
        char *text; /* Without the blanks around it. */
        bool is_entry;
    } *lines;
};

/* It follows the catalogue's entries without being in it. It lies beside libndwin32. */
void built_in_provider(char path[PATH_MAX]);

/* A missing file is empty. On failure it prints why and returns false. Free it either way. */
bool catalogue_read(struct catalogue *catalogue);
void catalogue_free(struct catalogue *catalogue);

/* A loaded provider has one face or both. */
struct provider {
    void *library;
    INDProvider *v1;
    IND2Provider *v2;
};

/* Returns nullptr, or why it failed. */
const char *provider_load(struct provider *provider, const char *path);
void provider_unload(struct provider *provider);
