/* The files that a run writes for its user. None is touched until all input has been accepted. */
#pragma once

#include "tools/fauxband/page/page.h"
#include "tools/fauxband/run/plan.h"

/* Refuses one that cannot be written, is named twice, or is among the plan's inputs or is `other_input`. */
bool result_files_check(const struct run_plan *plan, const char *other_input, GError **error);

/* Opens the emulator's capture, if it has one, and the page, unless `report` is nullptr. */
bool result_files_open(struct emu *emu, const char *report, struct page **page, GError **error);
/* Returns the run's status, which a file that could not be written turns into a failure of our own. */
int result_files_close(struct emu *emu, struct page *page, int status);
