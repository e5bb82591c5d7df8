/*
 * Without libFuzzer: `fuzz_NAME ROUNDS` runs the target's examples, and then that many mutations of them,
 * which are the same each time. `fuzz_NAME FILE...` runs those inputs.
 */
#include "fabric/base/rng.h"
#include "tests/fuzz/harness/fuzz.h"

#include <stdio.h>

enum {
    MAX_CHANGES = 4,
    MAX_SPAN_BYTES = 40,
};

/* On a copy of exactly that size, so that a read beyond it shows under a memory checker. */
static void run(const void *data, size_t bytes)
{
    g_autofree uint8_t *copy = g_memdup2(data, bytes);

    LLVMFuzzerTestOneInput(bytes ? copy : data, bytes);
}

static void change(GString *input, const GByteArray *other, struct rng *rng)
{
    static const char edges[] = "\0\1\x7f\x80\xff\n 09";
    size_t at = 1 + rng_below(rng, input->len - 1), from = rng_below(rng, other->len);
    size_t span = 1 + rng_below(rng, MAX_SPAN_BYTES);

    switch (rng_below(rng, 8)) {
    case 0:
        g_string_erase(input, (gssize)at, (gssize)MIN(span, input->len - at));
        break;
    case 1:
        g_string_insert_len(input, (gssize)at, (const char *)other->data + from,
                            (gssize)MIN(span, other->len - from));
        break;
    case 2:
    case 3:
        input->str[at] = edges[rng_below(rng, sizeof(edges) - 1)];
        break;
    case 4:
    case 5:
        input->str[at] = (char)other->data[from];
        break;
    default:
        input->str[at] = (char)(input->str[at] ^ 1 << rng_below(rng, 8));
    }
}

static void run_mutations(uint64_t rounds)
{
    const GPtrArray *examples = all_examples();
    struct rng rng = {1};

    for (uint64_t round = 0; round < examples->len + rounds; round++) {
        const GByteArray *example = examples->pdata[round % examples->len];
        g_autoptr(GString) input = g_string_new_len((const char *)example->data, example->len);
        uint64_t changes = round < examples->len ? 0 : 1 + rng_below(&rng, MAX_CHANGES);

        for (; changes && input->len > 1; changes--)
            change(input, examples->pdata[rng_below(&rng, examples->len)], &rng);
        run(input->str, input->len);
    }
    printf("%u examples and %" G_GUINT64_FORMAT " mutations did no harm\n", examples->len, rounds);
}

int main(int argc, char **argv)
{
    guint64 rounds;

    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    if (argc == 2 && g_ascii_string_to_unsigned(argv[1], 10, 0, UINT32_MAX, &rounds, nullptr)) {
        run_mutations(rounds);
        return 0;
    }
    for (int i = 1; i < argc; i++) {
        g_autoptr(GError) error = nullptr;
        g_autofree char *data = nullptr;
        size_t bytes;

        if (!g_file_get_contents(argv[i], &data, &bytes, &error)) {
            fprintf(stderr, "%s\n", error->message);
            return 2;
        }
        run(data, bytes);
    }
    return 0;
}
