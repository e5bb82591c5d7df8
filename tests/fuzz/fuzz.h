/* libFuzzer's entry point. Each file in this folder defines it, and a seeded test may call it too. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);
