/* Both ends of rdma_cm connections in one thread, through the stock librdmacm. Each call asserts success. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <rdma/rdma_cma.h>

/* The call returns -1 with this errno. */
#define assert_fails(call, error)                                                                            \
    do {                                                                                                     \
        errno = 0;                                                                                           \
        assert_int_equal(call, -1);                                                                          \
        assert_int_equal(errno, error);                                                                      \
    } while (0)

/* An event, copied so that it can be acknowledged at once. */
struct event {
    struct rdma_cm_event is;
    uint8_t private_data[256];
};

/* Made anew for each test. The harness destroys whatever identifiers are left. */
extern struct rdma_event_channel *active, *passive;
int open_channels(void **state);
int close_channels(void **state);
#define CM_TEST(name) cmocka_unit_test_setup_teardown(name, open_channels, close_channels)

struct sockaddr_storage address_of(const char *host, uint16_t port);
#define ADDRESS(host, port) ((struct sockaddr *)(struct sockaddr_storage[]){address_of(host, port)})

struct rdma_cm_id *new_id(struct rdma_event_channel *channel, enum rdma_port_space space);
void adopt_id(struct rdma_cm_id *id);
void destroy_id(struct rdma_cm_id *id);
uint16_t port_of(struct rdma_cm_id *id);
bool is_roce(struct rdma_cm_id *id);

bool is_readable(struct rdma_event_channel *channel, int wait_ms);
struct event expect(struct rdma_event_channel *channel, enum rdma_cm_event_type type, int status);

struct rdma_cm_id *listen_on(const char *host, uint16_t port, enum rdma_port_space space, int backlog);
/* An identifier on `active` whose route is resolved. */
struct rdma_cm_id *route_to(const char *host, uint16_t port, enum rdma_port_space space);

/* Parameters with a QP number of their own, though no QP. */
struct rdma_conn_param parameters(const void *private_data, uint8_t bytes);

/* A request that has reached a new listener on node0. */
struct pair {
    struct rdma_cm_id *listener, *client, *server;
};

struct pair request_pair(void);
void establish(struct pair pair);
