#include "tests/gm/rig.h"

#include <limits.h>
#include <pthread.h>
#include <unistd.h>

enum {
    MANY = 5000
};

static void *page(uintptr_t number)
{
    return (void *)(number << 12);
}

static void a_table_of_pointers_grows_and_forgets(void **state)
{
    struct gm_hash *table = gm_create_hash(gm_hash_compare_ptrs, gm_hash_hash_ptr, 0, 0, 4, 0);

    assert_int_equal(gm_hash_insert(table, page(7), "hidden"), GM_SUCCESS);
    for (uintptr_t i = 0; i < MANY; i++)
        assert_int_equal(gm_hash_insert(table, page(i), page(i + 1)), GM_SUCCESS);
    for (uintptr_t i = 1; i < MANY; i += 2)
        assert_ptr_equal(gm_hash_remove(table, page(i)), page(i + 1));
    assert_string_equal(gm_hash_remove(table, page(7)), "hidden");
    for (uintptr_t i = 0; i < MANY; i++)
        assert_ptr_equal(gm_hash_find(table, page(i)), i % 2 ? nullptr : page(i + 1));
    assert_null(gm_hash_remove(table, page(MANY)));
    gm_destroy_hash(table);
}

static void a_table_with_lengths_keeps_copies(void **state)
{
    struct gm_hash *table = gm_create_hash(gm_hash_compare_longs, gm_hash_hash_long, sizeof(long), 3, 0, 0);
    long key = LONG_MIN;
    char data[] = "ab";

    gm_hash_insert(table, &key, data);
    key = 0;
    data[0] = 'x';
    assert_null(gm_hash_find(table, &key));
    gm_hash_rekey(table, &(long){LONG_MIN}, &key);
    assert_null(gm_hash_find(table, &(long){LONG_MIN}));
    assert_string_equal(gm_hash_remove(table, &(long){0}), "ab");
    gm_destroy_hash(table);
    assert_null(gm_create_hash(gm_hash_compare_longs, gm_hash_hash_long, 8, ULONG_MAX - 3, 0, 0));
}

static void keys_compare_by_value(void **state)
{
    char name[] = "node0";

    assert_int_equal(gm_hash_compare_strings(name, "node0"), 0);
    assert_int_equal(gm_hash_hash_string(name), gm_hash_hash_string("node0"));
    assert_true(gm_hash_compare_ints(&(int){INT_MIN}, &(int){1}) < 0);
    assert_int_not_equal(gm_hash_hash_int(&(int){1}), gm_hash_hash_int(&(int){2}));
}

static void a_pool_grows_and_uses_entries_again(void **state)
{
    struct gm_lookaside *pool = gm_create_lookaside(5, 1);
    char *first = gm_lookaside_alloc(pool), *second = gm_lookaside_alloc(pool);

    assert_int_equal((uintptr_t)second % alignof(max_align_t), 0);
    memset(first, 1, 5);
    memset(second, 2, 5);
    gm_lookaside_free(first);
    assert_ptr_equal(gm_lookaside_zalloc(pool), first);
    assert_memory_equal(first, "\0\0\0\0\0", 5);
    assert_memory_equal(second, "\2\2\2\2\2", 5);
    gm_destroy_lookaside(pool);
    assert_null(gm_create_lookaside(ULONG_MAX, 1));
}

static void numbers_match_their_definitions(void **state)
{
    static const unsigned long logarithms[][2] = {{0, 0},   {1, 0},   {2, 1},
                                                  {256, 8}, {257, 9}, {ULONG_MAX, 64}};
    unsigned seen = 0;

    assert_int_equal(gm_crc_str("123456789"), 0xcbf43926);
    for (size_t i = 0; i < GM_NUM_ELEM(logarithms); i++)
        assert_int_equal(gm_log2_roundup(logarithms[i][0]), logarithms[i][1]);
    gm_srand(3);
    int first = gm_rand();
    for (int i = 0; i < MANY; i++)
        seen |= 1U << gm_rand_mod(5);
    assert_int_equal(seen, 0b11111);
    gm_srand(3);
    assert_int_equal(gm_rand(), first);
}

static void pages_are_aligned(void **state)
{
    void *one = gm_page_alloc(), *odd = gm_alloc_pages(5000);

    assert_int_equal(((uintptr_t)one | (uintptr_t)odd) % (unsigned)getpagesize(), 0);
    gm_memset(odd, 1, 5000);
    gm_page_free(one);
    gm_free_pages(odd, 5000);
}

static unsigned counted;

static void *count_under(void *mutex)
{
    for (int i = 0; i < MANY; i++) {
        gm_mutex_enter(mutex);
        counted++;
        gm_mutex_exit(mutex);
    }
    return nullptr;
}

static void a_mutex_keeps_threads_apart(void **state)
{
    struct gm_mutex *mutex = gm_create_mutex();
    pthread_t thread;

    assert_int_equal(pthread_create(&thread, nullptr, count_under, mutex), 0);
    count_under(mutex);
    pthread_join(thread, nullptr);
    assert_int_equal(counted, 2 * MANY);
    gm_destroy_mutex(mutex);
}

int test_helpers(void)
{
    const struct CMUnitTest helpers[] = {
        cmocka_unit_test(a_table_of_pointers_grows_and_forgets),
        cmocka_unit_test(a_table_with_lengths_keeps_copies),
        cmocka_unit_test(keys_compare_by_value),
        cmocka_unit_test(a_pool_grows_and_uses_entries_again),
        cmocka_unit_test(numbers_match_their_definitions),
        cmocka_unit_test(pages_are_aligned),
        cmocka_unit_test(a_mutex_keeps_threads_apart),
    };

    return cmocka_run_group_tests(helpers, nullptr, nullptr);
}
