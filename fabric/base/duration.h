/* Spans of time as users write them. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A number and one of ns, us, ms, s, m, min and h, such as "1.5s". A bare number is in seconds. */
bool duration_parse(const char *text, uint64_t *ns, GError **error);
