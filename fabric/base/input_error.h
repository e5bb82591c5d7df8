/* Bad input from a user is a GError in this domain: one line that names the cause, and file and line. */
#pragma once

#include <glib.h>

#define INPUT_ERROR g_quark_from_static_string("fauxband-input")

/* Sets *error and yields false. */
#define input_error(error, ...) (g_set_error(error, INPUT_ERROR, 0, __VA_ARGS__), false)
