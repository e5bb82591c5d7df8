/* Users' text in XML and HTML. */
#pragma once

#include <stdio.h>

/* Fit for an element or a quoted attribute. What XML cannot hold, such as a control character, is U+FFFD. */
void markup_write_bytes(FILE *out, const char *text, size_t bytes);
void markup_write(FILE *out, const char *text);
