/* This host's boards, and what they say about themselves. */
#include "drivers/mx/endpoint.h"
#include "drivers/mx/include/mx_io.h"

#include <errno.h>
#include <stdio.h>

enum {
    /* No descriptor has such a number, so a program that closes the handle does no harm. */
    BOARD_HANDLE_BASE = 1 << 30,
};

#define MAPPING_TIMEOUT_NS (30000 * MILLISECOND_NS)

extern const struct hal_firmware mx_mcp_firmware;

uint32_t board_count(void)
{
    struct lanai_info info;
    uint32_t count = 0;

    while (count < MX_MAX_BOARDS && !hal_lanai_probe(count, &info))
        count++;
    return count;
}

/* Whatever the handler returns, the caller must not go on. */
static mx_return_t refuse(mx_error_handler_t handler, mx_return_t code, uint32_t number, const char *why)
{
    mx_return_t answer = raise_error(handler, code, "board %u: %s", number, why);

    return answer ? answer : code;
}

static mx_return_t board_probe(uint32_t number, struct lanai_info *info)
{
    mx_return_t code = library_check("board");

    if (!code && hal_lanai_probe(number, info))
        return refuse(nullptr, MX_BOARD_UNKNOWN, number, "not installed");
    return code;
}

mx_return_t board_attach(uint32_t number, size_t host_memory_bytes, struct hal_lanai **lanai,
                         mx_error_handler_t handler)
{
    struct hal_lanai_options options = {number, &mx_mcp_firmware, host_memory_bytes};
    char why[LANAI_TEXT_BYTES] = "";
    mx_return_t code = library_check("board");

    if (code)
        return code;
    int error = hal_lanai_open(&options, lanai, why);

    if (!error)
        return MX_SUCCESS;
    code = error == -ENODEV ? MX_BOARD_UNKNOWN : error == -EBUSY ? MX_BUSY : MX_NO_DRIVER;
    return refuse(handler, code, number, *why ? why : strerror(-error));
}

void board_map(struct hal_lanai *lanai, bool fresh)
{
    mapper_wait(lanai, board_mapper(lanai->sram), fresh, hal_now_ns() + MAPPING_TIMEOUT_NS);
}

uint32_t board_find_peer(struct hal_lanai *lanai, uint64_t nic_id)
{
    uint64_t mac = htobe64(nic_id << 16);

    if (nic_id >> 8 * LANAI_MAC_BYTES)
        return MAPPER_NO_PEER;
    if (mapper_find(board_mapper(lanai->sram), (uint8_t *)&mac) == MAPPER_NO_PEER)
        board_map(lanai, true);
    return mapper_find(board_mapper(lanai->sram), (uint8_t *)&mac);
}

mx_return_t mx_board_number_to_nic_id(uint32_t board_number, uint64_t *nic_id)
{
    struct lanai_info info;
    mx_return_t code = board_probe(board_number, &info);

    if (!code)
        *nic_id = nic_id_of(info.mac);
    return code;
}

mx_return_t mx_nic_id_to_board_number(uint64_t nic_id, uint32_t *board_number)
{
    struct lanai_info info;
    mx_return_t code = library_check(__func__);

    if (code)
        return code;
    for (uint32_t number = 0; !hal_lanai_probe(number, &info); number++)
        if (nic_id_of(info.mac) == nic_id) {
            *board_number = number;
            return MX_SUCCESS;
        }
    return raise_error(nullptr, MX_BOARD_UNKNOWN, "%s: %012" PRIx64, __func__, nic_id);
}

mx_return_t mx_get_board_info(uint32_t board_number, mx_board_info_t *info)
{
    struct hal_lanai *lanai;
    mx_return_t code = board_attach(board_number, 0, &lanai, nullptr);

    if (code)
        return code;
    *info = (mx_board_info_t){.clock_mhz = lanai->info->clock_mhz,
                              .sram_bytes = lanai->info->sram_bytes,
                              .max_peers = board_mapper(lanai->sram)->max_peers};
    snprintf(info->bus, sizeof info->bus, "%s", lanai->info->bus);
    hal_lanai_close(lanai);
    return MX_SUCCESS;
}

static mx_return_t control_once(uint32_t board_number, struct control *control)
{
    struct hal_lanai *lanai;
    mx_return_t code = board_attach(board_number, 0, &lanai, nullptr);

    if (code)
        return code;
    int error = board_control(lanai, control);

    hal_lanai_close(lanai);
    return error ? refuse(nullptr, MX_NIC_DEAD, board_number, strerror(-error)) : MX_SUCCESS;
}

mx_return_t mx_clear_counters(uint32_t board_number)
{
    return control_once(board_number, &(struct control){.op = CONTROL_CLEAR_COUNTERS});
}

mx_return_t mx_set_hostname(uint32_t board_number, const char *name)
{
    struct control control = {.op = CONTROL_SET_NAME};

    if (!name || strlen(name) >= sizeof control.name)
        return raise_error(nullptr, MX_BAD_HOSTNAME_ARGS, "%s: a name has at most %d bytes", __func__,
                           MX_MAX_HOSTNAME_LEN - 1);
    snprintf(control.name, sizeof control.name, "%s", name);
    return control_once(board_number, &control);
}

mx_return_t mx_open_board(int board_number, mx_endpt_handle_t *handle)
{
    struct lanai_info info;
    mx_return_t code = board_probe(board_number, &info);

    if (!code)
        *handle = BOARD_HANDLE_BASE + board_number;
    return code;
}

mx_return_t mx__get_mapper_state(mx_endpt_handle_t handle, mx_mapper_state_t *state)
{
    uint32_t number = (uint32_t)handle - BOARD_HANDLE_BASE;
    struct hal_lanai *lanai;
    mx_return_t code = board_attach(number, 0, &lanai, nullptr);

    if (code)
        return code;
    const struct mapper *mapper = board_mapper(lanai->sram);

    board_map(lanai, false);
    *state = (mx_mapper_state_t){.board_number = number,
                                 .map_version = mapper->version,
                                 .num_hosts = mapper->reachable_count,
                                 .network_configured = mapper->version > 0,
                                 .routes_valid = mapper->version > 0};
    memcpy(state->mapper_mac, mapper->mapper_mac, sizeof state->mapper_mac);
    hal_lanai_close(lanai);
    return MX_SUCCESS;
}

struct answer {
    size_t bytes;
    size_t optional_bytes; /* Zeros that follow if there is room. */
    union {
        uint32_t number;
        uint32_t counters[COUNTER_COUNT];
        uint64_t nic_ids[MX_MAX_BOARDS + 1];
        char text[MX_MAX_STR_LEN];
        char labels[COUNTER_COUNT][MX_MAX_STR_LEN];
    };
};

static mx_return_t answer_number(struct answer *answer, uint32_t number)
{
    answer->number = number;
    answer->bytes = sizeof number;
    return MX_SUCCESS;
}

static mx_return_t answer_text(struct answer *answer, const char *text)
{
    answer->bytes = snprintf(answer->text, sizeof answer->text, "%s", text) + 1;
    return MX_SUCCESS;
}

static mx_return_t answer_nic_ids(struct answer *answer)
{
    struct lanai_info info;
    uint32_t count = 0;

    for (; count < MX_MAX_BOARDS && !hal_lanai_probe(count, &info); count++)
        answer->nic_ids[count] = nic_id_of(info.mac);
    answer->bytes = count * sizeof(uint64_t);
    answer->optional_bytes = sizeof(uint64_t);
    return MX_SUCCESS;
}

static mx_return_t answer_labels(struct answer *answer)
{
    static const char labels[][MX_MAX_STR_LEN] = {
#define X(name, label) label,
        MX_COUNTERS(X)
#undef X
    };

    answer->bytes = sizeof labels;
    memcpy(answer->labels, labels, sizeof labels);
    return MX_SUCCESS;
}

static mx_return_t answer_counters(struct answer *answer, uint32_t board)
{
    struct hal_lanai *lanai;
    mx_return_t code = board_attach(board, 0, &lanai, nullptr);

    if (code)
        return code;
    answer->bytes = sizeof answer->counters;
    memcpy(answer->counters, ((const struct board_state *)lanai->sram)->counters, answer->bytes);
    hal_lanai_close(lanai);
    return MX_SUCCESS;
}

static mx_return_t find_answer(mx_get_info_key_t key, const struct lanai_info *info, struct answer *answer)
{
    enum {
        FASTEST_2G_MBIT_PER_S = 2000
    };
    char serial[MX_MAX_STR_LEN];

    switch (key) {
    case MX_NIC_COUNT:
        return answer_number(answer, board_count());
    case MX_NIC_IDS:
        return answer_nic_ids(answer);
    case MX_MAX_NATIVE_ENDPOINTS:
        return answer_number(answer, MX_ENDPOINTS);
    case MX_NATIVE_REQUESTS:
        return answer_number(answer, WINDOW_SLOTS - 1);
    case MX_COUNTERS_COUNT:
        return answer_number(answer, COUNTER_COUNT);
    case MX_COUNTERS_LABELS:
        return answer_labels(answer);
    case MX_COUNTERS_VALUES:
        return answer_counters(answer, info->unit);
    case MX_PRODUCT_CODE:
        return answer_text(answer, info->product_code);
    case MX_PART_NUMBER:
        return answer_text(answer, info->part_number);
    case MX_SERIAL_NUMBER:
        snprintf(serial, sizeof serial, "%u", info->serial);
        return answer_text(answer, serial);
    case MX_PORT_COUNT:
        return answer_number(answer, 1);
    case MX_PIO_SEND_MAX:
        return answer_number(answer, WIRE_SMALL_MAX);
    case MX_COPY_SEND_MAX:
        return answer_number(answer, WIRE_MEDIUM_MAX);
    case MX_NUMA_NODE:
        return answer_number(answer, 0);
    case MX_NET_TYPE:
        return answer_number(answer, info->medium == LANAI_ETHERNET ? MX_NET_ETHER : MX_NET_MYRI);
    case MX_LINE_SPEED:
        return answer_number(answer,
                             info->link_mbit_per_s > FASTEST_2G_MBIT_PER_S ? MX_SPEED_10G : MX_SPEED_2G);
    }
    return MX_BAD_INFO_KEY;
}

mx_return_t mx_get_info(mx_endpoint_t endpoint, mx_get_info_key_t key, void *in_val, uint32_t in_len,
                        void *out_val, uint32_t out_len)
{
    mx_error_handler_t handler = endpoint ? endpoint->error_handler : nullptr;
    bool per_board = key >= MX_COUNTERS_COUNT && key != MX_PIO_SEND_MAX && key != MX_COPY_SEND_MAX;
    uint32_t board = endpoint ? endpoint->board : 0;
    struct answer answer = {};
    struct lanai_info info;

    /* Programs of the period pass the number as a byte or as a word. */
    if (!endpoint && per_board && in_val && in_len >= sizeof board)
        memcpy(&board, in_val, sizeof board);
    else if (!endpoint && per_board && in_val && in_len)
        board = *(uint8_t *)in_val;
    mx_return_t code = board_probe(board, &info);

    if (code)
        return code;
    code = find_answer(key, &info, &answer);
    if (code && code != MX_BAD_INFO_KEY)
        return code;
    if (!code)
        code = !out_val ? MX_BAD_INFO_VAL : out_len < answer.bytes ? MX_BAD_INFO_LENGTH : MX_SUCCESS;
    if (code)
        return raise_error(handler, code, "%s: key %d", __func__, key);
    memcpy(out_val, answer.labels, MIN(out_len, answer.bytes + answer.optional_bytes));
    return MX_SUCCESS;
}
