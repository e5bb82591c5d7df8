/* Between the tree's layout, its attributes and the service that keeps them fresh. */
#pragma once

#include "emu/kernel/hosts.h"

struct attribute;

/* Returns the text, to be freed, without its newline. nullptr makes the reader fail with EINVAL. */
typedef char *attribute_show(const struct attribute *attribute);

struct attribute {
    uint64_t inode;
    char *path; /* In the tree, whose folder is `root`. */
    int root;
    attribute_show *show; /* nullptr if it never changes, and is `text`. */
    char *text;
    struct emu *emu;
    uint32_t port;
    unsigned index;
};

struct attribute_kind {
    const char *name;
    attribute_show *show;
    unsigned index;
};

/* Each ends with a nullptr name. An adapter's attributes take any port of it. */
extern const struct attribute_kind adapter_attributes[], port_attributes[], counter_attributes[],
    netdev_attributes[];
attribute_show show_gid, show_gid_type, show_gid_netdev, show_pkey;

/* One host's tree. */
struct tree {
    struct emu *emu;
    GHashTable *attributes; /* By inode; shared by all trees. */
    uint32_t host;
    int root;
    int error; /* The first negative errno in making it. */
};

void tree_build(struct tree *tree);

/* Adds or removes the names by which programs find the host's Nth adapter, as it is present or not. */
void tree_publish_adapter(struct tree *tree, unsigned adapter);

/* As openat(). Inside another run, that one's preload would take the file for one of its own devices. */
int tree_open(int root, const char *path, int flags, mode_t mode);
