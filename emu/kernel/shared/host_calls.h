/* What the preload and the server agree on about a host's files and sockets. */
#pragma once

#include <stdint.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

/* In the run's folder: links to the two libraries, and a line for each program that we cannot attach to. */
#define RUN_PRELOAD "libfauxband-preload.so"
#define RUN_CORE "libfauxband-guest.so"
#define RUN_UNATTACHED "unattached"
/* Followed by a host's index: the root of the files that it sees in place of the machine's. */
#define RUN_TREE "host"

#define CORE_NOTE "FauxbandGuestV1"
#define PCI_DOMAIN "fb00"

enum net_op {
    NET_LISTENING,
    NET_TUNNEL, /* Takes a struct net_tunnel. Repeat it while it gives EAGAIN; after 0, connect. */
};

/* A TCP connection to a host in another part, in host byte order. */
struct net_tunnel {
    uint32_t from, to, port;
};

enum sysfs_op {
    SYSFS_BUILD,   /* Makes the caller's tree, unless it is there. */
    SYSFS_REFRESH, /* Takes a uint64_t, an attribute's inode number, and rewrites that file. */
};

/*
 * A file's mode tells the preload what it is, by whatever path it was reached. Making device nodes takes
 * privilege, so a regular file stands for each, with the device number as its size.
 */
enum {
    ATTRIBUTE_MODE = S_IFREG | 0444,
    ATTRIBUTE_BUSY_MODE = S_IFREG | S_ISVTX | 0644, /* While the server opens it for writing. */
    DEVICE_MODE = S_IFREG | S_ISVTX | 0666,
    /* The pipe of a command whose output is passed on line by line. */
    LINE_PIPE_MODE = S_IFIFO | S_ISVTX | 0600,
};

enum device_kind {
    DEVICE_UMAD,
    DEVICE_ISSM,
    DEVICE_UVERBS,
    DEVICE_RDMA_CM,
    DEVICE_KINDS
};

/* Linux's fixed numbers; where they run out it takes a spare major number, and so do we. */
static const struct device_range {
    unsigned major, first_minor, count, spare_major;
} device_ranges[DEVICE_KINDS] = {
    [DEVICE_UMAD] = {231, 0, 64, 508},
    [DEVICE_ISSM] = {231, 64, 64, 509},
    [DEVICE_UVERBS] = {231, 192, 32, 510},
    [DEVICE_RDMA_CM] = {10, 121, 1, 511},
};

static inline dev_t device_number(enum device_kind kind, unsigned index)
{
    const struct device_range *range = &device_ranges[kind];

    return index < range->count ? makedev(range->major, range->first_minor + index)
                                : makedev(range->spare_major, index);
}

/* The inverse. Returns DEVICE_KINDS for a number that is not ours. */
static inline enum device_kind device_from_number(dev_t number, unsigned *index)
{
    enum device_kind kind = 0;

    for (; kind < DEVICE_KINDS; kind++) {
        const struct device_range *range = &device_ranges[kind];

        *index = minor(number) - (major(number) == range->major ? range->first_minor : 0);
        if (device_number(kind, *index) == number)
            break;
    }
    return kind;
}
