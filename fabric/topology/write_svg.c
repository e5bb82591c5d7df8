/* Draws a picture. Each box and each bundle has a title, which a browser shows under the pointer. */
#include "fabric/topology/picture.h"
#include "fabric/topology/write.h"

#include <math.h>

enum {
    LEGEND_HEIGHT = 24,
    MIN_WIDTH = 420,
    MANY_BUNDLES = 200, /* From here on they are drawn faint. */
    ARCH_HEIGHT = 60,
};

/* XML has no way to write most control characters, nor U+FFFE and U+FFFF. */
static void write_text(FILE *out, const char *text)
{
    g_autoptr(GString) clean = g_string_new(NULL);

    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);

        g_string_append_unichar(clean, c < ' ' || c == 0xfffe || c == 0xffff ? ' ' : c);
    }

    g_autofree char *escaped = g_markup_escape_text(clean->str, -1);

    fputs(escaped, out);
}

static char *bundle_title(const struct topology *topology, const struct picture *picture,
                          const struct picture_bundle *bundle)
{
    GString *title = g_string_new(NULL);

    if (bundle->cable_count == 1) {
        g_autofree char *near = topology_port_name(topology, bundle->port);
        g_autofree char *far = topology_port_name(topology, topology->ports[bundle->port].peer);

        g_string_printf(title, "%s to %s", near, far);
    } else {
        g_string_printf(title, "%s to %s, %u cables", picture_box(picture, bundle->lower)->label,
                        picture_box(picture, bundle->upper)->label, bundle->cable_count);
    }
    g_string_append_printf(title, ", %ux%s", bundle->slowest.lanes, link_speed_name(bundle->slowest.speed));
    if (link_rate_bits_per_s(bundle->slowest) != link_rate_bits_per_s(bundle->fastest))
        g_string_append_printf(title, " to %ux%s", bundle->fastest.lanes,
                               link_speed_name(bundle->fastest.speed));
    return g_string_free(title, false);
}

static void write_path(FILE *out, const struct picture_box *lower, const struct picture_box *upper)
{
    bool level = lower->tier == upper->tier;
    double side = level ? 1 : -1;
    struct point from = {lower->centre.x + lower->up.x, lower->centre.y + lower->up.y};
    struct point to = {upper->centre.x + side * upper->up.x, upper->centre.y + side * upper->up.y};

    fprintf(out, "M%ld %ld", lround(from.x), lround(from.y));
    if (level) {
        double arch =
            MIN(ARCH_HEIGHT, hypot(to.x - from.x, to.y - from.y) / 2) / hypot(lower->up.x, lower->up.y) / 2;

        fprintf(out, "Q%ld %ld", lround((from.x + to.x) / 2 + (lower->up.x + upper->up.x) * arch),
                lround((from.y + to.y) / 2 + (lower->up.y + upper->up.y) * arch));
    }
    fprintf(out, " %ld %ld", lround(to.x), lround(to.y));
}

/* Returns whether any is slower than the fastest. */
static bool write_bundles(const struct topology *topology, const struct picture *picture, FILE *out)
{
    const struct picture_bundle *bundles = (const void *)picture->bundles->data;
    uint64_t fastest = 0;
    bool any_slow = false;

    for (uint32_t i = 0; i < picture->bundles->len; i++)
        fastest = MAX(fastest, link_rate_bits_per_s(bundles[i].fastest));
    fprintf(out, "<g fill=\"none\" stroke=\"#52677d\" stroke-opacity=\"%s\">\n",
            picture->bundles->len < MANY_BUNDLES ? "0.8" : "0.3");
    for (uint32_t i = 0; i < picture->bundles->len; i++) {
        g_autofree char *title = bundle_title(topology, picture, &bundles[i]);
        bool slow = link_rate_bits_per_s(bundles[i].slowest) < fastest;

        any_slow |= slow;
        fputs("<path d=\"", out);
        write_path(out, picture_box(picture, bundles[i].lower), picture_box(picture, bundles[i].upper));
        fprintf(out, "\" stroke-width=\"%u\"%s><title>", (g_bit_storage(bundles[i].cable_count) + 2) / 2,
                slow ? " stroke=\"#c2570c\" stroke-opacity=\"0.9\" stroke-dasharray=\"5 3\"" : "");
        write_text(out, title);
        fputs("</title></path>\n", out);
    }
    fputs("</g>\n", out);
    return any_slow;
}

static void write_box(const struct topology *topology, const struct picture_box *box, FILE *out)
{
    const struct topo_node *first = &topology->nodes[box->first_node];
    g_autofree char *title = box->node_count == 1
                                 ? g_strdup_printf("%s: %s", first->name, first->description)
                                 : g_strdup_printf("%u nodes, from %s to %s", box->node_count, first->name,
                                                   topology->nodes[box->last_node].name);

    fprintf(out, "<g transform=\"translate(%ld %ld) rotate(%ld)\"><title>", lround(box->centre.x),
            lround(box->centre.y), lround(box->degrees));
    write_text(out, title);
    fprintf(
        out,
        "</title><rect x=\"%ld\" y=\"%d\" width=\"%ld\" height=\"%d\" stroke=\"#52677d\" %s/><text y=\"4\">",
        lround(-box->width / 2), -PICTURE_BOX_HEIGHT / 2, lround(box->width), PICTURE_BOX_HEIGHT,
        box->tier ? "rx=\"2\" fill=\"#d7e6f7\"" : "rx=\"9\" fill=\"#e4f2dc\"");
    write_text(out, box->label);
    fputs("</text></g>\n", out);
}

void topology_write_svg(const struct topology *topology, FILE *out)
{
    struct picture *picture = picture_new(topology);
    struct topology_counts counts = topology_count(topology);
    long width = lround(MAX(picture->size.x, MIN_WIDTH)),
         height = lround(picture->size.y) + 2 * LEGEND_HEIGHT;
    long middle = lround(picture->size.x / 2), left = middle - width / 2;

    fprintf(
        out,
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%ld\" height=\"%ld\" viewBox=\"%ld 0 %ld %ld\" "
        "font-family=\"monospace\" font-size=\"11\" text-anchor=\"middle\">\n"
        "<rect x=\"%ld\" width=\"%ld\" height=\"%ld\" fill=\"white\"/>\n",
        width, height, left, width, height, left, width, height);

    bool any_slow = write_bundles(topology, picture, out);

    for (uint32_t i = 0; i < picture->boxes->len; i++)
        write_box(topology, picture_box(picture, i), out);
    fprintf(out, "<text x=\"%ld\" y=\"%ld\">hosts: %u, adapters: %u, switches: %u, links: %u</text>\n",
            middle, height - 3 * LEGEND_HEIGHT / 2, topology->host_count, counts.adapters, counts.switches,
            counts.links);
    if (any_slow)
        fprintf(out,
                "<text x=\"%ld\" y=\"%ld\" fill=\"#c2570c\">dashed: slower than the fastest link</text>\n",
                middle, height - LEGEND_HEIGHT / 2);
    fputs("</svg>\n", out);
    picture_free(picture);
}
