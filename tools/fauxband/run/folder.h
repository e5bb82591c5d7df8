/* A run's private folder, in memory. It is locked for as long as the run lives. */
#pragma once

#include <glib.h>

#define DEFAULT_FABRIC_NAME "default"

struct run_folder {
    char *path;
    int lock;
};

/* First clears away what runs that died have left. `name` may be nullptr. */
bool folder_create(struct run_folder *folder, const char *name, GError **error);

/* Removes it and frees `folder`. The front and the server both do, and the second finds nothing left. */
void folder_remove(struct run_folder *folder);

/* The folder of the living fabric of this name. With nullptr: the caller's own run, or else the default. */
char *folder_find(const char *name, GError **error);

/* Returns when no process holds the folder, which `fd` refers to, any more. */
void folder_await_end(int fd);
