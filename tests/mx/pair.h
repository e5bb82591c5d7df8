/* Two connected endpoints in this process, which every case of the suite gets afresh. */
#pragma once

#include "tests/mx/check.h"
#include "tools/mx/utility.h"

#include <mx_extensions.h>
#include <mx_fauxband.h>
#include <string.h>

enum {
    KEY = 0xfeed,
    SENDER_ID = 0,
    RECEIVER_ID = 1,
    PATIENCE_MS = 60000,
};

extern uint64_t nic;
extern mx_endpoint_t sender, receiver;
extern mx_endpoint_addr_t to_receiver;

#define OK(call) assert_int_equal(call, MX_SUCCESS)
#define CASE(name) cmocka_unit_test_setup_teardown(name, pair_open, pair_close)

int pair_open(void **state);
int pair_close(void **state);

/* Opens the receiver anew, and connects to it. */
void reopen_receiver(mx_param_t *parameters, uint32_t count);

mx_request_t start_send(const void *data, uint32_t bytes, uint64_t match);
mx_request_t start_synchronous(const void *data, uint32_t bytes, uint64_t match);
mx_request_t start_receive(void *data, uint32_t bytes, uint64_t match, uint64_t mask);
mx_status_t finish(mx_endpoint_t endpoint, mx_request_t request, mx_status_code_t code);
bool is_done(mx_endpoint_t endpoint, mx_request_t request);
void await_unexpected(uint64_t match);
uint32_t counter(const char *label);

int run_message_cases(void);
int run_matching_cases(void);
int run_failure_cases(void);
