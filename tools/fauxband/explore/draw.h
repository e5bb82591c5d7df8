/* The faults that a seed brings with it. */
#pragma once

#include "tools/fauxband/explore/trial.h"

/* What a run without faults showed. */
struct terrain {
    const struct topology *topology;
    struct survey survey;
    bool has_builtin_sm;
    bool allows_fatal;
};

/* Adds to the trial the faults of its seed. */
void draw_faults(struct trial *trial, const struct terrain *terrain);

[[gnu::format(printf, 3, 4)]] void trial_add_fault(struct trial *trial, bool is_fatal, const char *format,
                                                   ...);
