/* Lists this host's boards, and the NICs that each can reach. */
#include "tools/mx/utility.h"

#include <mx_fauxband.h>
#include <mx_io.h>

static const char usage[] = "usage: mx_info [-b BOARD] [-q]\n"
                            "  -b BOARD  only this board\n"
                            "  -q        leave out the list of peers\n";

static uint32_t info_number(uint32_t board, mx_get_info_key_t key)
{
    uint32_t value = 0;

    mx_get_info(nullptr, key, &board, sizeof board, &value, sizeof value);
    return value;
}

static void print_text(uint32_t board, const char *label, mx_get_info_key_t key)
{
    char text[MX_MAX_STR_LEN] = "";

    mx_get_info(nullptr, key, &board, sizeof board, text, sizeof text);
    printf("        %-16s%s\n", label, text);
}

static void print_mac(uint64_t nic_id)
{
    for (int shift = 40; shift >= 0; shift -= 8)
        printf("%02x%s", (uint8_t)(nic_id >> shift), shift ? ":" : "");
}

static void print_mapper(uint32_t board)
{
    mx_endpt_handle_t handle;
    mx_mapper_state_t state;
    uint64_t mapper = 0;

    mx_open_board((int)board, &handle);
    mx__get_mapper_state(handle, &state);
    for (size_t i = 0; i < sizeof state.mapper_mac; i++)
        mapper = mapper << 8 | state.mapper_mac[i];
    printf("        Mapper:         ");
    print_mac(mapper);
    printf(", version = 0x%08x, %sconfigured\n", state.map_version, state.network_configured ? "" : "!");
    printf("        Mapped hosts:   %u\n", state.num_hosts);
}

static void print_peers(const mx_peer_info_t *peers, uint32_t count)
{
    printf("\n%64sROUTE COUNT\n", "");
    printf("INDEX    MAC ADDRESS     HOST NAME                                P0\n");
    printf("-----    -----------     ---------                                ---\n");
    for (uint32_t i = 0; i < count; i++) {
        printf("%4u) ", i);
        print_mac(peers[i].nic_id);
        printf(" %-39s %c %u,0\n", peers[i].name, i ? ' ' : 'D', i && peers[i].reachable);
    }
}

static void print_board(uint32_t board, int quiet)
{
    mx_board_info_t info;
    mx_peer_info_t *peers;
    uint32_t count, others = 0;

    mx_get_board_info(board, &info);
    mx_get_peers(board, &peers, &count);
    for (uint32_t i = 1; i < count; i++)
        others += peers[i].reachable;
    printf("===================================================================\n");
    printf("Instance #%u:  %u.0 MHz LANai, %s, %g MB SRAM\n", board, info.clock_mhz, info.bus,
           info.sram_bytes / 1048576.0);
    printf("        Status:         Running, P0: Link %s\n", others ? "up" : "down or alone");
    printf("        Network:        %s %s\n",
           info_number(board, MX_NET_TYPE) == MX_NET_ETHER ? "Ethernet" : "Myrinet",
           info_number(board, MX_LINE_SPEED) == MX_SPEED_10G ? "10G" : "2000");
    printf("        MAC Address:    ");
    print_mac(peers[0].nic_id);
    putchar('\n');
    print_text(board, "Product code:", MX_PRODUCT_CODE);
    print_text(board, "Part number:", MX_PART_NUMBER);
    print_text(board, "Serial number:", MX_SERIAL_NUMBER);
    print_mapper(board);
    if (!quiet)
        print_peers(peers, count);
    free(peers);
}

int main(int argc, char **argv)
{
    uint32_t only = MX_ANY_NIC, quiet = 0;
    const struct option_rule rules[] = {{'b', &only, 0, MX_ANY_NIC - 1}, {'q', &quiet}, {}};
    mx_board_info_t info;

    parse_options(argc, argv, rules, 0, usage);
    mx_init();
    uint32_t boards = info_number(0, MX_NIC_COUNT);

    mx_get_board_info(only == MX_ANY_NIC ? 0 : only, &info);
    printf("MX Version: 1.2\nMX Build: Fauxband " FAUXBAND_VERSION "\n");
    printf("%u Myrinet board%s installed.\n", boards, boards == 1 ? "" : "s");
    printf("The MX driver is configured to support a maximum of:\n");
    printf("        %u endpoints per NIC, %u NICs on the network, %u NICs per host\n",
           info_number(0, MX_MAX_NATIVE_ENDPOINTS), info.max_peers, MX_MAX_BOARDS);
    for (uint32_t board = 0; board < boards; board++)
        if (only == MX_ANY_NIC || only == board)
            print_board(board, quiet);
    return mx_finalize();
}
