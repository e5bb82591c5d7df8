/* Any bytes, as an .ibnl file, give an error or a system. A plan alone cannot reach this parser. */
#include "fabric/topology/ibnl.h"

#include "tests/fuzz/fuzz.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    struct text_file plan = {.path = "plan", .line = 1}, text;
    g_autoptr(GError) error = NULL;
    struct builder builder;
    size_t steps = 0;

    if (!text_file_from_bytes(&text, "input", data, bytes, NULL))
        return 0;
    builder_init(&builder, &plan);

    struct ibnl_file *file = ibnl_parse(&builder, &text);

    if (file->systems->len)
        g_hash_table_unref(
            ibnl_instantiate(&builder, file->systems->pdata[file->systems->len - 1], "box", NULL, &steps));
    ibnl_file_free(file);

    struct topology *topology = builder_finish(&builder, NULL, &error);

    assert(!topology != !error);
    topology_free(topology);
    return 0;
}
