/* The layout of one host's tree. Paths here are from its root, which stands for /. */
#include "emu/kernel/shared/adapter.h"
#include "emu/kernel/shared/host_calls.h"
#include "emu/kernel/shared/netdev.h"
#include "emu/kernel/sysfs_private.h"
#include "fabric/base/memory_file.h"
#include "fabric/base/rng.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/pci_regs.h>
#include <rdma/ib_user_mad.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_cm.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PCI_VENDOR 0x15b3
#define PCI_CLASS 0x0207
#define PCI_DRIVER "sys/bus/pci/drivers/mlx5_core"
#define RDMA_CM_FOLDER "sys/devices/virtual/misc/rdma_cm"

static void check(struct tree *tree, bool done)
{
    if (!done && !tree->error)
        tree->error = -errno;
}

static void make_parents(struct tree *tree, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);

    if (mkdirat(tree->root, parent, 0755) != 0 && errno == ENOENT && strchr(parent, '/')) {
        make_parents(tree, parent);
        mkdirat(tree->root, parent, 0755);
    }
}

int tree_open(int root, const char *path, int flags, mode_t mode)
{
    return (int)syscall(SYS_openat, root, path, flags | O_CLOEXEC, mode);
}

static int create(struct tree *tree, const char *path, mode_t mode)
{
    int fd = tree_open(tree->root, path, O_WRONLY | O_CREAT, mode & ALLPERMS);

    if (fd < 0) {
        make_parents(tree, path);
        fd = tree_open(tree->root, path, O_WRONLY | O_CREAT, mode & ALLPERMS);
    }
    check(tree, fd >= 0);
    return fd;
}

/* Takes `path`, and the attribute's text. */
static void add_file(struct tree *tree, char *path, struct attribute attribute)
{
    struct stat status = {};
    int fd = create(tree, path, ATTRIBUTE_MODE);

    if (fd >= 0) {
        check(tree, fstat(fd, &status) == 0);
        close(fd);
    }
    attribute.inode = status.st_ino;
    attribute.path = path;
    attribute.root = tree->root;
    attribute.emu = tree->emu;
    struct attribute *kept = g_memdup2(&attribute, sizeof(attribute));
    g_hash_table_replace(tree->attributes, &kept->inode, kept);
}

[[gnu::format(printf, 4, 5)]]
static void add_text(struct tree *tree, const char *folder, const char *name, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    add_file(tree, g_build_filename(folder, name, nullptr),
             (struct attribute){.text = g_strdup_vprintf(format, arguments)});
    va_end(arguments);
}

static void add_attributes(struct tree *tree, const char *folder, const struct attribute_kind *kind,
                           uint32_t port)
{
    for (; kind->name; kind++)
        add_file(tree, g_build_filename(folder, kind->name, nullptr),
                 (struct attribute){.show = kind->show, .port = port, .index = kind->index});
}

static void add_table(struct tree *tree, const char *folder, const char *name, attribute_show *show,
                      uint32_t port, unsigned entries)
{
    for (unsigned index = 0; index < entries; index++)
        add_file(tree, g_strdup_printf("%s/%s/%u", folder, name, index),
                 (struct attribute){.show = show, .port = port, .index = index});
}

/* Relative, as sysfs has them, so that they stay inside the tree. */
static void add_link(struct tree *tree, const char *folder, const char *name, const char *target)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);
    g_autoptr(GString) relative = g_string_new(nullptr);
    size_t shared = 0;

    for (size_t i = 0; path[i] && path[i] == target[i]; i++)
        if (path[i] == '/')
            shared = i + 1;
    for (const char *slash = path + shared; (slash = strchr(slash, '/')); slash++)
        g_string_append(relative, "../");
    g_string_append(relative, target + shared);
    make_parents(tree, path);
    check(tree, symlinkat(relative->str, tree->root, path) == 0 || errno == EEXIST);
}

static void remove_entry(struct tree *tree, const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, nullptr);

    unlinkat(tree->root, path, 0);
}

/* Links `target` into `folder` under its own last name, or takes it out. */
static void publish(struct tree *tree, const char *folder, const char *target, bool present)
{
    const char *name = strrchr(target, '/') + 1;

    if (present)
        add_link(tree, folder, name, target);
    else
        remove_entry(tree, folder, name);
}

static void publish_device(struct tree *tree, const char *folder, dev_t number, bool present)
{
    g_autofree char *node = g_strconcat("dev/infiniband", strrchr(folder, '/'), nullptr);
    g_autofree char *numbers = g_strdup_printf("%u:%u", major(number), minor(number));

    if (!present) {
        unlinkat(tree->root, node, 0);
        remove_entry(tree, "dev/char", numbers);
        remove_entry(tree, "sys/dev/char", numbers);
        return;
    }
    int fd = create(tree, node, DEVICE_MODE);
    if (fd >= 0) {
        check(tree, memory_file_resize(fd, (off_t)number) == 0);
        close(fd);
    }
    add_link(tree, "dev/char", numbers, node);
    add_link(tree, "sys/dev/char", numbers, folder);
}

static const struct topo_node *adapter_node(const struct tree *tree, unsigned adapter)
{
    const struct topology *topology = tree->emu->topology;

    return &topology->nodes[topology->hosts[tree->host].adapters[adapter]];
}

static char *pci_folder(unsigned adapter)
{
    return g_strdup_printf("sys/devices/pci" PCI_DOMAIN ":00/" PCI_DOMAIN ":%02x:%02x.0", adapter % 255 + 1,
                           adapter / 255);
}

static char *ibdev_folder(const char *pci, unsigned adapter)
{
    return g_strdup_printf("%s/infiniband/mlx5_%u", pci, adapter);
}

/* One of an adapter's character devices. */
struct character_device {
    const char *class_name;
    char *folder;
    dev_t number;
    unsigned port_number; /* 0 for uverbs. */
};

/* The adapter has uverbs, and then umad and issm for each port. The caller frees `folder`. */
static bool describe_device(const struct tree *tree, unsigned adapter, unsigned nth,
                            struct character_device *device)
{
    static const char *const names[] = {
        [DEVICE_UMAD] = "umad", [DEVICE_ISSM] = "issm", [DEVICE_UVERBS] = "uverbs"};
    enum device_kind kind = nth == 0 ? DEVICE_UVERBS : nth % 2 ? DEVICE_UMAD : DEVICE_ISSM;
    unsigned port_number = (nth + 1) / 2, index = nth ? port_number - 1 : adapter;
    g_autofree char *pci = pci_folder(adapter);

    if (port_number > adapter_node(tree, adapter)->port_count)
        return false;
    for (unsigned earlier = 0; nth && earlier < adapter; earlier++)
        index += adapter_node(tree, earlier)->port_count;
    device->class_name = nth ? "infiniband_mad" : "infiniband_verbs";
    device->folder = g_strdup_printf("%s/%s/%s%u", pci, device->class_name, names[kind], index);
    device->number = device_number(kind, index);
    device->port_number = port_number;
    return true;
}

void tree_publish_adapter(struct tree *tree, unsigned adapter)
{
    uint32_t node = tree->emu->topology->hosts[tree->host].adapters[adapter];
    bool present = !fabric_node(&tree->emu->arena, node)->removed;
    g_autofree char *pci = pci_folder(adapter);
    g_autofree char *ibdev = ibdev_folder(pci, adapter);
    struct character_device device;

    publish(tree, "sys/class/infiniband", ibdev, present);
    publish(tree, "sys/bus/pci/devices", pci, present);
    publish(tree, PCI_DRIVER, pci, present);
    for (unsigned nth = 0; describe_device(tree, adapter, nth, &device); nth++) {
        g_autofree char *class_folder = g_strconcat("sys/class/", device.class_name, nullptr);

        publish(tree, class_folder, device.folder, present);
        publish_device(tree, device.folder, device.number, present);
        g_free(device.folder);
    }
}

/* As much of the configuration space as Linux shows to a user who is not root. */
static void add_pci_header(struct tree *tree, const char *pci)
{
    const uint16_t header[PCI_STD_HEADER_SIZEOF / 2] = {
        [PCI_VENDOR_ID / 2] = htole16(PCI_VENDOR),
        [PCI_DEVICE_ID / 2] = htole16(ADAPTER_PART_ID),
        [PCI_COMMAND / 2] = htole16(PCI_COMMAND_MEMORY | PCI_COMMAND_MASTER),
        [PCI_CLASS_DEVICE / 2] = htole16(PCI_CLASS),
        [PCI_SUBSYSTEM_VENDOR_ID / 2] = htole16(PCI_VENDOR),
    };
    g_autofree char *path = g_build_filename(pci, "config", nullptr);
    int fd = create(tree, path, 0400);

    if (fd >= 0) {
        check(tree, write(fd, header, sizeof(header)) == sizeof(header));
        close(fd);
    }
}

static void add_pci_device(struct tree *tree, const char *pci)
{
    static const char *const fixed[][2] = {
        {"vendor", G_STRINGIFY(PCI_VENDOR)},
        {"subsystem_vendor", G_STRINGIFY(PCI_VENDOR)},
        {"subsystem_device", "0x0000"},
        {"class", G_STRINGIFY(PCI_CLASS) "00"},
        {"irq", "0"},
        {"resource", "0x0000000000000000 0x0000000000000000 0x0000000000000000"},
        {"revision", "0x00"},
        {"numa_node", "-1"},
        {"current_link_speed", "8.0 GT/s PCIe"},
        {"max_link_speed", "8.0 GT/s PCIe"},
        {"current_link_width", "16"},
        {"max_link_width", "16"},
        /* Without netlink, this is what makes libibverbs choose the rxe provider. */
        {"modalias", "rdma_device:Nrxe"},
    };
    unsigned cpus = (unsigned)sysconf(_SC_NPROCESSORS_CONF);
    g_autoptr(GString) mask = g_string_new(nullptr);

    for (size_t i = 0; i < G_N_ELEMENTS(fixed); i++)
        add_text(tree, pci, fixed[i][0], "%s", fixed[i][1]);
    g_string_printf(mask, "%x", UINT32_MAX >> (31 - (cpus - 1) % 32));
    for (unsigned word = 0; word < (cpus - 1) / 32; word++)
        g_string_append(mask, ",ffffffff");
    add_text(tree, pci, "local_cpus", "%s", mask->str);
    add_text(tree, pci, "local_cpulist", "0-%u", cpus - 1);
    add_text(tree, pci, "device", "%#06x", ADAPTER_PART_ID);
    add_text(tree, pci, "uevent", "DRIVER=mlx5_core\nPCI_CLASS=%X00\nPCI_ID=%04X:%04X\nPCI_SLOT_NAME=%s",
             PCI_CLASS, PCI_VENDOR, ADAPTER_PART_ID, strrchr(pci, '/') + 1);
    add_pci_header(tree, pci);
    add_link(tree, pci, "driver", PCI_DRIVER);
    add_link(tree, pci, "subsystem", "sys/bus/pci");
}

static void add_port(struct tree *tree, const char *ibdev, uint32_t port)
{
    g_autofree char *folder = g_strdup_printf("%s/ports/%u", ibdev, tree->emu->topology->ports[port].number);
    g_autofree char *counters = g_build_filename(folder, "counters", nullptr);

    add_attributes(tree, folder, port_attributes, port);
    add_attributes(tree, counters, counter_attributes, port);
    add_table(tree, folder, "gids", show_gid, port, PORT_GIDS);
    add_table(tree, folder, "gid_attrs/types", show_gid_type, port, PORT_GIDS);
    add_table(tree, folder, "gid_attrs/ndevs", show_gid_netdev, port, PORT_GIDS);
    add_table(tree, folder, "pkeys", show_pkey, port, tree->emu->options.fabric.roce ? 1 : PORT_PKEYS);
}

static void add_adapter(struct tree *tree, unsigned adapter)
{
    const struct topo_node *node = adapter_node(tree, adapter);
    g_autofree char *pci = pci_folder(adapter);
    g_autofree char *ibdev = ibdev_folder(pci, adapter);
    struct character_device device;

    add_pci_device(tree, pci);
    add_attributes(tree, ibdev, adapter_attributes, node->first_port + 1);
    add_text(tree, ibdev, "node_type", "1: CA");
    add_text(tree, ibdev, "hca_type", "MT4119");
    add_text(tree, ibdev, "hw_rev", "0x0");
    add_text(tree, ibdev, "fw_ver", ADAPTER_FIRMWARE);
    add_text(tree, ibdev, "board_id", "Fauxband");
    add_text(tree, ibdev, "uevent", "NAME=mlx5_%u", adapter);
    add_link(tree, ibdev, "device", pci);
    add_link(tree, ibdev, "subsystem", "sys/class/infiniband");
    for (unsigned number = 1; number <= node->port_count; number++)
        add_port(tree, ibdev, node->first_port + number);

    for (unsigned nth = 0; describe_device(tree, adapter, nth, &device); nth++) {
        add_text(tree, device.folder, "dev", "%u:%u", major(device.number), minor(device.number));
        add_text(tree, device.folder, "ibdev", "mlx5_%u", adapter);
        if (device.port_number)
            add_text(tree, device.folder, "port", "%u", device.port_number);
        else
            add_text(tree, device.folder, "abi_version", "%d", ADAPTER_PROVIDER_ABI);
        add_link(tree, device.folder, "device", pci);
        g_free(device.folder);
    }
    tree_publish_adapter(tree, adapter);
}

static void add_netdev(struct tree *tree, const struct netdev *netdev)
{
    const struct host_interface *interface = netdev->interface;
    g_autofree char *parent = interface ? pci_folder(interface->adapter) : g_strdup("sys/devices/virtual");
    g_autofree char *folder = g_build_filename(parent, "net", netdev->name, nullptr);
    g_autoptr(GString) address = g_string_new(nullptr);

    for (unsigned i = 0; i < netdev->hardware_bytes; i++)
        g_string_append_printf(address, "%s%02x", i ? ":" : "", netdev->hardware[i]);
    add_text(tree, folder, "address", "%s", address->str);
    add_text(tree, folder, "addr_len", "%u", netdev->hardware_bytes);
    add_text(tree, folder, "type", "%u", netdev->type);
    add_text(tree, folder, "mtu", "%u", netdev->mtu_bytes);
    add_text(tree, folder, "ifindex", "%u", netdev->index);
    add_text(tree, folder, "iflink", "%u", netdev->index);
    add_text(tree, folder, "flags", "0x%x", netdev->flags & ~IFF_RUNNING);
    add_text(tree, folder, "tx_queue_len", "%d", NETDEV_QUEUE_PACKETS);
    add_text(tree, folder, "dev_id", "0x%x", interface ? interface->port_number - 1 : 0);
    add_text(tree, folder, "dev_port", "%u", interface ? interface->port_number - 1 : 0);
    add_text(tree, folder, "uevent", "INTERFACE=%s\nIFINDEX=%u", netdev->name, netdev->index);
    add_link(tree, folder, "subsystem", "sys/class/net");
    publish(tree, "sys/class/net", folder, true);
    if (!interface) {
        add_text(tree, folder, "operstate", "unknown");
        add_text(tree, folder, "carrier", "1");
        return;
    }
    add_attributes(tree, folder, netdev_attributes, interface->port);
    add_text(tree, folder, "duplex", "full");
    add_link(tree, folder, "device", parent);
    if (netdev->type == ARPHRD_INFINIBAND) {
        add_text(tree, folder, "mode", "datagram");
        add_text(tree, folder, "pkey", "0xffff");
    }
}

static void add_network(struct tree *tree)
{
    g_autoptr(GString) routes =
        g_string_new("Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT");
    g_autoptr(GString) traffic =
        g_string_new("Inter-|   Receive                                                |  Transmit\n"
                     " face |bytes    packets errs drop fifo frame compressed multicast"
                     "|bytes    packets errs drop fifo colls carrier compressed");
    struct netdev netdev;

    for (unsigned index = LOOPBACK_IFINDEX;
         netdev_describe(hosts_table(tree->emu->hosts), tree->host, index, &netdev); index++) {
        add_netdev(tree, &netdev);
        g_string_append_printf(traffic, "\n%6s: 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0", netdev.name);
        if (netdev.interface)
            g_string_append_printf(routes, "\n%s\t%08X\t00000000\t0001\t0\t0\t0\t%08X\t0\t0\t0", netdev.name,
                                   htonl(netdev.address & netdev.netmask), htonl(netdev.netmask));
    }
    add_text(tree, "proc/net", "route", "%s", routes->str);
    add_text(tree, "proc/net", "dev", "%s", traffic->str);
    add_text(tree, "proc/net", "if_inet6", "%s", "");
}

static void add_identity(struct tree *tree)
{
    const struct host_table *table = hosts_table(tree->emu->hosts);
    struct rng rng = rng_stream(tree->emu->options.fabric.seed, "boot_id", host_address(table, tree->host));
    uint64_t high = rng_next(&rng), low = rng_next(&rng);

    add_text(tree, "proc/sys/kernel/random", "boot_id", "%08x-%04x-4%03x-8%03x-%012" PRIx64,
             (uint32_t)(high >> 32), (uint16_t)(high >> 16), (unsigned)high & 0xfff, (unsigned)(low >> 52),
             low & UINT64_MAX >> 16);
    add_text(tree, "proc/sys/kernel", "hostname", "%s", table->hosts[tree->host].name);
    add_text(tree, "etc", "hostname", "%s", table->hosts[tree->host].name);
    /* opensm will not start without its log, and the machine's belongs to root. */
    close(create(tree, "var/log/opensm.log", 0600));
}

/* So that a listing of `folder` has the machine's entries, beside those of ours that start with `prefix`. */
static void link_machine_entries(struct tree *tree, const char *folder, const char *prefix)
{
    g_autoptr(GDir) entries = g_dir_open(folder, 0, nullptr);

    for (const char *name; entries && (name = g_dir_read_name(entries));) {
        g_autofree char *real = g_build_filename(folder, name, nullptr);

        if (!g_str_has_prefix(name, prefix))
            check(tree, symlinkat(real, tree->root, real + 1) == 0 || errno == EEXIST);
    }
}

void tree_build(struct tree *tree)
{
    static const char *const modules[] = {
        "sys/module/ib_core", "sys/module/ib_umad", "sys/module/ib_uverbs", "sys/module/mlx5_core",
        "sys/module/mlx5_ib", "sys/module/rdma_cm", "sys/module/rdma_ucm"};
    dev_t rdma_cm = device_number(DEVICE_RDMA_CM, 0);

    add_identity(tree);
    add_network(tree);
    for (size_t i = 0; i < G_N_ELEMENTS(modules); i++)
        add_text(tree, modules[i], "initstate", "live");
    add_link(tree, PCI_DRIVER, "module", "sys/module/mlx5_core");
    make_parents(tree, "sys/class/infiniband/");
    make_parents(tree, "sys/bus/pci/devices/");
    add_text(tree, "sys/class/infiniband_verbs", "abi_version", "%d", IB_USER_VERBS_ABI_VERSION);
    add_text(tree, "sys/class/infiniband_mad", "abi_version", "%d", IB_USER_MAD_ABI_VERSION);
    add_text(tree, RDMA_CM_FOLDER, "abi_version", "%d", RDMA_USER_CM_ABI_VERSION);
    add_text(tree, RDMA_CM_FOLDER, "dev", "%u:%u", major(rdma_cm), minor(rdma_cm));
    publish(tree, "sys/class/misc", RDMA_CM_FOLDER, true);
    publish_device(tree, RDMA_CM_FOLDER, rdma_cm, true);
    for (unsigned adapter = 0; adapter < tree->emu->topology->hosts[tree->host].adapter_count; adapter++)
        add_adapter(tree, adapter);
    link_machine_entries(tree, "/sys/class", "infiniband");
    link_machine_entries(tree, "/sys/bus/pci/devices", PCI_DOMAIN ":");
}
