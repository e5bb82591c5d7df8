/* Sizes as users write them. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A whole number of bytes, or of K, M or G (also KiB or KB..), which are powers of 1024. */
bool size_parse(const char *text, uint64_t *bytes, GError **error);
