/*
 * Guests start, talk to a hub, stop and get killed at random. Every byte is checked, and no running guest may
 * stall. The hub has one SRQ and one CQ, so any harm that a guest's death does shows there.
 *
 *     soak SECONDS KILLS
 */
#include "fabric/base/rng.h"
#include "tests/verbs/child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    GUESTS = 4,
    SLOT_BYTES = 16384,
    RECEIVES = 32,
    STALL_S = 60,
    REST_US = 300
};

struct guest {
    pid_t pid;
    struct ibv_qp *qp;
    uint32_t next_message;
    bool stopped;
    double heard_s;
};

static struct side hub;
static struct guest guests[GUESTS];
static struct rng rng = {1};
static unsigned starting; /* The guest that a new child is. */
static uint64_t messages;
static double duration_s;
static unsigned long kills_wanted;

/* A fault may outlast the retries, and then the guest starts anew. Any other error is ours. */
static void run_request(struct side *side, enum ibv_wr_opcode opcode, size_t offset, size_t bytes,
                        uint32_t immediate)
{
    struct ibv_sge sge = sge_of(side, offset, bytes);
    struct ibv_send_wr wr = request_of(side, opcode, &sge);

    wr.imm_data = immediate;
    post(side, &wr);
    enum ibv_wc_status status = next_completion(side).status;
    if (status == IBV_WC_RETRY_EXC_ERR)
        _exit(0);
    assert_int_equal(status, IBV_WC_SUCCESS);
}

static void talk(struct side *side)
{
    side->peer.address += (uint64_t)(RECEIVES + starting) * SLOT_BYTES;
    for (uint32_t number = 0;; number++) {
        size_t bytes = 8 + rng_below(&rng, (SLOT_BYTES - 8) >> rng_below(&rng, 12));
        uint64_t first_word;

        fill(side->buffer, bytes, number);
        run_request(side, IBV_WR_SEND_WITH_IMM, 0, bytes, number);
        if (rng_below(&rng, 4))
            continue;
        memcpy(&first_word, side->buffer, sizeof(first_word));
        run_request(side, IBV_WR_RDMA_WRITE, 0, bytes, 0);
        run_request(side, IBV_WR_ATOMIC_FETCH_AND_ADD, SLOT_BYTES, 8, 0);
        assert_int_equal(*(uint64_t *)(side->buffer + SLOT_BYTES), first_word);
        ++*(uint64_t *)side->buffer;
        run_request(side, IBV_WR_RDMA_READ, SLOT_BYTES, bytes, 0);
        assert_int_equal(memcmp(side->buffer, side->buffer + SLOT_BYTES, bytes), 0);
        if (!rng_below(&rng, 16))
            usleep(REST_US);
    }
}

static void start(unsigned index)
{
    starting = index;
    rng_next(&rng);
    side_make_qp(&hub, IBV_QPT_RC);
    guests[index] = (struct guest){child_start(&hub, talk), hub.qp, .heard_s = now_s()};
}

static void check_arrivals(void)
{
    static uint8_t expected[SLOT_BYTES];
    struct ibv_wc wcs[RECEIVES];
    int count = ibv_poll_cq(hub.cq, RECEIVES, wcs);

    for (const struct ibv_wc *wc = wcs; wc < wcs + count; wc++) {
        struct guest *guest = guests;
        while (guest->qp->qp_num != wc->qp_num)
            assert_true(++guest < guests + GUESTS);
        if (wc->status != IBV_WC_WR_FLUSH_ERR) {
            assert_int_equal(wc->status, IBV_WC_SUCCESS);
            assert_int_equal(wc->imm_data, guest->next_message++);
            fill(expected, wc->byte_len, wc->imm_data);
            assert_int_equal(memcmp(expected, hub.buffer + wc->wr_id, wc->byte_len), 0);
            guest->heard_s = now_s();
            messages++;
        }
        post_receive(&hub, wc->wr_id, wc->wr_id, SLOT_BYTES);
    }
    if (!count)
        usleep(REST_US);
}

/* The way to take a QP off an SRQ without losing a receive. */
static void restart(unsigned index)
{
    hub.qp = guests[index].qp;
    set_state(&hub, IBV_QPS_ERR);
    for (struct ibv_async_event event = {}; event.event_type != IBV_EVENT_QP_LAST_WQE_REACHED;
         ibv_ack_async_event(&event))
        assert_int_equal(ibv_get_async_event(hub.context, &event), 0);
    check_arrivals();
    assert_int_equal(ibv_destroy_qp(hub.qp), 0);
    start(index);
}

static void look_after(unsigned index)
{
    struct guest *guest = &guests[index];
    int status;

    if (waitpid(guest->pid, &status, WNOHANG)) {
        assert_int_equal(status, 0);
        restart(index);
    } else if (!rng_below(&rng, guest->stopped ? 20 : 200)) {
        guest->stopped = !guest->stopped;
        guest->heard_s = now_s();
        kill(guest->pid, guest->stopped ? SIGSTOP : SIGCONT);
    }
    assert_true(guest->stopped || now_s() - guest->heard_s < STALL_S);
}

static void guests_come_and_go(void **state)
{
    unsigned long kills = 0;

    side_open(&hub, 1);
    side_make_srq(&hub);
    hub.attr.min_rnr_timer = 8;
    for (size_t slot = 0; slot < RECEIVES; slot++)
        post_receive(&hub, slot * SLOT_BYTES, slot * SLOT_BYTES, SLOT_BYTES);
    for (unsigned i = 0; i < GUESTS; i++)
        start(i);
    for (double start_s = now_s(); kills < kills_wanted;) {
        unsigned index = (unsigned)rng_below(&rng, GUESTS);
        check_arrivals();
        look_after(index);
        /* The first guest is never killed, so that a stall has time to show. */
        if (index && now_s() - start_s > duration_s * (double)(kills + 1) / (double)kills_wanted) {
            child_kill(guests[index].pid);
            restart(index);
            kills++;
        }
    }
    for (unsigned i = 0; i < GUESTS; i++)
        child_kill(guests[i].pid);
    print_message("%lu kills, %lu checked messages\n", kills, (unsigned long)messages);
    assert_true(messages > 0);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest soak[] = {cmocka_unit_test(guests_come_and_go)};

    if (argc != 3) {
        fputs("usage: soak SECONDS KILLS\n", stderr);
        return 2;
    }
    duration_s = strtod(argv[1], nullptr);
    kills_wanted = strtoul(argv[2], nullptr, 10);
    return cmocka_run_group_tests(soak, nullptr, nullptr);
}
