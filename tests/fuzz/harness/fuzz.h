/* What each fuzz target defines, and what all of them share. */
#pragma once

#include <assert.h>
#include <glib.h>
#include <stdint.h>

/* libFuzzer's entry point. It asserts what must hold for any input, and returns 0. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes);

/* Calls the functions below for each of some sound inputs, from which mutation starts. */
void fuzz_examples(void);

/* Each starts an example with the byte that chooses its kind. The caller may append to it. */
GByteArray *example_new(uint8_t kind);
GByteArray *example_text(uint8_t kind, const char *text);
/* One for each of the project's files that match the pattern. */
void example_files(uint8_t kind, const char *pattern);

/* Appends a record, as take_record() takes it. */
void example_record(GByteArray *example, uint8_t tag, const void *data, size_t bytes);

/* Of GByteArray. */
GPtrArray *all_examples(void);

/* What is left of an input. */
struct input {
    const uint8_t *data;
    size_t bytes;
};

/* Zeroes stand for what lies past the end. */
void take_bytes(struct input *input, void *to, size_t bytes);
uint8_t take_byte(struct input *input);

/* A record is a tag, a length of two bytes, and that many bytes. Returns false at the end. */
bool take_record(struct input *input, uint8_t *tag, struct input *record);

/* All the rest, as a string. The caller frees it. */
char *take_text(struct input *input);

/* All the rest, as a file of that name in a private folder. The path is valid until the next call. */
const char *take_file(struct input *input, const char *name);

/* The rest up to the next NUL, which it skips. */
struct input take_part(struct input *input);

/* Either there is a result, or there is an error that starts with `prefix`. */
void expect_result_or_error(bool has_result, const GError *error, const char *prefix);

/* For libraries that print why they refuse. The sanitizers are still heard. */
void silence_errors(bool silent);
