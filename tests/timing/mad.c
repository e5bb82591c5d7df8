/* time_mad COUNT. It queues that many queries of its own port at once. */
#include "tests/timing/laps.h"

#include <endian.h>
#include <infiniband/umad_sm.h>
#include <madlayer.h>

static void take_answer(void *answers, struct madlayer_mad *mad, struct madlayer_mad *request)
{
    ++*(size_t *)answers;
    madlayer_put_mad(mad);
    madlayer_put_mad(request);
}

static void take_error(void *answers, struct madlayer_mad *request, int error)
{
    errx(EXIT_FAILURE, "a query failed with %d", error);
}

int main(int argc, char **argv)
{
    size_t count = laps_begin(argc, argv, 1, "COUNT"), answers = 0;
    struct madlayer_bind_info bind = {UMAD_CLASS_SUBN_LID_ROUTED, 1, .on_receive = take_answer,
                                      .on_error = take_error, .context = &answers};
    struct madlayer_port *port;
    struct madlayer_port_info info;
    struct madlayer_binding *binding;

    assert_int_equal(madlayer_open(nullptr, 0, &port), 0);
    assert_int_equal(madlayer_query_port(port, &info), 0);
    assert_int_equal(madlayer_bind(port, &bind, &binding), 0);
    lap("open", 1);
    for (size_t i = 0; i < count; i++) {
        struct madlayer_mad *mad = madlayer_get_mad(binding, sizeof(struct umad_smp), info.lid);
        struct umad_hdr *header = mad->data;

        header->method = UMAD_METHOD_GET;
        header->attr_id = htobe16(UMAD_SM_ATTR_NODE_INFO);
        assert_int_equal(madlayer_send(binding, mad, true), 0);
    }
    madlayer_drain(port);
    assert_int_equal(answers, count);
    lap("query", count);
    madlayer_close(port);
    lap("close", 1);
    return 0;
}
