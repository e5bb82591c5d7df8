/* A fabric under the built-in manager, with a probe in place of the adapters' transport. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "emu/server/emu.h"
#include "fabric/fault/faults.h"

struct arrival {
    uint32_t port;
    uint64_t time_ns;
    struct headers headers;
};

struct bench {
    struct topology *topology;
    struct emu *emu;
    struct fabric *fabric;
    struct endpoint probe;
    GArray *arrivals;
    unsigned losses;
    char *cause; /* Of the last loss. */
    uint32_t next_psn;
};

/* One at a time. bench_close is a cmocka tear-down. */
struct bench *bench_open(const char *topology, struct fabric_options options);
int bench_close(void **state);

uint32_t port_named(const char *name);
uint32_t node_named(const char *name);
struct port_info *info_of(const char *port);
uint64_t counter_of(const char *port, enum port_counter counter);

/* Adds a fault, whose time counts from now. */
const struct fault *inject(const char *text);

struct headers headers_to(const char *port);
/* Each packet gets the next PSN. */
void send_packets(const char *port, struct headers headers, uint32_t payload_bytes, unsigned count);
void run_for(uint64_t ns);

const struct arrival *arrival_at(unsigned index);
bool is_clean(const char *from, const char *to);
void expect_text(const char *text, const char *pattern);

/* Sends one packet, which must arrive there; or must be lost, for a cause that matches the regular
 * expression. */
void expect_delivery(const char *from, const char *to);
void expect_loss(const char *from, struct headers headers, uint32_t payload_bytes, const char *pattern);

#define BENCH_TEST(test) cmocka_unit_test_teardown(test, bench_close)
