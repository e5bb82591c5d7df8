#include "drivers/mad/include/madlayer.h"

#include "drivers/hal.h"

#include <stdlib.h>
#include <sys/queue.h>

enum {
    DEFAULT_TIMEOUT_MS = 200,
    DEFAULT_TRIES = 4,
    DEFAULT_IN_FLIGHT = 16,
    /* A transaction id is a serial number above the index of the request's place in flight. */
    PLACE_BITS = 12,
    MAX_IN_FLIGHT = 1 << PLACE_BITS,
    /* So that a flood of datagrams cannot keep the caller from its other work. */
    CALLBACKS_PER_CALL = 1024,
};

struct wrapper {
    struct madlayer_mad mad;
    struct madlayer_port *port;
    ib_user_mad_t *message; /* `ordinary`, or allocated. */
    STAILQ_ENTRY(wrapper) link;
    struct wrapper *next_of_all;
    union hal_mad ordinary;
};

STAILQ_HEAD(wrapper_queue, wrapper);

struct madlayer_binding {
    struct madlayer_port *port;
    struct madlayer_bind_info info;
    int agent;
    struct wrapper_queue waiting;
    unsigned in_flight, next_place;
    struct wrapper *places[];
};

struct madlayer_port {
    struct hal_hca *hca;
    struct hal_mad_port *hal;
    unsigned number;
    uint32_t serial;
    struct madlayer_binding *bindings[UMAD_CA_MAX_AGENTS];
    uint32_t has_waiting; /* A bit for each binding that may have a request to start. */
    size_t requests;      /* Waiting or in flight. */
    struct wrapper_queue pool;
    struct wrapper *all;
    struct madlayer_statistics statistics;
};

static struct umad_hdr *header_of(const struct wrapper *wrapper)
{
    return wrapper->mad.data;
}

static void release(struct wrapper *wrapper)
{
    if (wrapper->message != &wrapper->ordinary.header)
        free(wrapper->message);
    wrapper->message = nullptr;
    wrapper->port->statistics.pool_in_use--;
    STAILQ_INSERT_HEAD(&wrapper->port->pool, wrapper, link);
}

static struct wrapper *acquire(struct madlayer_port *port, size_t bytes)
{
    struct wrapper *wrapper = STAILQ_FIRST(&port->pool);

    if (wrapper) {
        STAILQ_REMOVE_HEAD(&port->pool, link);
    } else if ((wrapper = malloc(sizeof(*wrapper)))) {
        wrapper->port = port;
        wrapper->next_of_all = port->all;
        port->all = wrapper;
        port->statistics.pool_size++;
    } else {
        return nullptr;
    }
    port->statistics.pool_in_use++;
    wrapper->message =
        bytes > HAL_MAD_BYTES ? malloc(sizeof(ib_user_mad_t) + bytes) : &wrapper->ordinary.header;
    if (!wrapper->message) {
        release(wrapper);
        return nullptr;
    }
    wrapper->mad = (struct madlayer_mad){wrapper->message + 1, bytes > HAL_MAD_BYTES ? bytes : HAL_MAD_BYTES};
    return wrapper;
}

struct madlayer_mad *madlayer_get_mad(struct madlayer_binding *binding, size_t bytes, uint16_t lid)
{
    struct wrapper *wrapper = bytes <= INT32_MAX ? acquire(binding->port, bytes) : nullptr;

    if (!wrapper)
        return nullptr;
    memset(wrapper->mad.data, 0, wrapper->mad.bytes);
    *header_of(wrapper) =
        (struct umad_hdr){UMAD_BASE_VERSION, binding->info.mgmt_class, binding->info.class_version};
    hal_mad_address(wrapper->message, &(struct hal_address){lid});
    wrapper->mad.address = wrapper->message->addr;
    return &wrapper->mad;
}

void madlayer_put_mad(struct madlayer_mad *mad)
{
    if (mad)
        release((struct wrapper *)mad);
}

int madlayer_open(const char *adapter, unsigned number, struct madlayer_port **opened)
{
    struct madlayer_port *port = calloc(1, sizeof(*port));

    if (!port)
        return -ENOMEM;
    STAILQ_INIT(&port->pool);
    port->number = number;
    int error = hal_hca_open_port(adapter, &port->number, &port->hca);
    if (!error)
        error = hal_mad_open(port->hca, port->number, &port->hal);
    if (error)
        madlayer_close(port);
    else
        *opened = port;
    return error;
}

void madlayer_close(struct madlayer_port *port)
{
    for (unsigned agent = 0; agent < UMAD_CA_MAX_AGENTS; agent++)
        if (port->bindings[agent])
            madlayer_unbind(port->bindings[agent]);
    for (struct wrapper *wrapper; (wrapper = port->all); free(wrapper)) {
        port->all = wrapper->next_of_all;
        if (wrapper->message != &wrapper->ordinary.header)
            free(wrapper->message);
    }
    if (port->hal)
        hal_mad_close(port->hal);
    if (port->hca)
        hal_hca_close(port->hca);
    free(port);
}

int madlayer_query_port(struct madlayer_port *port, struct madlayer_port_info *info)
{
    struct hal_port_info hal;
    int error = hal_hca_query_port(port->hca, port->number, &hal);

    if (error)
        return error;
    *info = (struct madlayer_port_info){
        "", port->number, hal.state == IBV_PORT_ACTIVE, hal.is_roce, hal.lid, hal.sm_lid, hal.sm_sl};
    memcpy(info->adapter, hal_hca_info(port->hca)->name, sizeof(info->adapter));
    return 0;
}

struct madlayer_statistics madlayer_statistics(const struct madlayer_port *port)
{
    return port->statistics;
}

int madlayer_fd(const struct madlayer_port *port)
{
    return hal_mad_fd(port->hal);
}

int madlayer_bind(struct madlayer_port *port, const struct madlayer_bind_info *info,
                  struct madlayer_binding **bound)
{
    unsigned places = info->max_in_flight ? info->max_in_flight : DEFAULT_IN_FLIGHT;

    if (!info->on_receive || !info->on_error || places > MAX_IN_FLIGHT)
        return -EINVAL;
    struct madlayer_binding *binding = calloc(1, sizeof(*binding) + places * sizeof(*binding->places));
    if (!binding)
        return -ENOMEM;
    int agent = hal_mad_register(port->hal, &(struct hal_mad_class){info->mgmt_class,
                                                                    info->class_version,
                                                                    info->oui,
                                                                    {info->methods[0], info->methods[1]}});
    if (agent < 0) {
        free(binding);
        return agent;
    }
    *binding = (struct madlayer_binding){port, *info, agent};
    binding->info.max_in_flight = places;
    binding->info.timeout_ms = info->timeout_ms ? info->timeout_ms : DEFAULT_TIMEOUT_MS;
    binding->info.tries = info->tries ? info->tries : DEFAULT_TRIES;
    STAILQ_INIT(&binding->waiting);
    *bound = port->bindings[agent] = binding;
    return 0;
}

static struct wrapper *take_waiting(struct madlayer_binding *binding)
{
    struct wrapper *request = STAILQ_FIRST(&binding->waiting);

    STAILQ_REMOVE_HEAD(&binding->waiting, link);
    binding->port->requests--;
    return request;
}

static struct wrapper *take_in_flight(struct madlayer_binding *binding, unsigned place)
{
    struct wrapper *request = binding->places[place];

    binding->places[place] = nullptr;
    binding->next_place = place;
    binding->in_flight--;
    binding->port->requests--;
    if (!STAILQ_EMPTY(&binding->waiting))
        binding->port->has_waiting |= 1U << binding->agent;
    return request;
}

void madlayer_unbind(struct madlayer_binding *binding)
{
    struct madlayer_port *port = binding->port;

    while (!STAILQ_EMPTY(&binding->waiting))
        release(take_waiting(binding));
    for (unsigned place = 0; binding->in_flight; place++)
        if (binding->places[place])
            release(take_in_flight(binding, place));
    hal_mad_unregister(port->hal, binding->agent);
    port->has_waiting &= ~(1U << binding->agent);
    port->bindings[binding->agent] = nullptr;
    free(binding);
}

static int transmit(struct madlayer_binding *binding, struct wrapper *wrapper, unsigned timeout_ms)
{
    *wrapper->message = (ib_user_mad_t){.agent_id = (uint32_t)binding->agent,
                                        .timeout_ms = timeout_ms,
                                        .retries = timeout_ms ? binding->info.tries - 1 : 0,
                                        .addr = wrapper->mad.address};
    int error = hal_mad_send(binding->port->hal, wrapper->message, wrapper->mad.bytes);
    binding->port->statistics.sent += !error;
    return error;
}

/* Sends the requests that have a place. It stops at one that cannot be sent, which stays first. */
static int start_waiting(struct madlayer_binding *binding)
{
    struct madlayer_port *port = binding->port;

    while (binding->in_flight < binding->info.max_in_flight && !STAILQ_EMPTY(&binding->waiting)) {
        struct wrapper *request = STAILQ_FIRST(&binding->waiting);

        while (binding->places[binding->next_place])
            binding->next_place = (binding->next_place + 1) % binding->info.max_in_flight;
        header_of(request)->tid = htobe64(++port->serial << PLACE_BITS | binding->next_place);
        int error = transmit(binding, request,
                             request->mad.timeout_ms ? request->mad.timeout_ms : binding->info.timeout_ms);
        if (error)
            return error;
        STAILQ_REMOVE_HEAD(&binding->waiting, link);
        binding->places[binding->next_place] = request;
        if (++binding->in_flight > port->statistics.most_in_flight)
            port->statistics.most_in_flight = binding->in_flight;
    }
    port->has_waiting &= ~(1U << binding->agent);
    return 0;
}

int madlayer_send(struct madlayer_binding *binding, struct madlayer_mad *mad, bool expects_response)
{
    struct wrapper *wrapper = (struct wrapper *)mad;

    if (!expects_response) {
        int error = transmit(binding, wrapper, 0);
        release(wrapper);
        return error;
    }
    STAILQ_INSERT_TAIL(&binding->waiting, wrapper, link);
    binding->port->requests++;
    binding->port->has_waiting |= 1U << binding->agent;
    /* madlayer_progress() meets a failure again, and may call back. */
    start_waiting(binding);
    return 0;
}

/* Returns whether it ran a callback, after which any binding may be gone. */
static bool start_or_fail_waiting(struct madlayer_port *port)
{
    while (port->has_waiting) {
        struct madlayer_binding *binding = port->bindings[__builtin_ctz(port->has_waiting)];
        int error = start_waiting(binding);

        if (error) {
            binding->info.on_error(binding->info.context, &take_waiting(binding)->mad, error);
            return true;
        }
    }
    return false;
}

static int receive(struct madlayer_port *port, struct wrapper **received)
{
    size_t bytes = HAL_MAD_BYTES;
    int error;

    do {
        struct wrapper *wrapper = *received = acquire(port, bytes);

        if (!wrapper)
            return -ENOMEM;
        error = hal_mad_receive(port->hal, wrapper->message, &bytes);
        if (error) {
            release(wrapper);
            continue;
        }
        wrapper->mad.bytes = bytes;
        wrapper->mad.address = wrapper->message->addr;
        /* The kernel does not report the Q_Key, and a response needs it. */
        wrapper->mad.address.qkey = wrapper->mad.address.qpn ? htobe32(UMAD_QKEY) : 0;
    } while (error == -ENOSPC);
    return error;
}

static struct wrapper *take_request_of(struct madlayer_binding *binding, const struct umad_hdr *answer)
{
    uint32_t tid = (uint32_t)be64toh(answer->tid), place = tid % MAX_IN_FLIGHT;
    const struct wrapper *request = place < binding->info.max_in_flight ? binding->places[place] : nullptr;

    return request && be64toh(header_of(request)->tid) == tid ? take_in_flight(binding, place) : nullptr;
}

/* Returns whether it ran a callback. */
static bool deliver(struct madlayer_port *port, struct wrapper *received)
{
    struct madlayer_binding *binding = port->bindings[received->message->agent_id % UMAD_CA_MAX_AGENTS];
    const struct umad_hdr *header = header_of(received);
    int error = -(int)received->message->status;
    bool answers =
        error || header->method & UMAD_METHOD_RESP_MASK || header->method == UMAD_METHOD_TRAP_REPRESS;
    struct wrapper *request = binding && answers ? take_request_of(binding, header) : nullptr;

    if (!binding || (answers && !request)) {
        release(received);
        return false;
    }
    /* The kernel matches by transaction id alone. */
    if (!error && request && header_of(request)->attr_id != header->attr_id)
        error = -EPROTO;
    if (error) {
        release(received);
        port->statistics.timed_out += error == -ETIMEDOUT;
        binding->info.on_error(binding->info.context, &request->mad, error);
    } else {
        port->statistics.received++;
        binding->info.on_receive(binding->info.context, &received->mad, request ? &request->mad : nullptr);
    }
    return true;
}

int madlayer_progress(struct madlayer_port *port, int timeout_ms)
{
    int callbacks = 0;

    for (bool waited = !timeout_ms;;) {
        struct wrapper *received;

        if (start_or_fail_waiting(port)) {
            callbacks++;
            continue;
        }
        if (callbacks >= CALLBACKS_PER_CALL)
            return callbacks;
        int error = receive(port, &received);
        if (!error) {
            callbacks += deliver(port, received);
            continue;
        }
        if (error == -EAGAIN && !callbacks && !waited) {
            error = hal_mad_wait(port->hal, timeout_ms);
            waited = timeout_ms > 0;
        }
        if (error)
            return error == -EAGAIN || error == -ETIMEDOUT || error == -EINTR ? callbacks : error;
    }
}

int madlayer_drain(struct madlayer_port *port)
{
    int result = 0;

    while (port->requests && result >= 0)
        result = madlayer_progress(port, -1);
    return result < 0 ? result : 0;
}
