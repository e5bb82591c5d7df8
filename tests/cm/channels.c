/* An event channel as a descriptor: readiness, order, withdrawal, migration, threads, and raw commands. */
#include "tests/cm/harness.h"

#include "fabric/base/rng.h"

#include <fcntl.h>
#include <pthread.h>
#include <rdma/rdma_cma_abi.h>
#include <signal.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MANY = 200,
    THREADS = 4,
};

/* An identifier with an event that is queued by the time this returns. */
static struct rdma_cm_id *id_with_event(struct rdma_event_channel *channel)
{
    struct rdma_cm_id *id = new_id(channel, RDMA_PS_TCP);

    assert_int_equal(rdma_resolve_addr(id, nullptr, ADDRESS("node1", 4000), 1000), 0);
    return id;
}

static void a_long_queue_keeps_its_order_and_its_readiness(void **state)
{
    struct rdma_cm_id *ids[MANY];
    struct rdma_cm_event *event;

    assert_int_equal(fcntl(active->fd, F_SETFL, O_NONBLOCK), 0);
    for (int i = 0; i < MANY; i++)
        ids[i] = id_with_event(active);
    for (int i = 0; i < MANY; i += 3)
        destroy_id(ids[i]);
    for (int i = 0; i < MANY; i++) {
        if (i % 3 == 0)
            continue;
        assert_true(is_readable(active, 0));
        assert_ptr_equal(expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0).is.id, ids[i]);
    }
    assert_false(is_readable(active, 0));
    assert_fails(rdma_get_cm_event(active, &event), EAGAIN);
}

static void a_destroyed_connection_takes_its_events_along(void **state)
{
    for (int round = 0; round < 50; round++) {
        struct pair pair = request_pair();

        /* The disconnection comes before, during or after the destroy. */
        establish(pair);
        assert_int_equal(rdma_disconnect(pair.client), 0);
        usleep((unsigned)round * 2);
        destroy_id(pair.server);
        expect(active, RDMA_CM_EVENT_DISCONNECTED, 0);
        assert_false(is_readable(passive, 0));
        destroy_id(pair.client);
    }
}

static void a_destroyed_listener_rejects_its_unread_requests(void **state)
{
    struct rdma_cm_id *listener = listen_on("0.0.0.0", 4000, RDMA_PS_TCP, 0);
    struct rdma_conn_param request = parameters(nullptr, 0);

    assert_int_equal(rdma_connect(route_to("node0", 4000, RDMA_PS_TCP), &request), 0);
    assert_true(is_readable(passive, -1));
    destroy_id(listener);
    assert_false(is_readable(passive, 0));
    expect(active, RDMA_CM_EVENT_REJECTED, 28);
}

static void migration_moves_unread_events(void **state)
{
    struct rdma_cm_id *stays = id_with_event(active), *moves = id_with_event(active);

    assert_int_equal(rdma_migrate_id(moves, passive), 0);
    assert_ptr_equal(expect(passive, RDMA_CM_EVENT_ADDR_RESOLVED, 0).is.id, moves);
    assert_ptr_equal(expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0).is.id, stays);
    assert_false(is_readable(active, 0));

    /* With no channel, each call waits for its own event. */
    assert_int_equal(rdma_migrate_id(moves, nullptr), 0);
    assert_int_equal(rdma_resolve_route(moves, 100000), 0);
    assert_int_equal(moves->event->event, RDMA_CM_EVENT_ROUTE_RESOLVED);
    assert_fails(rdma_connect(moves, &(struct rdma_conn_param){.qp_num = 9}), ECONNREFUSED);
}

static void a_listener_migrates_with_its_unread_requests(void **state)
{
    struct rdma_cm_id *listener = listen_on("0.0.0.0", 4000, RDMA_PS_TCP, 0);
    struct rdma_conn_param request = parameters(nullptr, 0), reply = parameters(nullptr, 0);

    assert_int_equal(rdma_connect(route_to("node0", 4000, RDMA_PS_TCP), &request), 0);
    assert_true(is_readable(passive, -1));
    assert_int_equal(rdma_migrate_id(listener, active), 0);
    assert_false(is_readable(passive, 0));
    assert_int_equal(rdma_accept(expect(active, RDMA_CM_EVENT_CONNECT_REQUEST, 0).is.id, &reply), 0);
    expect(active, RDMA_CM_EVENT_CONNECT_RESPONSE, 0);
}

#define HEADER(name, command, response)                                                                      \
    UCMA_CMD_##command, sizeof(struct ucma_abi_##name) - sizeof(struct ucma_abi_cmd_hdr), sizeof(response)
#define SEND(command) write(active->fd, &(command), sizeof(command))

static void *take_events(void *unused)
{
    struct rdma_cm_event *event;

    for (int i = 0; i < MANY / THREADS; i++)
        if (rdma_get_cm_event(active, &event) || rdma_ack_cm_event(event))
            return active;
    return nullptr;
}

static void threads_share_the_events(void **state)
{
    pthread_t threads[THREADS];
    void *failure;

    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], nullptr, take_events, nullptr), 0);
    for (int i = 0; i < MANY; i++)
        id_with_event(active);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_join(threads[i], &failure), 0);
        assert_null(failure);
    }
    assert_false(is_readable(active, 0));
}

/* Not through the library, which leaks when it is cancelled. */
static void *wait_for_ever(void *unused)
{
    static struct ucma_abi_event_resp event;
    static struct ucma_abi_get_event get = {HEADER(get_event, GET_EVENT, event)};

    get.response = (uintptr_t)&event;
    return SEND(get) < 0 ? nullptr : &event;
}

static void a_waiting_thread_can_be_cancelled(void **state)
{
    pthread_t thread;
    void *result;

    assert_int_equal(pthread_create(&thread, nullptr, wait_for_ever, nullptr), 0);
    usleep(1000);
    assert_int_equal(pthread_cancel(thread), 0);
    assert_int_equal(pthread_join(thread, &result), 0);
    assert_ptr_equal(result, PTHREAD_CANCELED);
    route_to("node1", 4000, RDMA_PS_TCP);
}

static void do_nothing(int signal_number)
{
}

static void a_signal_interrupts_the_wait(void **state)
{
    struct rdma_cm_event *event;

    sigaction(SIGALRM, &(struct sigaction){.sa_handler = do_nothing}, nullptr);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, nullptr);
    assert_fails(rdma_get_cm_event(active, &event), EINTR);
    setitimer(ITIMER_REAL, &(struct itimerval){{}}, nullptr);
}

static void a_forked_child_needs_a_channel_of_its_own(void **state)
{
    struct rdma_cm_id *id;
    int status;

    if (!fork())
        _exit(rdma_create_id(active, &id, nullptr, RDMA_PS_TCP) != -1 || errno != EACCES ||
              rdma_create_id(rdma_create_event_channel(), &id, nullptr, RDMA_PS_TCP));
    wait(&status);
    assert_int_equal(status, 0);
    id_with_event(active);
    expect(active, RDMA_CM_EVENT_ADDR_RESOLVED, 0);
}

static uint32_t create_raw_id(void)
{
    uint32_t handle;
    struct ucma_abi_create_id create = {HEADER(create_id, CREATE_ID, handle), 1, (uintptr_t)&handle,
                                        RDMA_PS_TCP};

    assert_int_equal(SEND(create), sizeof(create));
    return handle;
}

static void the_older_commands_work_too(void **state)
{
    struct ucma_abi_query_route_resp route;
    struct ucma_abi_resolve_ip resolve = {HEADER(resolve_ip, RESOLVE_IP, route), .id = create_raw_id(),
                                          .dst_addr = *(struct sockaddr_in6 *)ADDRESS("node1", 4000)};
    struct ucma_abi_query query = {HEADER(query, QUERY_ROUTE, route), (uintptr_t)&route, resolve.id};
    struct rdma_cm_id *known = route_to("node1", 4000, RDMA_PS_TCP);

    assert_int_equal(SEND(resolve), sizeof(resolve));
    assert_int_equal(SEND(query), sizeof(query));
    assert_int_equal(route.node_guid, ibv_get_device_guid(known->verbs->device));
    assert_memory_equal(route.ib_route[0].dgid, &known->route.path_rec->dgid, 16);

    query.out = 8;
    assert_fails(SEND(query), ENOSPC);
    query = (struct ucma_abi_query){HEADER(query, QUERY_ROUTE, route), (uintptr_t)&route, 123456};
    assert_fails(SEND(query), ENOENT);
    query.cmd = UCMA_CMD_GET_OPTION;
    assert_fails(SEND(query), ENOSYS);
    query.cmd = 99;
    assert_fails(SEND(query), EINVAL);
    assert_fails(write(active->fd, &query, 4), EINVAL);
}

/* In the numbers of the kernel's header: command 24 writes the events 18 and 19, and no other. */
static void a_program_can_write_an_event_of_its_own(void **state)
{
    uint32_t id = create_raw_id(), words[82] = {24, sizeof(words) - 8, id, [5] = 5, 0x1234, 0x5678};
    struct ucma_abi_event_resp event;
    struct ucma_abi_get_event get = {HEADER(get_event, GET_EVENT, event), (uintptr_t)&event};

    for (words[4] = 0; words[4] < 24; words[4]++) {
        if (words[4] != 18 && words[4] != 19) {
            assert_fails(SEND(words), EINVAL);
            continue;
        }
        assert_int_equal(SEND(words), sizeof(words));
        assert_true(is_readable(active, 0));
        assert_int_equal(SEND(get), sizeof(get));
        assert_int_equal(event.id, id);
        assert_int_equal(event.event, words[4]);
        assert_int_equal(event.status, 5);
        assert_memory_equal(&event.param, &words[6], sizeof(uint64_t));
    }
    assert_false(is_readable(active, 0));
}

/* Commands that hold no pointers, with each byte either zero or at random, must harm nobody else. */
static void malformed_commands_leave_other_channels_working(void **state)
{
    static const struct {
        uint32_t command;
        size_t id_offset;
    } kinds[] = {
        {UCMA_CMD_BIND, offsetof(struct ucma_abi_bind, id)},
        {UCMA_CMD_RESOLVE_IP, offsetof(struct ucma_abi_resolve_ip, id)},
        {UCMA_CMD_RESOLVE_ROUTE, offsetof(struct ucma_abi_resolve_route, id)},
        {UCMA_CMD_CONNECT, offsetof(struct ucma_abi_connect, id)},
        {UCMA_CMD_LISTEN, offsetof(struct ucma_abi_listen, id)},
        {UCMA_CMD_ACCEPT, offsetof(struct ucma_abi_accept, id)},
        {UCMA_CMD_REJECT, offsetof(struct ucma_abi_reject, id)},
        {UCMA_CMD_DISCONNECT, offsetof(struct ucma_abi_disconnect, id)},
        {UCMA_CMD_NOTIFY, offsetof(struct ucma_abi_notify, id)},
    };
    struct rng rng = rng_stream(1, "commands", 0);
    uint32_t words[96], handle = 0;

    for (int round = 0; round < 1000; round++) {
        size_t kind = rng_below(&rng, sizeof(kinds) / sizeof(*kinds));

        handle = round % 10 ? handle : create_raw_id();
        for (size_t i = 0; i < sizeof(words); i++)
            ((uint8_t *)words)[i] = rng_below(&rng, 4) ? 0 : (uint8_t)(rng_next(&rng) >> rng_below(&rng, 64));
        words[0] = kinds[kind].command;
        words[1] = sizeof(words) - sizeof(struct ucma_abi_cmd_hdr);
        words[kinds[kind].id_offset / sizeof(*words)] = handle;
        assert_true(SEND(words) == sizeof(words) || errno != EIO);
    }
    rdma_destroy_event_channel(active);
    active = rdma_create_event_channel();
    establish(request_pair());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CM_TEST(a_long_queue_keeps_its_order_and_its_readiness),
        CM_TEST(a_destroyed_connection_takes_its_events_along),
        CM_TEST(a_destroyed_listener_rejects_its_unread_requests),
        CM_TEST(migration_moves_unread_events),
        CM_TEST(a_listener_migrates_with_its_unread_requests),
        CM_TEST(threads_share_the_events),
        CM_TEST(a_waiting_thread_can_be_cancelled),
        CM_TEST(a_signal_interrupts_the_wait),
        CM_TEST(a_forked_child_needs_a_channel_of_its_own),
        CM_TEST(the_older_commands_work_too),
        CM_TEST(a_program_can_write_an_event_of_its_own),
        CM_TEST(malformed_commands_leave_other_channels_working),
    };

    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
