#include "tests/gm/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MAX_ENDS = 8,
    PATIENCE_MS = 60000
};

bool lossy, direct;
struct end *a, *b;

static struct end *ends[MAX_ENDS];
static gm_status_t statuses[MAX_KEPT];
static unsigned status_count;
static uint64_t began_ms;

static uint64_t now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

struct end *end_open(unsigned board, unsigned id)
{
    struct end **place = ends, *end = malloc(sizeof(*end));

    while (*place)
        place++;
    end->board = board;
    end->id = id;
    end->count = 0;
    assert_int_equal(gm_open(&end->port, board, id, "test", GM_API_VERSION), GM_SUCCESS);
    return *place = end;
}

struct end *end_open_impatient(unsigned board, unsigned id)
{
    setenv("GM_SEND_TIMEOUT_MS", "100", 1);
    struct end *end = end_open(board, id);
    unsetenv("GM_SEND_TIMEOUT_MS");
    return end;
}

void end_close(struct end *end)
{
    for (int i = 0; i < MAX_ENDS; i++)
        if (ends[i] == end)
            ends[i] = nullptr;
    gm_close(end->port);
    free(end);
}

int rig_set_up(void **state)
{
    began_ms = now_ms();
    status_count = 0;
    a = end_open(0, 2);
    b = end_open(1, 2);
    return 0;
}

int rig_tear_down(void **state)
{
    for (int i = 0; i < MAX_ENDS; i++)
        if (ends[i])
            end_close(ends[i]);
    return 0;
}

unsigned node_of(const struct end *from, unsigned board)
{
    char name[32];

    snprintf(name, sizeof(name), "node0:%u", board);
    return gm_host_name_to_node_id(from->port, name);
}

static uint8_t pattern(size_t place, unsigned salt)
{
    return salt ? (uint8_t)(place + place / 251 + salt * 37 + salt / 256) : 0;
}

uint8_t *filled(struct end *end, size_t length, unsigned salt)
{
    uint8_t *bytes = gm_dma_malloc(end->port, length);

    assert_non_null(bytes);
    for (size_t i = 0; i < length; i++)
        bytes[i] = pattern(i, salt);
    return bytes;
}

bool has_pattern(const void *bytes, size_t length, unsigned salt)
{
    for (size_t i = 0; i < length; i++)
        if (((const volatile uint8_t *)bytes)[i] != pattern(i, salt))
            return false;
    return true;
}

uint8_t *provide(struct end *end, size_t length, unsigned priority)
{
    uint8_t *buffer = filled(end, length + 1, 0);

    gm_provide_receive_buffer(end->port, buffer, gm_min_size_for_length(length), priority);
    return buffer;
}

void record(struct gm_port *port, void *status, gm_status_t result)
{
    assert_int_equal(*(gm_status_t *)status, PENDING);
    *(gm_status_t *)status = result;
}

gm_status_t *new_status(void)
{
    assert_true(status_count < MAX_KEPT);
    statuses[status_count] = PENDING;
    return &statuses[status_count++];
}

gm_status_t *send_to(struct end *from, const struct end *to, size_t length, unsigned priority, unsigned salt)
{
    gm_status_t *status = new_status();

    gm_send_with_callback(from->port, filled(from, length, salt), gm_min_size_for_length(length), length,
                          priority, node_of(from, to->board), to->id, record, status);
    return status;
}

void serve(void)
{
    assert_true(now_ms() - began_ms < PATIENCE_MS);
    for (int i = 0; i < MAX_ENDS; i++) {
        gm_recv_event_t *event = ends[i] ? gm_receive(ends[i]->port) : nullptr;
        int type = event ? GM_RECV_EVENT_TYPE(event) : GM_NO_RECV_EVENT;

        if (type == GM_SENT_TOKENS_EVENT || type == GM_ALARM_EVENT)
            gm_unknown(ends[i]->port, event);
        else if (type != GM_NO_RECV_EVENT)
            ends[i]->events[ends[i]->count++ % MAX_KEPT] = *event;
    }
}

void serve_for_ms(unsigned ms)
{
    for (uint64_t end_ms = now_ms() + ms; now_ms() <= end_ms;)
        serve();
}

gm_status_t await(const gm_status_t *status)
{
    while (*status == PENDING)
        serve();
    return *status;
}

const gm_recv_t *await_event(struct end *end, unsigned index)
{
    while (end->count <= index)
        serve();
    return &end->events[index % MAX_KEPT].recv;
}

void expect_message(struct end *end, unsigned index, size_t length, unsigned salt)
{
    const gm_recv_t *event = await_event(end, index);

    assert_in_range(gm_ntoh_u8(event->type), GM_RECV_EVENT, GM_HIGH_RECV_EVENT);
    assert_int_equal(gm_ntoh_u32(event->length), length);
    assert_true(has_pattern(gm_ntohp(event->buffer), length, salt));
}
