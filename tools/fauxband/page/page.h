/* The page that --report writes: one HTML file, with no script and nothing to fetch. */
#pragma once

#include "emu/server/emu.h"

struct page;

/* Opens the file, and starts to watch the emulator's packets. */
struct page *page_open(const char *path, struct emu *emu, GError **error);

/* Writes and frees it. Returns the run's status, which a page that cannot be written turns into a failure. */
int page_close(struct page *page, int status);
