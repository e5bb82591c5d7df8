/*
 * Where things stand in a drawing of a topology. A large fabric is folded until it can be read: a switch's
 * hosts into one box, then a chassis, then switches that are cabled alike. A general graph layout takes
 * minutes at these sizes, and hides the tiers.
 */
#pragma once

#include "fabric/topology/topology.h"

enum {
    PICTURE_BOX_HEIGHT = 20,
    PICTURE_CHARACTER_WIDTH = 7,
    PICTURE_MAX_LABEL_CHARACTERS = 40,
};

struct point {
    double x, y;
};

struct picture_box {
    char *label;
    uint32_t first_node, last_node; /* By name. */
    uint32_t node_count;
    uint32_t tier; /* 0 for hosts; for a switch, its distance from the nearest host. */
    struct point centre;
    struct point up; /* From the centre to where cables leave for higher tiers. */
    double width;    /* Along the label. */
    double degrees;  /* By which it is turned. */
};

/* All the cables between two boxes. */
struct picture_bundle {
    uint32_t lower, upper;
    uint32_t cable_count;
    struct link_rate slowest, fastest;
    uint32_t port; /* An end of the first cable. */
};

struct picture {
    GArray *boxes, *bundles;
    uint32_t *box_of_node;
    struct point size;
};

struct picture *picture_new(const struct topology *topology);
void picture_free(struct picture *picture);

static inline struct picture_box *picture_box(const struct picture *picture, uint32_t box)
{
    return &g_array_index(picture->boxes, struct picture_box, box);
}

/* The second half of picture_new(): sets the size, and the place of each box. */
void picture_lay_out(struct picture *picture);
