#include "tests/gm/rig.h"

#include <sys/mman.h>

static gm_status_t *put(struct end *from, void *local, void *remote, size_t length)
{
    gm_status_t *status = new_status();

    gm_put(from->port, local, (uintptr_t)remote, length, GM_LOW_PRIORITY, node_of(from, 1), 2, record,
           status);
    return status;
}

static gm_status_t *get(struct end *from, void *remote, void *local, size_t length)
{
    gm_status_t *status = new_status();

    gm_get(from->port, (uintptr_t)remote, local, length, GM_LOW_PRIORITY, node_of(from, 1), 2, record,
           status);
    return status;
}

static void expect_rejected(const gm_status_t *status)
{
    assert_int_equal(await(status), GM_SEND_REJECTED);
    gm_resume_sending(a->port, LOW, node_of(a, 1), 2, nullptr, nullptr);
}

static uint8_t *map_pages(size_t count)
{
    return mmap(nullptr, count * GM_PAGE_LEN, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

static void put_and_get_move_just_their_bytes(void **state)
{
    static const size_t lengths[] = {0, 1, 4096, 4097, 200003};

    gm_allow_remote_memory_access(b->port);
    for (unsigned i = 0; i < sizeof(lengths) / sizeof(*lengths); i++) {
        uint8_t *there = filled(b, lengths[i] + 4, 0) + 3, *back = filled(a, lengths[i] + 1, 0);

        assert_int_equal(await(put(a, filled(a, lengths[i], i + 1), there, lengths[i])), GM_SUCCESS);
        assert_int_equal(await(get(a, there, back, lengths[i])), GM_SUCCESS);
        assert_true(has_pattern(there, lengths[i], i + 1) && has_pattern(back, lengths[i], i + 1));
        assert_int_equal(there[-1] | there[lengths[i]] | back[lengths[i]], 0);
    }
    assert_int_equal(b->count, 0);
}

static void a_send_follows_the_put_before_it(void **state)
{
    uint8_t *there = filled(b, 100000, 0);

    gm_allow_remote_memory_access(b->port);
    provide(b, 1, LOW);
    gm_directed_send(a->port, filled(a, 100000, 1), (uintptr_t)there, 100000, GM_LOW_PRIORITY, node_of(a, 1),
                     2);
    send_to(a, b, 1, LOW, 1);
    await_event(b, 0);
    assert_true(has_pattern(there, 100000, 1));
}

static void more_gets_than_the_target_can_hold_all_complete(void **state)
{
    struct end *askers[] = {a, end_open(0, 4), end_open(2, 2)};
    uint8_t *there = filled(b, 9000, 1), *here[180];
    gm_status_t *statuses[180];

    gm_allow_remote_memory_access(b->port);
    for (unsigned i = 0; i < 180; i++)
        statuses[i] = get(askers[i % 3], there, here[i] = filled(askers[i % 3], 9000, 0), 9000);
    for (unsigned i = 0; i < 180; i++)
        assert_true(await(statuses[i]) == GM_SUCCESS && has_pattern(here[i], 9000, 1));
}

static void remote_access_needs_leave_and_registration(void **state)
{
    uint8_t *pages = map_pages(3), *local = filled(a, 16, 1);

    assert_int_equal(gm_register_memory(b->port, pages, 2 * GM_PAGE_LEN), GM_SUCCESS);
    expect_rejected(put(a, local, pages, 16));
    expect_rejected(get(a, pages, local, 16));
    gm_allow_remote_memory_access(b->port);
    expect_rejected(put(a, local, pages + 2 * GM_PAGE_LEN - 8, 16));
    expect_rejected(get(a, (void *)UINTPTR_MAX, local, 16));
    assert_true(has_pattern(pages, 3 * GM_PAGE_LEN, 0));

    /* Pages are counted, so the second stays while either registration does. */
    assert_int_equal(gm_register_memory_ex(b->port, pages + GM_PAGE_LEN, 1, pages + GM_PAGE_LEN), GM_SUCCESS);
    assert_int_equal(gm_deregister_memory(b->port, pages, 2 * GM_PAGE_LEN), GM_SUCCESS);
    assert_int_equal(gm_deregister_memory(b->port, pages, 1), GM_INVALID_PARAMETER);
    expect_rejected(put(a, local, pages, 16));
    assert_int_equal(await(put(a, local, pages + GM_PAGE_LEN, 16)), GM_SUCCESS);
    munmap(pages, 3 * GM_PAGE_LEN);
    assert_int_equal(gm_register_memory(b->port, nullptr, 1), GM_MEMORY_FAULT);
    assert_int_equal(gm_register_memory(b->port, local, SIZE_MAX), GM_INVALID_PARAMETER);
}

static void unregistered_memory_is_neither_read_nor_written(void **state)
{
    uint8_t *pages = map_pages(3), *buffer = provide(b, 9000, LOW);

    gm_send_with_callback(a->port, pages, 14, 9000, LOW, node_of(a, 1), 2, nullptr, nullptr);
    await_event(b, 0);
    for (int i = 0; i < 9000; i++)
        assert_int_equal(buffer[i], 0xaa);
    gm_provide_receive_buffer(b->port, pages, 14, LOW);
    gm_provide_receive_buffer(b->port, pages, 4, LOW);
    send_to(a, b, 9000, LOW, 1);
    send_to(a, b, 8, LOW, 1);
    expect_message(b, 1, 9000, 0);
    expect_message(b, 2, 8, 0);
    munmap(pages, 3 * GM_PAGE_LEN);
}

static void a_buffer_that_is_freed_while_being_sent_arrives(void **state)
{
    uint8_t *message = filled(a, 20000, 1);

    gm_send_with_callback(a->port, message, 15, 20000, LOW, node_of(a, 1), 2, nullptr, nullptr);
    gm_dma_free(a->port, message);
    gm_dma_free(a->port, filled(a, 20000, 2));
    provide(b, 20000, LOW);
    expect_message(b, 0, 20000, 1);
    assert_null(gm_dma_calloc(a->port, SIZE_MAX / 2, 4));
    assert_null(gm_dma_malloc(a->port, SIZE_MAX - 10));
}

int test_memory(void)
{
    const struct CMUnitTest memory[] = {
        GM_TEST(put_and_get_move_just_their_bytes),
        GM_TEST(a_send_follows_the_put_before_it),
        GM_TEST(more_gets_than_the_target_can_hold_all_complete),
        GM_TEST(remote_access_needs_leave_and_registration),
        GM_TEST(unregistered_memory_is_neither_read_nor_written),
        GM_TEST(a_buffer_that_is_freed_while_being_sent_arrives),
    };

    return cmocka_run_group_tests(memory, nullptr, nullptr);
}
