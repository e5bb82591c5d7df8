/* One screen of `fauxband top`. */
#pragma once

#include <glib.h>
#include <jansson.h>

/* Appends at most `max_lines`, with the rates between two samples: ports in trouble first, then the busiest.
 */
void screen_compose(const json_t *before, const json_t *now, unsigned max_lines, GString *text);
