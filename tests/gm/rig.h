/* Ports on the three boards of one host, and a loop that serves them all. */
#pragma once

#include <gm.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define PENDING GM_TRY_AGAIN

enum {
    LOW = GM_LOW_PRIORITY,
    HIGH = GM_HIGH_PRIORITY,
    MAX_KEPT = 4096
};

/* The fabric loses packets, or is slow with bulk. */
extern bool lossy, direct;

struct end {
    struct gm_port *port;
    unsigned board, id;
    /* The events that it has had, apart from those for gm_unknown(). */
    unsigned count;
    gm_recv_event_t events[MAX_KEPT];
};

/* On boards 0 and 1, port 2. */
extern struct end *a, *b;

int rig_set_up(void **state);
int rig_tear_down(void **state);

struct end *end_open(unsigned board, unsigned id);

/* Its sends time out after a tenth of a second. */
struct end *end_open_impatient(unsigned board, unsigned id);
void end_close(struct end *end);

/* Its id for that board. */
unsigned node_of(const struct end *from, unsigned board);

/* Registered, and filled with a pattern that depends on `salt`; or zeroed if that is 0. */
uint8_t *filled(struct end *end, size_t length, unsigned salt);
bool has_pattern(const void *bytes, size_t length, unsigned salt);

uint8_t *provide(struct end *end, size_t length, unsigned priority);

/* A callback, and a status for it to store into that reads PENDING until then. */
void record(struct gm_port *port, void *status, gm_status_t result);
gm_status_t *new_status(void);

gm_status_t *send_to(struct end *from, const struct end *to, size_t length, unsigned priority, unsigned salt);

/* Gives each open port a turn. It fails the test once that has taken too long. */
void serve(void);
void serve_for_ms(unsigned ms);
gm_status_t await(const gm_status_t *status);
const gm_recv_t *await_event(struct end *end, unsigned index);
void expect_message(struct end *end, unsigned index, size_t length, unsigned salt);

#define GM_TEST(name) cmocka_unit_test_setup_teardown(name, rig_set_up, rig_tear_down)

/* Each runs one file's cases, and returns how many failed. */
int test_messages(void);
int test_errors(void);
int test_memory(void);
int test_library(void);
int test_helpers(void);
int test_processes(void);
