#include "tests/fuzz/harness/fuzz.h"

#include <glob.h>

static GPtrArray *examples;

GByteArray *example_new(uint8_t kind)
{
    GByteArray *example = g_byte_array_append(g_byte_array_new(), &kind, 1);

    g_ptr_array_add(examples, example);
    return example;
}

GByteArray *example_text(uint8_t kind, const char *text)
{
    return g_byte_array_append(example_new(kind), (const uint8_t *)text, (unsigned)strlen(text));
}

void example_files(uint8_t kind, const char *pattern)
{
    g_autofree char *path = g_build_filename(SOURCE_FOLDER, pattern, nullptr);
    glob_t found;
    int error = glob(path, 0, nullptr, &found);

    assert(!error);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        g_autofree char *text = nullptr;

        g_file_get_contents(found.gl_pathv[i], &text, nullptr, nullptr);
        example_text(kind, text);
    }
    globfree(&found);
}

void example_record(GByteArray *example, uint8_t tag, const void *data, size_t bytes)
{
    const uint16_t length = (uint16_t)bytes;

    g_byte_array_append(example, &tag, 1);
    g_byte_array_append(example, (const uint8_t *)&length, sizeof(length));
    g_byte_array_append(example, data, length);
}

GPtrArray *all_examples(void)
{
    if (!examples) {
        examples = g_ptr_array_new();
        fuzz_examples();
    }
    return examples;
}
