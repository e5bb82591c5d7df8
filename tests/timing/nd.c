/* time_nd COUNT. Both ends of its connections are in this process. */
#include "tests/nd/pair.h"
#include "tests/timing/laps.h"

struct connection {
    IND2QueuePair *qps[2];
    IND2Connector *connectors[2];
    IND2MemoryRegion *region;
};

static void connect_one(struct connection *connection)
{
    pair_reconnect();
    *connection = (struct connection){{active.qp, passive.qp}, {active.connector, passive.connector}};
    active.qp = passive.qp = nullptr;
    active.connector = passive.connector = nullptr;
}

int main(int argc, char **argv)
{
    size_t count = laps_begin(argc, argv, 1, "COUNT");
    struct connection *all = calloc(count, sizeof(*all)), *end = all + count;

    pair_open(nullptr);
    lap("open", 1);
    for (struct connection *each = all; each < end; each++)
        connect_one(each);
    lap("connect", count);
    for (struct connection *each = all; each < end; each++) {
        OK(CALL(passive.adapter, CreateMemoryRegion, &IID_IND2MemoryRegion, passive.file,
                (void **)&each->region));
        OK(finish(&passive, CALL(each->region, Register, passive.buffer, BUFFER_BYTES, ALL_ACCESS,
                                 &passive.overlapped)));
    }
    lap("register", count);
    for (struct connection *each = all; each < end; each++) {
        active.qp = each->qps[0];
        post_write(8, CALL(each->region, GetRemoteToken));
        next_result(&active, ND_SUCCESS, Nd2RequestTypeWrite);
    }
    active.qp = nullptr;
    lap("write", count);
    for (struct connection *each = all; each < end; each++)
        release(&each->region);
    lap("deregister", count);
    for (struct connection *each = all; each < end; each++) {
        for (int side = 0; side < 2; side++) {
            release(&each->qps[side]);
            release(&each->connectors[side]);
        }
    }
    lap("destroy", count);
    pair_close(nullptr);
    lap("close", 1);
    free(all);
    return 0;
}
