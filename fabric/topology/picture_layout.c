/* Places boxes: in rows with the hosts at the bottom or, where most switches are cabled to their like, in
 * rings. */
#include "fabric/topology/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    MARGIN = 20,
    GAP = 8,
    PITCH = PICTURE_BOX_HEIGHT + GAP,
    MAX_LEVEL_ROW_WIDTH = 1200, /* A wider row has its boxes turned upright. */
    MIN_RING_SWITCHES = 3,
};

struct place {
    struct picture_box *box;
    double pull; /* For hosts, the sum of the ranks of their switches. */
    uint32_t pulls;
};

struct row {
    struct place *places;
    uint32_t count;
    double box_width;
};

static int compare_places(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    double a_pull = a->pull / MAX(a->pulls, 1), b_pull = b->pull / MAX(b->pulls, 1);

    if (a->box->tier != b->box->tier)
        return a->box->tier < b->box->tier ? -1 : 1;
    if (a_pull != b_pull)
        return a_pull < b_pull ? -1 : 1;

    int order = strverscmp(a->box->label, b->box->label);

    return order ? order : (a->box > b->box) - (a->box < b->box);
}

/* By tier; then switches by name, and hosts under their switches. */
static struct place *sort_boxes(struct picture *picture)
{
    uint32_t count = picture->boxes->len;
    struct place *places = g_new(struct place, count);
    g_autofree uint32_t *rank = g_new(uint32_t, count);

    for (uint32_t i = 0; i < count; i++)
        places[i] = (struct place){picture_box(picture, i)};
    qsort(places, count, sizeof(*places), compare_places);
    for (uint32_t i = 0; i < count; i++)
        rank[places[i].box - picture_box(picture, 0)] = i;
    for (uint32_t i = 0; i < picture->bundles->len; i++) {
        const struct picture_bundle *bundle = &g_array_index(picture->bundles, struct picture_bundle, i);
        struct place *lower = &places[rank[bundle->lower]];

        if (lower->box->tier == 0 && picture_box(picture, bundle->upper)->tier > 0) {
            lower->pull += rank[bundle->upper];
            lower->pulls++;
        }
    }
    qsort(places, count, sizeof(*places), compare_places);
    return places;
}

static GArray *form_rows(struct place *places, uint32_t count)
{
    GArray *rows = g_array_new(false, true, sizeof(struct row));

    for (uint32_t i = 0; i < count; i++) {
        if (i == 0 || places[i].box->tier != places[i - 1].box->tier)
            g_array_set_size(rows, rows->len + 1);

        struct row *row = &g_array_index(rows, struct row, rows->len - 1);
        double width = (double)g_utf8_strlen(places[i].box->label, -1) * PICTURE_CHARACTER_WIDTH + 2 * GAP;

        if (row->count++ == 0)
            row->places = &places[i];
        row->box_width = MAX(row->box_width, width);
    }
    return rows;
}

static bool is_upright(const struct row *row)
{
    return row->count * (row->box_width + GAP) > MAX_LEVEL_ROW_WIDTH;
}

static void lay_out_rows(struct picture *picture, const struct row *rows, uint32_t count)
{
    double width = 0, top = MARGIN;

    for (uint32_t r = 0; r < count; r++)
        width = MAX(width, rows[r].count * (is_upright(&rows[r]) ? PITCH : rows[r].box_width + GAP));
    top += MARGIN; /* Room for cables within the top row, which arch over it. */
    for (uint32_t r = count; r-- > 0;) {
        const struct row *row = &rows[r];
        double height = is_upright(row) ? row->box_width : PICTURE_BOX_HEIGHT;

        for (uint32_t i = 0; i < row->count; i++) {
            struct picture_box *box = row->places[i].box;

            box->width = row->box_width;
            box->degrees = is_upright(row) ? -90 : 0;
            box->centre = (struct point){MARGIN + width * (i + 0.5) / row->count, top + height / 2};
            box->up = (struct point){0, -height / 2};
        }
        top += height + (r ? CLAMP(width / 8, 60, 240) : MARGIN);
    }
    picture->size = (struct point){width + 2 * MARGIN, top};
}

/* The highest tier is innermost. */
static void lay_out_rings(struct picture *picture, const struct row *rows, uint32_t count)
{
    double radius = 4 * MARGIN;

    for (uint32_t r = count; r-- > 0;) {
        const struct row *row = &rows[r];

        radius = MAX(radius, row->count * PITCH / (2 * G_PI)) + row->box_width / 2;
        for (uint32_t i = 0; i < row->count; i++) {
            struct picture_box *box = row->places[i].box;
            double angle = 2 * G_PI * (i + 0.5) / row->count - G_PI / 2, x = cos(angle), y = sin(angle);

            box->width = row->box_width;
            box->degrees = angle * 180 / G_PI - (x < 0 ? 180 : 0);
            box->centre = (struct point){radius * x, radius * y};
            box->up = (struct point){-x * box->width / 2, -y * box->width / 2};
        }
        radius += row->box_width / 2 + 2 * MARGIN;
    }
    for (uint32_t i = 0; i < picture->boxes->len; i++) {
        picture_box(picture, i)->centre.x += radius;
        picture_box(picture, i)->centre.y += radius;
    }
    picture->size = (struct point){2 * radius, 2 * radius};
}

static bool is_flat(const struct picture *picture)
{
    uint32_t level = 0, rising = 0;

    for (uint32_t i = 0; i < picture->bundles->len; i++) {
        const struct picture_bundle *bundle = &g_array_index(picture->bundles, struct picture_bundle, i);
        uint32_t tier = picture_box(picture, bundle->lower)->tier;

        if (tier > 0 && tier == picture_box(picture, bundle->upper)->tier)
            level++;
        else if (tier > 0)
            rising++;
    }
    return level >= MIN_RING_SWITCHES && level > rising;
}

void picture_lay_out(struct picture *picture)
{
    g_autofree struct place *places = sort_boxes(picture);
    g_autoptr(GArray) rows = form_rows(places, picture->boxes->len);

    (is_flat(picture) ? lay_out_rings : lay_out_rows)(picture, (const void *)rows->data, rows->len);
}
