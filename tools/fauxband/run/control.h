/* What the fauxband command asks of a fabric that is running. */
#pragma once

#include <glib.h>

/* In the run's folder. From CONTROL_DOWN on it is the server's standard error. */
#define CONTROL_COMPLAINTS "complaints"

enum control_op {
    CONTROL_STATUS,
    CONTROL_DOWN,
    CONTROL_FAULT,  /* The text is the fault. */
    CONTROL_SAMPLE, /* See tools/fauxband/top/sample.h. */
};

/* Returns the answer's text, to be freed. A request that the fabric refuses is an error. */
char *control_call(const char *folder, enum control_op op, const char *text, GError **error);
