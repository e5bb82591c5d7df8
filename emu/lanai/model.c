#include "emu/lanai/model.h"

#include "fabric/base/input_error.h"

#include <string.h>

enum {
    KIB = 1024,
    MIB = 1024 * KIB,
    MIN_SRAM_BYTES = 128 * KIB,
    MAX_SRAM_BYTES = 8 * MIB
};

#define CARD(version, sram, mhz, mbit_per_s, on, product, part, host_bus)                                    \
    {                                                                                                        \
        .cpu_version = (version), .sram_bytes = (sram), .clock_mhz = (mhz), .link_mbit_per_s = (mbit_per_s), \
        .medium = (on), .product_code = {product}, .part_number = {part}, .bus = {                           \
            host_bus                                                                                         \
        }                                                                                                    \
    }

static const struct card_model models[] = {
    {"lanai4", CARD(0x0403, MIB, 33, 1280, LANAI_MYRINET, "M2F-PCI32", "FB-00004", "PCI 32/33"), 600, 900,
     100, 120},
    {"lanai9", CARD(0x0900, 2 * MIB, 200, 2000, LANAI_MYRINET, "M3F-PCI64C", "FB-00009", "PCI 64/66"), 400,
     600, 420, 500},
    {"lanai-x", CARD(0x0a00, 2 * MIB, 225, 2000, LANAI_MYRINET, "M3F-PCIXD", "FB-00010", "PCI-X"), 350, 500,
     820, 1000},
    {"myri10g", CARD(0x0b00, 2 * MIB, 300, 10000, LANAI_MYRINET, "10G-PCIE-8A", "FB-00011", "PCI-E x8"), 250,
     300, 1500, 1500},
    {"myri10g-eth", CARD(0x0b00, 2 * MIB, 300, 10000, LANAI_ETHERNET, "10G-PCIE-8A", "FB-00011", "PCI-E x8"),
     250, 300, 1500, 1500},
};

static bool parse_sram(const char *text, uint32_t *bytes, GError **error)
{
    char *unit = nullptr;
    uint64_t count = 0;

    if (g_str_has_prefix(text, "sram=") && g_ascii_isdigit(text[strlen("sram=")]))
        count = MIN(g_ascii_strtoull(text + strlen("sram="), &unit, 10), UINT32_MAX);
    count *= !g_strcmp0(unit, "K") ? KIB : !g_strcmp0(unit, "M") ? MIB : 0;
    *bytes = (uint32_t)count;
    return (count >= MIN_SRAM_BYTES && count <= MAX_SRAM_BYTES) ||
           input_error(error, "'%s' is not a size from sram=128K to sram=8M", text);
}

static bool add_nic(struct nic_list *nics, const char *text, GError **error)
{
    const char *option = strchr(text, ':');
    g_autofree char *name = g_strndup(text, strcspn(text, ":"));
    const struct card_model *model = models;

    if (strcmp(text, "hca") == 0) {
        nics->hca_named = true;
        return true;
    }
    while (strcmp(model->name, name) != 0)
        if (++model == models + G_N_ELEMENTS(models))
            return input_error(error, "'%s' is not hca, lanai4, lanai9, lanai-x, myri10g or myri10g-eth",
                               text);
    if (nics->count == NICS_MAX)
        return input_error(error, "there can be %d cards at most", NICS_MAX);
    nics->cards[nics->count].model = model;
    nics->cards[nics->count].sram_bytes = model->info.sram_bytes;
    if (option && !parse_sram(option + 1, &nics->cards[nics->count].sram_bytes, error))
        return false;
    nics->count++;
    return true;
}

bool nics_parse(struct nic_list *nics, const char *text, GError **error)
{
    g_auto(GStrv) names = g_strsplit(text, ",", 0);

    if (!names[0])
        return add_nic(nics, "", error);
    for (char **name = names; *name; name++)
        if (!add_nic(nics, g_strstrip(*name), error))
            return false;
    return true;
}
