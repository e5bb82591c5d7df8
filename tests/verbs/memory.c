/* Regions, windows and on-demand paging. */
#include "tests/verbs/rig.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    WINDOW_OFFSET = 4096,
    WINDOW_BYTES = 100
};

static void write_at(struct rig *rig, uint64_t address, uint32_t rkey, size_t bytes,
                     enum ibv_wc_status status)
{
    rig->a.peer.address = address;
    rig->a.peer.rkey = rkey;
    post_plain(&rig->a, IBV_WR_RDMA_WRITE, bytes);
    expect_completion(&rig->a, status);
}

static struct ibv_mw_bind_info window_in(const struct side *side)
{
    return (struct ibv_mw_bind_info){side->mr, (uintptr_t)side->buffer + WINDOW_OFFSET, WINDOW_BYTES,
                                     IBV_ACCESS_REMOTE_WRITE};
}

static uint32_t bind_type_2(const struct side *side, struct ibv_mw *window, struct ibv_mw_bind_info info,
                            enum ibv_wc_status status)
{
    struct ibv_send_wr wr = {.opcode = IBV_WR_BIND_MW,
                             .send_flags = IBV_SEND_SIGNALED,
                             .bind_mw = {window, ibv_inc_rkey(window->rkey), info}};

    post(side, &wr);
    expect_completion(side, status);
    return wr.bind_mw.rkey;
}

static void registration_checks_rights_and_mapping(void **state)
{
    struct side *side = &((struct rig *)*state)->a;
    size_t page = (size_t)getpagesize();
    uint8_t *pages = mmap(nullptr, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_null(ibv_reg_mr(side->pd, side->buffer, 8, IBV_ACCESS_REMOTE_WRITE));
    assert_int_equal(errno, EINVAL);
    assert_null(ibv_reg_mr(side->pd, pages, 2 * page, IBV_ACCESS_LOCAL_WRITE));
    assert_int_equal(errno, EFAULT);
    munmap(pages + page, page);
    assert_null(ibv_reg_mr(side->pd, pages, page + 1, 0));
    assert_int_equal(errno, EFAULT);
    munmap(pages, page);
}

static void registering_a_gibibyte_touches_almost_none_of_it(void **state)
{
    enum {
        BYTES = 1 << 30,
        MOST_PAGES = BYTES / 4096
    };
    static unsigned char resident[MOST_PAGES];
    struct rig *rig = *state;
    uint8_t *region =
        mmap(nullptr, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    /* Where pages are large, one huge page is more than the limit below. */
    madvise(region, BYTES, MADV_NOHUGEPAGE);
    struct ibv_mr *mr = ibv_reg_mr(rig->b.pd, region, BYTES, ALL_ACCESS);
    unsigned touched = 0;

    assert_non_null(mr);
    assert_int_equal(mincore(region, BYTES, resident), 0);
    for (int i = 0; i < MOST_PAGES; i++)
        touched += resident[i] & 1;
    assert_in_range(touched, 0, BYTES / 100 / getpagesize());
    rig_connect(rig, IBV_QPT_RC);
    write_at(rig, (uintptr_t)region + BYTES / 2, mr->rkey, 5000, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, region + BYTES / 2, 5000);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    munmap(region, BYTES);
}

static void a_region_can_have_an_address_of_its_own(void **state)
{
    struct rig *rig = *state;
    struct ibv_mr *mr = ibv_reg_mr_iova(rig->b.pd, rig->b.buffer, 8192, 0x70000, ALL_ACCESS);

    rig_connect(rig, IBV_QPT_RC);
    write_at(rig, 0x70010, mr->rkey, 8, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->b.buffer + 16, 8);
    assert_int_equal(ibv_dereg_mr(mr), 0);
}

static void deregistering_leaves_no_bytes_still_to_come(void **state)
{
    struct rig *rig = *state;

    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 0, 0, 64);
    post_plain(&rig->a, IBV_WR_SEND, 64);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    assert_int_equal(ibv_dereg_mr(rig->b.mr), 0);
    rig->b.mr = nullptr;
    assert_memory_equal(rig->a.buffer, rig->b.buffer, 64);
    memset(rig->b.buffer, 0, 64);
    expect_completion(&rig->b, IBV_WC_SUCCESS);
    expect_zeroes(rig->b.buffer, 64);
}

static void a_type_1_window_grants_its_range_until_it_is_bound_again(void **state)
{
    struct rig *rig = *state;
    struct ibv_mw *window = ibv_alloc_mw(rig->b.pd, IBV_MW_TYPE_1);
    struct ibv_mw_bind bind = {.send_flags = IBV_SEND_SIGNALED, .bind_info = window_in(&rig->b)};

    rig_connect(rig, IBV_QPT_RC);
    assert_int_equal(ibv_bind_mw(rig->b.qp, window, &bind), 0);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).opcode, IBV_WC_BIND_MW);
    uint32_t first_key = window->rkey;
    write_at(rig, bind.bind_info.addr, first_key, WINDOW_BYTES, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->b.buffer + WINDOW_OFFSET, WINDOW_BYTES);
    assert_int_equal(ibv_dereg_mr(rig->b.mr), EBUSY);

    assert_int_equal(ibv_bind_mw(rig->b.qp, window, &bind), 0);
    expect_completion(&rig->b, IBV_WC_SUCCESS);
    write_at(rig, bind.bind_info.addr, window->rkey, 8, IBV_WC_SUCCESS);
    write_at(rig, bind.bind_info.addr, first_key, 8, IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(ibv_dealloc_mw(window), 0);
}

static void a_zero_based_window_ends_where_it_was_bound_to(void **state)
{
    struct rig *rig = *state;
    struct ibv_mw *window = ibv_alloc_mw(rig->b.pd, IBV_MW_TYPE_2);
    struct ibv_mw_bind_info info = window_in(&rig->b);

    rig_connect(rig, IBV_QPT_RC);
    info.mw_access_flags |= IBV_ACCESS_ZERO_BASED;
    uint32_t rkey = bind_type_2(&rig->b, window, info, IBV_WC_SUCCESS);
    write_at(rig, 0, rkey, WINDOW_BYTES, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, rig->b.buffer + WINDOW_OFFSET, WINDOW_BYTES);
    write_at(rig, 1, rkey, WINDOW_BYTES, IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(ibv_dealloc_mw(window), 0);
}

static void a_type_2_window_is_invalidated_from_either_side(void **state)
{
    struct rig *rig = *state;
    struct ibv_mw *window = ibv_alloc_mw(rig->b.pd, IBV_MW_TYPE_2);

    rig_connect(rig, IBV_QPT_RC);
    struct ibv_send_wr local = request_of(&rig->b, IBV_WR_LOCAL_INV, nullptr),
                       remote = request_of(&rig->a, IBV_WR_SEND_WITH_INV, nullptr);
    local.invalidate_rkey = bind_type_2(&rig->b, window, window_in(&rig->b), IBV_WC_SUCCESS);
    post(&rig->b, &local);
    assert_int_equal(expect_completion(&rig->b, IBV_WC_SUCCESS).opcode, IBV_WC_LOCAL_INV);

    remote.invalidate_rkey = bind_type_2(&rig->b, window, window_in(&rig->b), IBV_WC_SUCCESS);
    write_at(rig, window_in(&rig->b).addr, remote.invalidate_rkey, 8, IBV_WC_SUCCESS);
    post_receive(&rig->b, 0, 0, 8);
    post(&rig->a, &remote);
    expect_completion(&rig->a, IBV_WC_SUCCESS);
    struct ibv_wc wc = expect_completion(&rig->b, IBV_WC_SUCCESS);
    assert_int_equal(wc.wc_flags, IBV_WC_WITH_INV);
    assert_int_equal(wc.invalidated_rkey, remote.invalidate_rkey);
    write_at(rig, window_in(&rig->b).addr, remote.invalidate_rkey, 8, IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(ibv_dealloc_mw(window), 0);
}

static void binding_a_bound_type_2_window_is_a_bind_error(void **state)
{
    struct rig *rig = *state;
    struct ibv_mw *window = ibv_alloc_mw(rig->b.pd, IBV_MW_TYPE_2);

    rig_connect(rig, IBV_QPT_RC);
    bind_type_2(&rig->b, window, window_in(&rig->b), IBV_WC_SUCCESS);
    bind_type_2(&rig->b, window, window_in(&rig->b), IBV_WC_MW_BIND_ERR);
    assert_int_equal(state_of(&rig->b), IBV_QPS_ERR);
    assert_int_equal(ibv_dealloc_mw(window), 0);
}

static void an_implicit_region_follows_the_mappings(void **state)
{
    struct rig *rig = *state;
    struct ibv_mr *mr =
        ibv_reg_mr(rig->b.pd, nullptr, SIZE_MAX, IBV_ACCESS_LOCAL_WRITE | ALL_REMOTE | IBV_ACCESS_ON_DEMAND);
    uint8_t *later = mmap(nullptr, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    assert_non_null(mr);
    rig_connect(rig, IBV_QPT_RC);
    write_at(rig, (uintptr_t)later, mr->rkey, 5000, IBV_WC_SUCCESS);
    assert_memory_equal(rig->a.buffer, later, 5000);
    munmap(later, 8192);
    write_at(rig, (uintptr_t)later, mr->rkey, 8, IBV_WC_REM_ACCESS_ERR);
    assert_int_equal(ibv_dereg_mr(mr), 0);
}

static void an_unmapped_on_demand_source_is_a_local_protection_error(void **state)
{
    struct rig *rig = *state;
    struct ibv_mr *mr = ibv_reg_mr(rig->a.pd, (void *)4096, 4096, IBV_ACCESS_ON_DEMAND);

    assert_non_null(mr);
    rig_connect(rig, IBV_QPT_RC);
    post_receive(&rig->b, 0, 0, 8);
    struct ibv_sge sge = {4096, 8, mr->lkey};
    struct ibv_send_wr wr = request_of(&rig->a, IBV_WR_SEND, &sge);
    post(&rig->a, &wr);
    expect_completion(&rig->a, IBV_WC_LOC_PROT_ERR);
    assert_int_equal(ibv_dereg_mr(mr), 0);
}

int run_memory_tests(void)
{
    const struct CMUnitTest memory[] = {
        RIG_TEST(registration_checks_rights_and_mapping),
        RIG_TEST(registering_a_gibibyte_touches_almost_none_of_it),
        RIG_TEST(a_region_can_have_an_address_of_its_own),
        RIG_TEST(deregistering_leaves_no_bytes_still_to_come),
        RIG_TEST(a_type_1_window_grants_its_range_until_it_is_bound_again),
        RIG_TEST(a_zero_based_window_ends_where_it_was_bound_to),
        RIG_TEST(a_type_2_window_is_invalidated_from_either_side),
        RIG_TEST(binding_a_bound_type_2_window_is_a_bind_error),
        RIG_TEST(an_implicit_region_follows_the_mappings),
        RIG_TEST(an_unmapped_on_demand_source_is_a_local_protection_error),
    };

    return cmocka_run_group_tests(memory, nullptr, nullptr);
}
