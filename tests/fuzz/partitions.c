/* Any bytes give one line of error, or partitions from which a port's table can be made. */
#include "emu/sm/partitions.h"
#include "tests/fuzz/fuzz.h"

#include <assert.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    g_autoptr(GError) error = NULL;
    struct text_file file;
    uint16_t pkeys[4];

    if (!text_file_from_bytes(&file, "input", data, bytes, &error))
        return 0;
    struct partitions *partitions = partitions_parse(&file, &error);
    text_file_clear(&file);
    if (!partitions) {
        assert(g_str_has_prefix(error->message, "input:") && !strchr(error->message, '\n'));
        return 0;
    }
    /* The manager is always in the default partition. */
    assert(partitions_of_port(partitions, 1, TOPO_SWITCH, true, pkeys, G_N_ELEMENTS(pkeys)) > 0);
    partitions_free(partitions);
    return 0;
}
