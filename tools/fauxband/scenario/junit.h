/* How each scenario fared, and that as JUnit XML. */
#pragma once

#include "tools/fauxband/scenario/scenario.h"

#include <stdio.h>

struct test_case {
    struct scenario *scenario;
    int status; /* Of scenario_run(). */
    double seconds;
    char *report; /* Valid UTF-8; or nullptr if it never started. */
};

/* Closes the file. Returns false, with errno set, if it could not be written. */
bool junit_write(FILE *file, const struct test_case *cases, unsigned count, double seconds);
