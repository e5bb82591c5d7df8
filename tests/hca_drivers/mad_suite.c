/* Each question is put through the MAD layer and straight on the HAL, and both must get the same answer. */
#include "drivers/mad/include/madlayer.h"
#include "tests/hca_drivers/port.h"

#include <infiniband/iba/ib_types.h>
#include <infiniband/umad_sa.h>
#include <infiniband/umad_sm.h>
#include <stdlib.h>

enum {
    ECHO_CLASS = 0x3e,
    ECHO_METHOD = 0x20,
    TRIES = 3,
    LONG_TIMEOUT_MS = 10000,
    SHORT_TIMEOUT_MS = 20,
    MANY = 200,
    IN_FLIGHT = 32,
};

struct question {
    struct umad_packet mad;
    uint16_t lid;
    unsigned timeout_ms;
};

struct answer {
    int error;
    size_t bytes;
    void *data;
    unsigned times_heard; /* By the echo server. */
};

/* It answers with the request's modifier doubled, after ignoring as many tries as its attribute says. */
static struct {
    struct madlayer_port *port;
    struct madlayer_binding *binding;
    unsigned times_heard[MANY];
} server;

static struct madlayer_port *client;

static void never_fails(void *context, struct madlayer_mad *request, int error)
{
    fail_msg("a request failed with %d", error);
}

static void echo(void *context, struct madlayer_mad *mad, struct madlayer_mad *request)
{
    struct umad_hdr *header = mad->data;

    assert_null(request);
    if (server.times_heard[be32toh(header->attr_mod)]++ < be16toh(header->attr_id)) {
        madlayer_put_mad(mad);
        return;
    }
    header->method |= UMAD_METHOD_RESP_MASK;
    header->attr_mod = htobe32(2 * be32toh(header->attr_mod));
    assert_int_equal(madlayer_send(server.binding, mad, false), 0);
}

static const struct madlayer_bind_info echo_info = {
    ECHO_CLASS, 1, UMAD_OPENIB_OUI, {UINT64_C(1) << ECHO_METHOD}, .on_receive = echo, never_fails};

static int set_up(void **state)
{
    open_test_port(state);
    assert_int_equal(madlayer_open(nullptr, 0, &server.port), 0);
    assert_int_equal(madlayer_open(hal_hca_info(port.hca)->name, port.number, &client), 0);
    return madlayer_bind(server.port, &echo_info, &server.binding);
}

static int tear_down(void **state)
{
    madlayer_close(server.port);
    madlayer_close(client);
    return close_test_port(state);
}

static void write_request(const struct question *question, union hal_mad *message)
{
    struct hal_address to = port.self_for_responses;

    to.lid = question->lid;
    *message = (union hal_mad){.packet = question->mad};
    hal_mad_address(&message->header, &to);
}

static void keep(struct answer *answer, const void *data, size_t bytes)
{
    answer->data = memcpy(malloc(bytes), data, bytes);
    answer->bytes = bytes;
    ((struct umad_hdr *)answer->data)->tid = 0;
}

static void ask_hal(const struct question *questions, unsigned count, struct answer *answers)
{
    const struct umad_hdr *kind = &questions->mad.mad_hdr;
    struct hal_mad_port *mads;
    size_t room = HAL_MAD_BYTES;
    ib_user_mad_t *in = malloc(sizeof(*in) + room);

    assert_int_equal(hal_mad_open(port.hca, port.number, &mads), 0);
    int agent =
        hal_mad_register(mads, &(struct hal_mad_class){kind->mgmt_class, kind->class_version,
                                                       kind->mgmt_class == ECHO_CLASS ? UMAD_OPENIB_OUI : 0});
    assert_true(agent >= 0);
    unsigned sent = 0, done = 0;
    WHILE_IN_TIME(done < count) {
        for (union hal_mad out; sent < count && sent - done < IN_FLIGHT; sent++) {
            write_request(&questions[sent], &out);
            out.packet.mad_hdr.tid = htobe64(sent);
            out.header.agent_id = (uint32_t)agent;
            out.header.timeout_ms = questions[sent].timeout_ms;
            out.header.retries = TRIES - 1;
            assert_int_equal(hal_mad_send(mads, &out.header, HAL_MAD_BYTES), 0);
        }
        madlayer_progress(server.port, 0);
        size_t bytes = room;
        int result = hal_mad_receive(mads, in, &bytes);
        if (result == -ENOSPC) {
            free(in);
            in = malloc(sizeof(*in) + (room = bytes));
        } else if (result == -EAGAIN) {
            hal_mad_wait(mads, 1);
        } else {
            assert_int_equal(result, 0);
            struct answer *answer = &answers[(uint32_t)be64toh(((struct umad_hdr *)(void *)(in + 1))->tid)];
            if (!(answer->error = -(int)in->status))
                keep(answer, in + 1, bytes);
            done++;
        }
    }
    hal_mad_close(mads);
    free(in);
}

static void on_answer(void *context, struct madlayer_mad *mad, struct madlayer_mad *request)
{
    keep(request->context, mad->data, mad->bytes);
    madlayer_put_mad(mad);
    madlayer_put_mad(request);
    ++*(unsigned *)context;
}

static void on_error(void *context, struct madlayer_mad *request, int error)
{
    ((struct answer *)request->context)->error = error;
    madlayer_put_mad(request);
    ++*(unsigned *)context;
}

static struct madlayer_binding *send_by_layer(const struct question *questions, unsigned count,
                                              struct answer *answers, unsigned *done)
{
    const struct umad_hdr *kind = &questions->mad.mad_hdr;
    struct madlayer_bind_info info = {kind->mgmt_class,
                                      kind->class_version,
                                      kind->mgmt_class == ECHO_CLASS ? UMAD_OPENIB_OUI : 0,
                                      .tries = TRIES,
                                      IN_FLIGHT,
                                      on_answer,
                                      on_error,
                                      done};
    struct madlayer_binding *binding;

    assert_int_equal(madlayer_bind(client, &info, &binding), 0);
    for (unsigned i = 0; i < count; i++) {
        struct madlayer_mad *mad = madlayer_get_mad(binding, 0, questions[i].lid);
        union hal_mad model;

        write_request(&questions[i], &model);
        memcpy(mad->data, &model.packet, HAL_MAD_BYTES);
        if (port.info.is_roce)
            mad->address = model.header.addr;
        mad->timeout_ms = questions[i].timeout_ms;
        mad->context = &answers[i];
        assert_int_equal(madlayer_send(binding, mad, true), 0);
    }
    return binding;
}

static void ask_layer(const struct question *questions, unsigned count, struct answer *answers)
{
    unsigned done = 0;
    struct madlayer_binding *binding = send_by_layer(questions, count, answers, &done);

    WHILE_IN_TIME(madlayer_statistics(client).pool_in_use) {
        madlayer_progress(server.port, 0);
        assert_true(madlayer_progress(client, 1) >= 0);
    }
    assert_int_equal(done, count);
    madlayer_unbind(binding);
}

/* The answers last until the next call. */
static const struct answer *ask_both_ways(const struct question *questions, unsigned count)
{
    static struct answer answers[2][MANY];

    for (unsigned way = 0; way < 2; way++) {
        for (unsigned i = 0; i < MANY; i++)
            free(answers[way][i].data);
        memset(answers[way], 0, sizeof(answers[way]));
        memset(server.times_heard, 0, sizeof(server.times_heard));
        (way ? ask_layer : ask_hal)(questions, count, answers[way]);
        madlayer_progress(server.port, 0);
        for (unsigned i = 0; i < count; i++)
            answers[way][i].times_heard = server.times_heard[i];
    }
    for (unsigned i = 0; i < count; i++) {
        assert_int_equal(answers[0][i].error, answers[1][i].error);
        assert_int_equal(answers[0][i].times_heard, answers[1][i].times_heard);
        assert_int_equal(answers[0][i].bytes, answers[1][i].bytes);
        assert_memory_equal(answers[0][i].data, answers[1][i].data, answers[0][i].bytes);
    }
    return answers[0];
}

static struct question question_of(uint8_t mgmt_class, uint8_t method, uint16_t attribute, uint16_t lid)
{
    uint8_t version = mgmt_class == UMAD_CLASS_SUBN_ADM ? UMAD_SA_CLASS_VERSION : 1;

    return (struct question){
        {{UMAD_BASE_VERSION, mgmt_class, version, method, .attr_id = htobe16(attribute)}},
        lid,
        LONG_TIMEOUT_MS};
}

static struct question echo_of(unsigned number, uint16_t tries_to_ignore, unsigned timeout_ms)
{
    struct question question = question_of(ECHO_CLASS, ECHO_METHOD, tries_to_ignore, port.self.lid);

    question.mad.mad_hdr.attr_mod = htobe32(number);
    memcpy(((struct umad_vendor_packet *)(void *)&question.mad)->oui, "\x00\x14\x05", 3);
    question.timeout_ms = timeout_ms;
    return question;
}

static struct question directed(uint16_t attribute)
{
    struct question question =
        question_of(UMAD_CLASS_SUBN_DIRECTED_ROUTE, UMAD_METHOD_GET, attribute, 0xffff);
    struct umad_smp *smp = (void *)&question.mad;

    smp->dr_slid = smp->dr_dlid = 0xffff;
    return question;
}

static void need_infiniband(void)
{
    if (port.info.is_roce)
        skip();
}

static void many_requests_each_get_their_own_answer(void **state)
{
    static struct question questions[MANY];

    for (unsigned i = 0; i < MANY; i++)
        questions[i] = echo_of(i, 0, LONG_TIMEOUT_MS);
    const struct answer *answers = ask_both_ways(questions, MANY);
    for (unsigned i = 0; i < MANY; i++) {
        assert_int_equal(answers[i].error, 0);
        assert_int_equal(be32toh(((struct umad_hdr *)answers[i].data)->attr_mod), 2 * i);
    }
    assert_int_equal(madlayer_statistics(client).most_in_flight, IN_FLIGHT);
    assert_true(madlayer_statistics(server.port).pool_size <= 2);
}

static void a_request_is_tried_again_and_then_times_out(void **state)
{
    const struct answer *answers = ask_both_ways(
        (struct question[]){echo_of(0, TRIES, SHORT_TIMEOUT_MS), echo_of(1, 0, LONG_TIMEOUT_MS)}, 2);

    assert_int_equal(answers[0].error, -ETIMEDOUT);
    assert_int_equal(answers[0].times_heard, TRIES);
    assert_int_equal(answers[1].error, 0);
}

static void a_retry_can_be_answered(void **state)
{
    const struct answer *answer = ask_both_ways((struct question[]){echo_of(0, 1, 400)}, 1);

    assert_int_equal(answer->error, 0);
    assert_int_equal(answer->times_heard, 2);
}

static void a_method_has_one_taker(void **state)
{
    struct madlayer_binding *second;

    assert_int_equal(madlayer_bind(client, &echo_info, &second), -EINVAL);
}

static void unbinding_returns_requests_to_the_pool(void **state)
{
    struct question questions[2 * IN_FLIGHT];
    struct answer answers[2 * IN_FLIGHT];
    unsigned done = 0;

    for (unsigned i = 0; i < 2 * IN_FLIGHT; i++)
        questions[i] = echo_of(i, UINT16_MAX, LONG_TIMEOUT_MS);
    madlayer_unbind(send_by_layer(questions, 2 * IN_FLIGHT, answers, &done));
    assert_int_equal(madlayer_drain(client), 0);
    assert_int_equal(done + madlayer_statistics(client).pool_in_use, 0);
}

static void smps_reach_our_own_port_by_route_and_by_lid(void **state)
{
    need_infiniband();
    const struct answer *answers =
        ask_both_ways((struct question[]){directed(UMAD_SM_ATTR_NODE_INFO), directed(0x0fff)}, 2);
    const ib_node_info_t *node = (const void *)((struct umad_smp *)answers[0].data)->data;
    assert_int_equal(be64toh(node->node_guid), hal_hca_info(port.hca)->guid);
    assert_int_equal(be16toh(((struct umad_hdr *)answers[1].data)->status) & UMAD_STATUS_INVALID_FIELD_MASK,
                     UMAD_STATUS_ATTR_NOT_SUPPORTED);

    struct question by_lid =
        question_of(UMAD_CLASS_SUBN_LID_ROUTED, UMAD_METHOD_GET, UMAD_SM_ATTR_PORT_INFO, port.info.lid);
    const ib_port_info_t *info = (const void *)((struct umad_smp *)ask_both_ways(&by_lid, 1)->data)->data;
    assert_int_equal(be16toh(info->base_lid), port.info.lid);
}

static void a_long_table_arrives_whole(void **state)
{
    need_infiniband();
    struct question question =
        question_of(UMAD_CLASS_SUBN_ADM, UMAD_SA_METHOD_GET_TABLE, UMAD_SA_ATTR_NODE_REC, port.info.sm_lid);
    const struct answer *answer = ask_both_ways(&question, 1);
    assert_int_equal(answer->error, 0);

    const struct umad_sa_packet *table = answer->data;
    size_t stride = 8 * (size_t)be16toh(table->attr_offset), own_records = 0;
    assert_true(answer->bytes > HAL_MAD_BYTES && stride);
    for (size_t at = offsetof(struct umad_sa_packet, data); at + stride <= answer->bytes; at += stride)
        own_records += be16toh(((const ib_node_record_t *)((char *)answer->data + at))->lid) == port.info.lid;
    assert_int_equal(own_records, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(many_requests_each_get_their_own_answer),
        cmocka_unit_test(a_request_is_tried_again_and_then_times_out),
        cmocka_unit_test(a_retry_can_be_answered),
        cmocka_unit_test(a_method_has_one_taker),
        cmocka_unit_test(smps_reach_our_own_port_by_route_and_by_lid),
        cmocka_unit_test(a_long_table_arrives_whole),
        cmocka_unit_test(unbinding_returns_requests_to_the_pool),
    };

    return cmocka_run_group_tests(tests, set_up, tear_down);
}
