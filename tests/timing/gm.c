/* time_gm COUNT HOST, where HOST is another host of the run. */
#include "tests/timing/laps.h"

#include <gm.h>

enum {
    PORT = 2,
    BLOCK_BYTES = 5000
};

int main(int argc, char **argv)
{
    size_t count = laps_begin(argc, argv, 2, "COUNT HOST");
    char *memory = calloc(count, BLOCK_BYTES);
    void **blocks = calloc(count, sizeof(*blocks));
    struct gm_port *port;
    unsigned node;

    assert_int_equal(gm_init(), GM_SUCCESS);
    assert_int_equal(gm_open(&port, 0, PORT, "time_gm", GM_API_VERSION), GM_SUCCESS);
    lap("open", 1);
    assert_int_equal(gm_host_name_to_node_id_ex(port, 60000000, argv[2], &node), GM_SUCCESS);
    lap("connect", 1);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(gm_host_name_to_node_id(port, argv[2]), node);
    lap("find", count);
    assert_int_equal(gm_allow_remote_memory_access(port), GM_SUCCESS);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(gm_register_memory(port, memory + i * BLOCK_BYTES, BLOCK_BYTES), GM_SUCCESS);
    lap("register", count);
    for (size_t i = 0; i < count; i++)
        assert_int_equal(gm_deregister_memory(port, memory + i * BLOCK_BYTES, BLOCK_BYTES), GM_SUCCESS);
    lap("deregister", count);
    for (size_t i = 0; i < count; i++)
        assert_non_null(blocks[i] = gm_dma_malloc(port, BLOCK_BYTES));
    lap("allocate", count);
    for (size_t i = 0; i < count; i++)
        gm_dma_free(port, blocks[i]);
    lap("free", count);
    gm_close(port);
    gm_finalize();
    lap("close", 1);
    free(blocks);
    free(memory);
    return 0;
}
