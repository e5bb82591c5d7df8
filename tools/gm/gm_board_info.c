/* Prints each board's identity, ports and routes. */
#include "drivers/gm/inspect.h"
#include "tools/gm/board_option.h"

#include <inttypes.h>
#include <string.h>

static const char *mac_text(const uint8_t *mac, char text[18])
{
    g_snprintf(text, 18, "%02x:%02x:%02x:%02x:%02x:%02x", mac[0], mac[1], mac[2], mac[3], mac[4], mac[5]);
    return text;
}

static void print_identity(unsigned unit, const struct gm_inspection *board)
{
    const struct lanai_info *info = board->info;
    char mac[18];

    printf("\nBoard number %u:\n", unit);
    printf("  lanai_cpu_version = 0x%04x (LANai%u.%u)\n", info->cpu_version, info->cpu_version >> 8U,
           info->cpu_version & 0xffU);
    printf("  lanai_sram_size   = 0x%08x (%uK bytes)\n", info->sram_bytes, info->sram_bytes / 1024);
    printf("ROM settings:\n  MAC=%s\n  SN=%u\n  PC=%s\n  PN=%s\n", mac_text(info->mac, mac), info->serial,
           info->product_code, info->part_number);
    printf("LANai time is 0x%" PRIx64 " ticks, or about %" PRIu64 " minutes since reset.\n",
           board->uptime_ns / 500, board->uptime_ns / UINT64_C(60000000000));
}

static void print_map(const struct mapper *mapper)
{
    char mac[18], name[GM_MAX_HOST_NAME_LEN];

    printf("Mapper is %s.\nMap version is %u.\n%u hosts.\n", mac_text(mapper->mapper_mac, mac),
           mapper->version, mapper->reachable_count);
    printf("Network is %sfully configured.\n", mapper->reachable_count > 1 ? "" : "NOT ");
    printf("This node is \"%s\"\n", gm_peer_name(mapper_peer(mapper, MAPPER_SELF), name));
}

static void print_ports(const struct gm_board *board)
{
    printf("Board has room for %u ports,  %u nodes/routes,  0 cache entries\n", board->port_count,
           gm_board_mapper(board)->max_peers);
    printf("          Port token cnt: send=%d, recv=%d\nPort: Status  PID\n", GM_SEND_TOKENS,
           GM_RECEIVE_TOKENS);
    for (unsigned port = 0; port < board->port_count; port++)
        if (gm_port_is_reserved(port))
            printf("%4u:   BUSY  (reserved)\n", port);
        else if (board->pids[port])
            printf("%4u:   BUSY %5u\n", port, board->pids[port]);
}

static void print_routes(const struct mapper *mapper)
{
    char mac[18], name[GM_MAX_HOST_NAME_LEN];

    printf("Route table for this node follows:\ngmID MAC Address       %32s Route\n", "gmName");
    for (uint32_t i = 0; i < mapper->peer_count && mapper->reachable_count > 1; i++) {
        const struct mapper_peer *peer = mapper_peer(mapper, i);

        if (!peer->reachable)
            continue;
        printf("%4u %s %32s", i + 1, mac_text(peer->mac, mac), gm_peer_name(peer, name));
        for (unsigned hop = 0; i != MAPPER_SELF && hop < peer->route.length; hop++)
            printf(" %02x", peer->route.bytes[hop]);
        printf("%s%s\n", i == MAPPER_SELF ? " (this node)" : "",
               memcmp(peer->mac, mapper->mapper_mac, LANAI_MAC_BYTES) == 0 ? " (mapper)" : "");
    }
    if (mapper->reachable_count <= 1)
        printf("*** No routes found ***\n");
}

int main(int argc, char **argv)
{
    int only = parse_options(
        argc, argv, "Maps the network, and prints each board's identity, ports and routes.", nullptr);
    bool failed = false;

    printf("GM build ID is \"2.0.16 Fauxband " VERSION "\"\n");
    for (unsigned unit = (unsigned)MAX(only, 0); only < 0 || unit == (unsigned)only; unit++) {
        struct gm_inspection board;
        gm_status_t status = _gm_inspect(unit, true, &board);

        if (status == GM_NO_SUCH_DEVICE && only < 0 && unit)
            break;
        if (status != GM_SUCCESS) {
            fprintf(stderr, "gm_board_info: board %u: %s\n", unit, gm_strerror(status));
            failed = true;
            if (status == GM_NO_SUCH_DEVICE)
                break;
            continue;
        }
        print_identity(unit, &board);
        print_map(gm_board_mapper(board.board));
        print_ports(board.board);
        print_routes(gm_board_mapper(board.board));
        _gm_end_inspection(&board);
    }
    return failed;
}
