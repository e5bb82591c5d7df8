#include "emu/lanai/board.h"

#include "fabric/base/input_error.h"
#include "fabric/ethernet/ethernet.h"
#include "fabric/myrinet/myrinet.h"
#include "fabric/trunk/parts.h"

#include <string.h>

/* Wherever the topology has a cable at a host's adapter, each network has a card. */
static GArray *host_ports(const struct topology *topology, const struct topo_host *host)
{
    GArray *ports = g_array_new(false, false, sizeof(uint32_t));

    for (uint32_t i = 0; i < host->adapter_count; i++) {
        const struct topo_node *node = &topology->nodes[host->adapters[i]];

        for (uint32_t port = node->first_port + 1; port <= node->first_port + node->port_count; port++)
            if (topology->ports[port].peer != TOPO_NONE)
                g_array_append_val(ports, port);
    }
    return ports;
}

static bool add_card(struct lanais *lanais, unsigned nic, uint32_t host, uint32_t port, unsigned unit)
{
    struct arena *arena = &lanais->emu->arena;
    struct plane *plane = &lanais->planes[nic];
    uint32_t index = lanais->table->count, address = CARD_FIRST_ADDRESS + index;
    struct card *card = &lanais->table->cards[index];
    const uint8_t mac[] = {
        0x00, 0x60, 0xdd, (uint8_t)(address >> 16), (uint8_t)(address >> 8), (uint8_t)address};

    card->info = plane->model->info;
    card->info.sram_bytes = lanais->emu->options.nics.cards[nic].sram_bytes;
    card->info.serial = index + 1;
    card->info.unit = (uint8_t)unit;
    memcpy(card->info.mac, mac, sizeof(mac));
    g_strlcpy(card->info.host_name, lanais->emu->topology->hosts[host].name, sizeof(card->info.host_name));
    card->index = index;
    card->port = port;
    card->wiring = arena_offset(arena, lan_wiring(plane->lan));
    card->state = arena_alloc(arena, ARENA_WRITABLE, sizeof(struct card_state));
    card->sram = arena_alloc(arena, ARENA_WRITABLE, card->info.sram_bytes);
    if (!card->state || !card->sram)
        return false;
    lan_wiring(plane->lan)[port].card = index;
    lanais->boards[index] = (struct board){lanais, plane, card, arena_at(arena, card->state), host};
    if (lanais->emu->trunk)
        lanais->boards[index].part =
            part_of_host(lanais->emu->topology, lanais->emu->options.trunk.parts, host);
    board_init(&lanais->boards[index]);
    lanais->table->count++;
    return true;
}

static bool add_cards(struct lanais *lanais, GError **error)
{
    const struct topology *topology = lanais->emu->topology;

    for (uint32_t host = 0; host < topology->host_count; host++) {
        g_autoptr(GArray) ports = host_ports(topology, &topology->hosts[host]);

        for (unsigned unit = 0; unit < ports->len * lanais->emu->options.nics.count; unit++)
            if (!add_card(lanais, unit / ports->len, host, g_array_index(ports, uint32_t, unit % ports->len),
                          unit))
                return input_error(error, "there is memory for only %u LANai cards", lanais->table->count);
    }
    return true;
}

static bool add_plane(struct lanais *lanais, unsigned nic, GError **error)
{
    struct emu *emu = lanais->emu;
    struct plane *plane = &lanais->planes[nic];

    *plane = (struct plane){.lanais = lanais, .model = emu->options.nics.cards[nic].model};
    plane_init_endpoint(plane);
    struct lan_options options = {emu->topology,
                                  &emu->arena,
                                  emu->clock,
                                  emu->journal,
                                  emu->faults,
                                  emu->capture,
                                  &plane->endpoint,
                                  plane->model->info.link_mbit_per_s,
                                  emu->options.fabric.timed,
                                  emu->options.fabric.seed + nic,
                                  emu->options.trunk.parts,
                                  emu->options.trunk.part};
    plane->lan =
        plane->model->info.medium == LANAI_ETHERNET ? ethernet_new(&options) : myrinet_new(&options, error);
    return plane->lan;
}

struct lanais *lanais_new(struct emu *emu, GError **error)
{
    struct lanais *lanais = g_new0(struct lanais, 1);
    size_t most_cards = 0;

    for (uint32_t node = 0; node < emu->topology->node_count; node++)
        if (emu->topology->nodes[node].host != TOPO_NONE)
            most_cards += (size_t)emu->topology->nodes[node].port_count * emu->options.nics.count;
    uint64_t table =
        arena_alloc(&emu->arena, ARENA_TRUSTED, sizeof(struct card_table) + most_cards * sizeof(struct card));
    if (!table) {
        (void)input_error(error, "there is no memory for %zu LANai cards", most_cards);
        g_free(lanais);
        return nullptr;
    }
    arena_header(&emu->arena)->roots[ARENA_ROOT_LANAI] = table;
    lanais->emu = emu;
    lanais->table = arena_at(&emu->arena, table);
    lanais->table->timed = emu->options.fabric.timed;
    lanais->boards = g_new(struct board, most_cards);
    lanais->firmwares = g_ptr_array_new_with_free_func(firmware_free);
    lanais->attachments = g_ptr_array_new();
    lanais->processes = g_hash_table_new(nullptr, nullptr);
    supervisor_init(lanais);

    bool built = true;
    for (unsigned nic = 0; built && nic < emu->options.nics.count; nic++)
        built = add_plane(lanais, nic, error);
    if (!built || !add_cards(lanais, error)) {
        lanais_free(lanais);
        return nullptr;
    }
    lanai_service_register(lanais);
    return lanais;
}

void lanais_free(struct lanais *lanais)
{
    while (lanais->attachments->len)
        attachment_free(lanais, lanais->attachments->pdata[0]);
    timer_stop(lanais->emu->clock, &lanais->round);
    for (uint32_t i = 0; i < lanais->table->count; i++) {
        board_stop(&lanais->boards[i]);
        g_slist_free(lanais->boards[i].departed);
    }
    for (unsigned nic = 0; nic < NICS_MAX; nic++)
        g_clear_pointer(&lanais->planes[nic].lan, lan_free);
    g_ptr_array_unref(lanais->attachments);
    g_hash_table_unref(lanais->processes);
    g_ptr_array_unref(lanais->firmwares);
    g_free(lanais->boards);
    g_free(lanais);
}

void lanais_set_absent(struct lanais *lanais, unsigned part, bool absent)
{
    for (unsigned nic = 0; nic < lanais->emu->options.nics.count; nic++)
        lan_set_absent(lanais->planes[nic].lan, part, absent);
    for (uint32_t card = 0; !absent && card < lanais->table->count; card++)
        if (lanais->boards[card].says_stop)
            trunk_share_stop(lanais->emu->trunk, card, true);
}

void lanais_add_totals(const struct lanais *lanais, struct fabric_totals *totals)
{
    for (uint32_t i = 0; i < lanais->table->count; i++) {
        totals->packets += lanais->boards[i].state->sent_packets;
        totals->wire_bytes += lanais->boards[i].state->sent_bytes;
    }
    totals->lost_packets += lanais->lost_packets;
}
