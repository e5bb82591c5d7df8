/* The page that --report writes: one HTML file, with no script and nothing to fetch. */
#pragma once

#include "emu/server/emu.h"

struct page;

/* Opens the file, and starts to watch the emulator's packets. */
struct page *page_open(const char *path, struct emu *emu, GError **error);

/* Writes and frees it. `status` is the run's. */
bool page_close(struct page *page, int status, GError **error);
