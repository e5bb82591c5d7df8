#include "drivers/gm/inspect.h"
#include "drivers/gm/lib/port.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define NS_PER_MS UINT64_C(1000000)
#define MAPPING_TIMEOUT_NS (60000 * NS_PER_MS)

enum {
    DEFAULT_SEND_TIMEOUT_MS = 30000,
    MAX_SEND_TIMEOUT_MS = 86400000
};

extern const struct hal_firmware GM_FIRMWARE;

unsigned long GM_PAGE_LEN;

/* The library keeps nothing but its ports, so there is nothing for a count of these calls to guard. */
gm_status_t gm_init(void)
{
    GM_PAGE_LEN = (unsigned long)sysconf(_SC_PAGESIZE);
    return GM_SUCCESS;
}

void gm_finalize(void)
{
}

static gm_status_t status_of(int result)
{
    switch (result) {
    case -ENODEV:
        return GM_NO_SUCH_DEVICE;
    case -EBUSY:
        return GM_BUSY;
    case -ENOEXEC:
        return GM_FIRMWARE_NOT_RUNNING;
    case -ENOMEM:
        return GM_OUT_OF_MEMORY;
    default:
        return result < 0 ? GM_UNTRANSLATED_SYSTEM_ERROR : (gm_status_t)result;
    }
}

static gm_status_t attach(unsigned unit, size_t host_memory_bytes, struct hal_lanai **lanai)
{
    char why[LANAI_TEXT_BYTES];
    int error =
        hal_lanai_open(&(struct hal_lanai_options){unit, &GM_FIRMWARE, host_memory_bytes}, lanai, why);

    /* Clients count boards by opening one after another. */
    if (error && (error != -ENODEV || !unit))
        fprintf(stderr, "GM: cannot attach to board %u: %s\n", unit, why);
    if (error)
        return status_of(error);
    uint32_t port_count = ((const struct gm_board *)(*lanai)->sram)->port_count;
    if (port_count == GM_NUM_PORTS)
        return GM_SUCCESS;
    fprintf(stderr,
            "GM: cannot attach to board %u: the driver was built for %d ports and its MCP for %u: "
            "build both with the same GM_NUM_PORTS\n",
            unit, GM_NUM_PORTS, port_count);
    hal_lanai_close(*lanai);
    return GM_INCOMPATIBLE_LIB_AND_DRIVER;
}

static uint64_t uptime_ns(struct hal_lanai *lanai)
{
    struct gm_control request = {GM_CONTROL_UPTIME};

    hal_lanai_control(lanai, &request, sizeof(request));
    return request.time_ns;
}

gm_status_t port_control(struct gm_port *port, struct gm_control request)
{
    return status_of(hal_lanai_control(port->lanai, &request, sizeof(request)));
}

/* 0 if the setting is malformed. */
static uint64_t send_timeout_ns(void)
{
    const char *text = getenv("GM_SEND_TIMEOUT_MS");
    char *end = nullptr;
    unsigned long ms = text && *text ? strtoul(text, &end, 10) : DEFAULT_SEND_TIMEOUT_MS;

    if ((!end || !*end) && ms >= 1 && ms <= MAX_SEND_TIMEOUT_MS)
        return ms * NS_PER_MS;
    fprintf(stderr, "GM: GM_SEND_TIMEOUT_MS is '%s', not a number from 1 to %d\n", text, MAX_SEND_TIMEOUT_MS);
    return 0;
}

static void set_up(struct gm_port *port)
{
    port->mapper = gm_board_mapper(port->lanai->sram);
    port->window = gm_board_window(port->lanai->sram, port->id);
    port->host = port->lanai->host_memory;
    port->page_nodes_used = 1;
    port->reset_ns = hal_now_ns() - uptime_ns(port->lanai);
    for (unsigned token = GM_SEND_TOKENS; token--;)
        port_release_send(port, token);
    for (unsigned token = GM_RECEIVE_TOKENS; token--;)
        port->free_receives[port->free_receive_count++] = (uint8_t)token;
    mapper_wait(port->lanai, port->mapper, false, hal_now_ns() + MAPPING_TIMEOUT_NS);
}

gm_status_t gm_open(struct gm_port **opened, unsigned unit, unsigned port_id, const char *name,
                    enum gm_api_version version)
{
    struct gm_control request = {GM_CONTROL_OPEN, port_id, .value = (uint32_t)getpid(),
                                 .time_ns = send_timeout_ns()};

    if (!opened || !request.time_ns)
        return GM_INVALID_PARAMETER;
    gm_init();
    struct gm_port *port = calloc(1, sizeof(*port));
    gm_status_t status = port ? attach(unit, sizeof(struct gm_host_memory), &port->lanai) : GM_OUT_OF_MEMORY;
    if (status == GM_SUCCESS && (status = port_control(port, request)) != GM_SUCCESS)
        hal_lanai_close(port->lanai);
    if (status != GM_SUCCESS) {
        free(port);
        *opened = nullptr;
        return status;
    }
    port->id = port_id;
    port->has_fabric_ids = version < GM_API_VERSION_2_0;
    set_up(port);
    *opened = port;
    return GM_SUCCESS;
}

void gm_close(struct gm_port *port)
{
    if (!port)
        return;
    hal_lanai_close(port->lanai);
    port_free_blocks(port);
    free(port);
}

gm_status_t _gm_inspect(unsigned unit, bool remap, struct gm_inspection *inspection)
{
    struct hal_lanai *lanai;
    gm_status_t status = attach(unit, 0, &lanai);

    if (status != GM_SUCCESS)
        return status;
    if (remap)
        mapper_wait(lanai, gm_board_mapper(lanai->sram), true, hal_now_ns() + MAPPING_TIMEOUT_NS);
    *inspection = (struct gm_inspection){lanai, lanai->info, lanai->sram, uptime_ns(lanai)};
    return GM_SUCCESS;
}

void _gm_end_inspection(struct gm_inspection *inspection)
{
    hal_lanai_close(inspection->lanai);
}

unsigned gm_num_ports(struct gm_port *port)
{
    return GM_NUM_PORTS;
}

unsigned gm_num_send_tokens(struct gm_port *port)
{
    return GM_SEND_TOKENS;
}

unsigned gm_num_receive_tokens(struct gm_port *port)
{
    return GM_RECEIVE_TOKENS;
}

unsigned gm_get_port_id(struct gm_port *port)
{
    return port->id;
}

unsigned gm_mtu(struct gm_port *port)
{
    return GM_MTU;
}

unsigned gm_min_message_size(struct gm_port *port)
{
    return GM_MIN_MESSAGE_SIZE;
}

unsigned gm_min_size_for_length(gm_size_t length)
{
    return length > UINT64_MAX - 7 ? 65 : 64 - (unsigned)__builtin_clzll(length + 7);
}

gm_size_t gm_max_length_for_size(unsigned size)
{
    return size < GM_MIN_MESSAGE_SIZE ? 0 : (size < 64 ? (gm_size_t)1 << size : 0) - 8;
}
