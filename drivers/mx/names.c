/*
 * The names of NICs. The map gives each "HOST:BOARD", but a board can be renamed, so the NIC itself has the
 * last word.
 */
#include "drivers/mx/endpoint.h"

#include <stdio.h>

enum {
    QUERY_ROUNDS = 6
};

#define FIRST_QUERY_NS (4 * MILLISECOND_NS)

static bool all_answered(struct hal_lanai *lanai, uint32_t first, uint32_t end)
{
    const struct name_memory *names = lanai->host_memory;

    for (uint32_t peer = first; peer < end; peer++)
        if (!names->peers[peer].answered && mapper_peer(board_mapper(lanai->sram), peer)->reachable)
            return false;
    return true;
}

static void ask(struct hal_lanai *lanai, uint32_t first, uint32_t end)
{
    for (unsigned round = 0; round < QUERY_ROUNDS; round++) {
        uint64_t deadline_ns = hal_now_ns() + (FIRST_QUERY_NS << round);
        struct control control = {.op = CONTROL_ASK_NAMES, .ask = {first, end}};

        do {
            uint32_t interrupts = hal_lanai_interrupts(lanai);

            if (control.ask.first < end)
                control.ask.first = board_control(lanai, &control);
            hal_lanai_poll(lanai);
            if (all_answered(lanai, first, end))
                return;
            hal_lanai_wait(lanai, interrupts, deadline_ns);
        } while (hal_now_ns() < deadline_ns);
    }
}

static void name_of(struct hal_lanai *lanai, uint32_t index, char name[MX_MAX_HOSTNAME_LEN])
{
    const struct name_memory *names = lanai->host_memory;
    const struct mapper_peer *peer = mapper_peer(board_mapper(lanai->sram), index);

    if (names->peers[index].answered)
        snprintf(name, MX_MAX_HOSTNAME_LEN, "%s", names->peers[index].name);
    else
        snprintf(name, MX_MAX_HOSTNAME_LEN, "%s:%u", peer->host_name, peer->unit);
}

/* "node1" stands for any board of node1. */
static bool is_called(struct hal_lanai *lanai, uint32_t peer, const char *wanted)
{
    char name[MX_MAX_HOSTNAME_LEN];
    size_t length = strlen(wanted);

    name_of(lanai, peer, name);
    return !strncmp(name, wanted, length) && (!name[length] || name[length] == ':');
}

/* Of several, it takes the board with our own number. */
static uint32_t find_called(struct hal_lanai *lanai, const char *wanted)
{
    const struct mapper *mapper = board_mapper(lanai->sram);
    uint32_t found = MAPPER_NO_PEER;

    for (uint32_t peer = mapper->peer_count; peer--;)
        if (is_called(lanai, peer, wanted)) {
            found = peer;
            if (mapper_peer(mapper, peer)->unit == lanai->info->unit)
                break;
        }
    return found;
}

static uint32_t find_by_name(struct hal_lanai *lanai, const void *wanted)
{
    uint32_t likely = find_called(lanai, wanted);

    /* Most NICs keep their first name, so ask the likely one alone before asking all. */
    if (likely != MAPPER_NO_PEER) {
        ask(lanai, likely, likely + 1);
        if (is_called(lanai, likely, wanted))
            return likely;
    }
    ask(lanai, 0, board_mapper(lanai->sram)->peer_count);
    return find_called(lanai, wanted);
}

static uint32_t find_by_name_in_new_map(struct hal_lanai *lanai, const void *wanted)
{
    board_map(lanai, true);
    return find_by_name(lanai, wanted);
}

static uint32_t find_by_nic_id(struct hal_lanai *lanai, const void *wanted)
{
    return board_find_peer(lanai, *(const uint64_t *)wanted);
}

/*
 * Tries each board in turn, from the one that the program uses, and leaves the one that finds a peer
 * attached. A board that will not run MX, as when GM has it, is an error only if none will.
 */
static mx_return_t search_boards(uint32_t (*find)(struct hal_lanai *lanai, const void *wanted),
                                 const void *wanted, struct hal_lanai **lanai, uint32_t *peer)
{
    uint32_t boards = MAX(board_count(), 1), first = endpoints_board(), refusals = 0;
    mx_return_t code = library_check("board");

    *peer = MAPPER_NO_PEER;
    for (uint32_t i = 0; !code && i < boards && *peer == MAPPER_NO_PEER; i++) {
        mx_return_t refusal = board_attach((first + i) % boards, sizeof(struct name_memory), lanai,
                                           refusals == boards - 1 ? nullptr : MX_ERRORS_RETURN);

        if (refusal) {
            code = ++refusals == boards ? refusal : MX_SUCCESS;
            continue;
        }
        board_map(*lanai, false);
        *peer = find(*lanai, wanted);
        if (*peer == MAPPER_NO_PEER)
            hal_lanai_close(*lanai);
    }
    return code;
}

mx_return_t mx_hostname_to_nic_id(char *hostname, uint64_t *nic_id)
{
    struct hal_lanai *lanai;
    uint32_t peer;

    if (!hostname || !*hostname || !nic_id)
        return raise_error(nullptr, MX_BAD_HOSTNAME_ARGS, "%s", __func__);
    mx_return_t code = search_boards(find_by_name, hostname, &lanai, &peer);
    if (!code && peer == MAPPER_NO_PEER)
        code = search_boards(find_by_name_in_new_map, hostname, &lanai, &peer);
    if (peer == MAPPER_NO_PEER)
        return code ? code : raise_error(nullptr, MX_HOST_NOT_FOUND, "%s: %s", __func__, hostname);
    *nic_id = nic_id_of(mapper_peer(board_mapper(lanai->sram), peer)->mac);
    hal_lanai_close(lanai);
    return MX_SUCCESS;
}

mx_return_t mx_nic_id_to_hostname(uint64_t nic_id, char *hostname)
{
    struct hal_lanai *lanai;
    uint32_t peer;

    if (!hostname)
        return raise_error(nullptr, MX_BAD_HOSTNAME_ARGS, "%s", __func__);
    mx_return_t code = search_boards(find_by_nic_id, &nic_id, &lanai, &peer);
    if (peer == MAPPER_NO_PEER)
        return code ? code : raise_error(nullptr, MX_HOST_NOT_FOUND, "%s: %012" PRIx64, __func__, nic_id);
    ask(lanai, peer, peer + 1);
    name_of(lanai, peer, hostname);
    hal_lanai_close(lanai);
    return MX_SUCCESS;
}

mx_return_t mx_get_peers(uint32_t board_number, mx_peer_info_t **peers, uint32_t *count)
{
    struct hal_lanai *lanai;
    mx_return_t code = board_attach(board_number, sizeof(struct name_memory), &lanai, nullptr);

    if (code)
        return code;
    board_map(lanai, true);
    *count = board_mapper(lanai->sram)->peer_count;
    *peers = allocate(*count * sizeof **peers);
    ask(lanai, 0, *count);
    for (uint32_t index = 0; index < *count; index++) {
        const struct mapper_peer *peer = mapper_peer(board_mapper(lanai->sram), index);
        mx_peer_info_t *info = &(*peers)[index];

        info->nic_id = nic_id_of(peer->mac);
        info->reachable = peer->reachable;
        name_of(lanai, index, info->name);
        snprintf(info->system_name, sizeof info->system_name, "%s", peer->host_name);
    }
    hal_lanai_close(lanai);
    return MX_SUCCESS;
}
