/* Draws a picture. Each box and each bundle has a title, which a browser shows under the pointer. */
#include "fabric/base/markup.h"
#include "fabric/topology/picture.h"
#include "fabric/topology/write.h"

#include <math.h>

#define STRUCK "#c81e1e"

enum {
    LEGEND_HEIGHT = 24,
    MIN_WIDTH = 420,
    MANY_BUNDLES = 200, /* From here on they are drawn faint. */
    ARCH_HEIGHT = 60,
};

/* What a run did to the cables of one bundle. */
struct bundle_marks {
    uint64_t sent_bytes; /* By its busiest port. */
    bool struck;
};

static char *bundle_title(const struct topology *topology, const struct picture *picture,
                          const struct picture_bundle *bundle)
{
    GString *title = g_string_new(nullptr);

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

static unsigned bundle_width(const struct picture_bundle *bundle)
{
    return (g_bit_storage(bundle->cable_count) + 2) / 2;
}

/* Returns whether any is slower than the fastest. */
static bool write_bundles(const struct topology *topology, const struct picture *picture, bool faint,
                          FILE *out)
{
    const struct picture_bundle *bundles = (const void *)picture->bundles->data;
    uint64_t fastest = 0;
    bool any_slow = false;

    for (uint32_t i = 0; i < picture->bundles->len; i++)
        fastest = MAX(fastest, link_rate_bits_per_s(bundles[i].fastest));
    fprintf(out, "<g fill=\"none\" stroke=\"#52677d\" stroke-opacity=\"%s\">\n",
            picture->bundles->len < MANY_BUNDLES ? (faint ? "0.2" : "0.8") : (faint ? "0.07" : "0.3"));
    for (uint32_t i = 0; i < picture->bundles->len; i++) {
        g_autofree char *title = bundle_title(topology, picture, &bundles[i]);
        bool slow = !faint && link_rate_bits_per_s(bundles[i].slowest) < fastest;

        any_slow |= slow;
        fputs("<path d=\"", out);
        write_path(out, picture_box(picture, bundles[i].lower), picture_box(picture, bundles[i].upper));
        fprintf(out, "\" stroke-width=\"%u\"%s><title>", bundle_width(&bundles[i]),
                slow ? " stroke=\"#c2570c\" stroke-opacity=\"0.9\" stroke-dasharray=\"5 3\"" : "");
        markup_write(out, title);
        fputs("</title></path>\n", out);
    }
    fputs("</g>\n", out);
    return any_slow;
}

/* There are fewer than 2^16 nodes, and so boxes. */
static void *pair_key(uint32_t box, uint32_t other)
{
    return GUINT_TO_POINTER(MIN(box, other) << 16 | MAX(box, other));
}

/* By bundle. A fault on a cable that is folded into a box goes to that box. */
static struct bundle_marks *fold_marks(const struct topology *topology, const struct picture *picture,
                                       const struct topology_marks *marks, bool *struck_boxes)
{
    const struct picture_bundle *bundles = (const void *)picture->bundles->data;
    struct bundle_marks *folded = g_new0(struct bundle_marks, picture->bundles->len);
    g_autoptr(GHashTable) by_boxes = g_hash_table_new(nullptr, nullptr);

    for (uint32_t i = 0; i < picture->bundles->len; i++)
        g_hash_table_insert(by_boxes, pair_key(bundles[i].lower, bundles[i].upper), &folded[i]);
    for (uint32_t index = 0; index < topology->port_count; index++) {
        const struct topo_port *port = &topology->ports[index];
        uint32_t box = picture->box_of_node[port->node];
        struct bundle_marks *bundle =
            port->peer == TOPO_NONE
                ? nullptr
                : g_hash_table_lookup(by_boxes,
                                      pair_key(box, picture->box_of_node[topology->ports[port->peer].node]));

        struck_boxes[box] |= marks->struck_nodes[port->node] || (!bundle && marks->struck_ports[index]);
        if (bundle) {
            bundle->sent_bytes = MAX(bundle->sent_bytes, marks->sent_bytes[index]);
            bundle->struck |= marks->struck_ports[index];
        }
    }
    return folded;
}

/* Load, and over it the faults. Returns the most that any port sent. */
static uint64_t write_marks(const struct topology *topology, const struct picture *picture,
                            const struct bundle_marks *marks, FILE *out)
{
    const struct picture_bundle *bundles = (const void *)picture->bundles->data;
    uint64_t most = 0;
    uint32_t loaded = 0;

    for (uint32_t i = 0; i < picture->bundles->len; i++) {
        most = MAX(most, marks[i].sent_bytes);
        loaded += marks[i].sent_bytes > 0;
    }
    fputs("<g fill=\"none\">\n", out);
    for (int faults = 0; faults < 2; faults++) {
        for (uint32_t i = 0; i < picture->bundles->len; i++) {
            if (faults ? !marks[i].struck : !marks[i].sent_bytes)
                continue;

            g_autofree char *title = bundle_title(topology, picture, &bundles[i]);
            bool dense = loaded >= MANY_BUNDLES && picture_box(picture, bundles[i].lower)->tier;
            g_autofree char *size = g_format_size(marks[i].sent_bytes);

            fputs("<path d=\"", out);
            write_path(out, picture_box(picture, bundles[i].lower), picture_box(picture, bundles[i].upper));
            if (faults)
                fputs("\" class=\"struck\" stroke=\"" STRUCK "\" stroke-dasharray=\"6 4\"", out);
            else
                fprintf(out, "\" class=\"loaded\" stroke=\"#1558b0\" stroke-opacity=\"%.2f\"",
                        0.15 + 0.85 * (double)marks[i].sent_bytes / (double)most);
            fprintf(out, " stroke-width=\"%u\"><title>",
                    faults  ? bundle_width(&bundles[i]) + 3
                    : dense ? 1
                            : bundle_width(&bundles[i]) + 1);
            markup_write(out, title);
            fprintf(out, ": %s one way%s%s</title></path>\n", size,
                    bundles[i].cable_count > 1 ? " on the busiest" : "",
                    faults ? "; a fault struck here" : "");
        }
    }
    fputs("</g>\n", out);
    return most;
}

static void write_box(const struct topology *topology, const struct picture_box *box, bool struck, FILE *out)
{
    const struct topo_node *first = &topology->nodes[box->first_node];
    g_autofree char *title = box->node_count == 1
                                 ? g_strdup_printf("%s: %s", first->name, first->description)
                                 : g_strdup_printf("%u nodes, from %s to %s", box->node_count, first->name,
                                                   topology->nodes[box->last_node].name);

    fprintf(out, "<g transform=\"translate(%ld %ld) rotate(%ld)\"><title>", lround(box->centre.x),
            lround(box->centre.y), lround(box->degrees));
    markup_write(out, title);
    fprintf(out, "</title><rect x=\"%ld\" y=\"%d\" width=\"%ld\" height=\"%d\" %s %s/><text y=\"4\">",
            lround(-box->width / 2), -PICTURE_BOX_HEIGHT / 2, lround(box->width), PICTURE_BOX_HEIGHT,
            struck ? "class=\"struck\" stroke=\"" STRUCK "\" stroke-width=\"4\"" : "stroke=\"#52677d\"",
            box->tier ? "rx=\"2\" fill=\"#d7e6f7\"" : "rx=\"9\" fill=\"#e4f2dc\"");
    markup_write(out, box->label);
    fputs("</text></g>\n", out);
}

void topology_write_marked_svg(const struct topology *topology, const struct topology_marks *marks, FILE *out)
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

    bool any_slow = write_bundles(topology, picture, marks, out);
    g_autofree bool *struck_boxes = g_new0(bool, picture->boxes->len);

    if (marks) {
        g_autofree struct bundle_marks *folded = fold_marks(topology, picture, marks, struck_boxes);
        g_autofree char *most = g_format_size(write_marks(topology, picture, folded, out));

        fprintf(out,
                "<text x=\"%ld\" y=\"%ld\"><tspan fill=\"#1558b0\">blue: load, darkest at %s</tspan>; "
                "<tspan fill=\"" STRUCK "\">red: faults</tspan></text>\n",
                middle, height - LEGEND_HEIGHT / 2, most);
    }
    for (uint32_t i = 0; i < picture->boxes->len; i++)
        write_box(topology, picture_box(picture, i), struck_boxes[i], out);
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

void topology_write_svg(const struct topology *topology, FILE *out)
{
    topology_write_marked_svg(topology, nullptr, out);
}
