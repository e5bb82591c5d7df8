#include "emu/kernel/sysfs.h"

#include "emu/kernel/shared/host_calls.h"
#include "emu/kernel/sysfs_private.h"
#include "emu/seeded/seeded.h"
#include "emu/server/service.h"
#include "fabric/base/hash.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct sysfs {
    struct service service;
    struct fabric_observer observer;
    struct emu *emu;
    GHashTable *trees; /* By host. */
    GHashTable *attributes;
};

static void tree_free(void *data)
{
    struct tree *tree = data;

    if (tree->root >= 0)
        close(tree->root);
    g_free(tree);
}

static void attribute_free(void *data)
{
    g_free(((struct attribute *)data)->path);
    g_free(((struct attribute *)data)->text);
    g_free(data);
}

static int build(struct sysfs *sysfs, uint32_t host)
{
    struct tree *tree = g_hash_table_lookup(sysfs->trees, GUINT_TO_POINTER(host));

    if (tree)
        return tree->error;

    /* Guests take the tree for complete once it has its name. */
    g_autofree char *path = g_strdup_printf("%s/" RUN_TREE "%u", sysfs->emu->options.folder, host);
    g_autofree char *draft = g_strconcat(path, ".new", nullptr);
    mkdir(draft, 0755);
    tree = g_new(struct tree, 1);
    *tree = (struct tree){sysfs->emu, sysfs->attributes, host, open(draft, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    g_hash_table_insert(sysfs->trees, GUINT_TO_POINTER(host), tree);
    mode_t mask = umask(0);
    tree_build(tree);
    umask(mask);
    if (!tree->error && rename(draft, path))
        tree->error = -errno;
    if (tree->error)
        journal_add(sysfs->emu->journal, JOURNAL_NOTE, host, 0, "cannot make %s, so %s has no adapters: %s",
                    path, sysfs->emu->topology->hosts[host].name, g_strerror(-tree->error));
    return tree->error;
}

static bool holds(const struct attribute *attribute, const char *text)
{
    char old[4096];
    int fd = tree_open(attribute->root, attribute->path, O_RDONLY, 0);

    if (fd < 0)
        return false;
    ssize_t bytes = read(fd, old, sizeof(old));
    close(fd);
    return bytes == (ssize_t)strlen(text) && memcmp(old, text, (size_t)bytes) == 0;
}

/* In place, since the guest has it open already. */
static int rewrite(const struct attribute *attribute, const char *text)
{
    size_t bytes = strlen(text);

    fchmodat(attribute->root, attribute->path, ATTRIBUTE_BUSY_MODE & ALLPERMS, 0);
    int fd = tree_open(attribute->root, attribute->path, O_WRONLY, 0);
    int error = fd < 0 || write(fd, text, bytes) < 0 || ftruncate(fd, (off_t)bytes) ? -errno : 0;
    fchmodat(attribute->root, attribute->path, ATTRIBUTE_MODE & ALLPERMS, 0);
    if (fd >= 0)
        close(fd);
    return error;
}

static int refresh(struct sysfs *sysfs, const uint64_t *inode)
{
    uint64_t real_inode = inode ? seeded_real_inode(sysfs->emu->seeded, *inode) : 0;
    const struct attribute *attribute = g_hash_table_lookup(sysfs->attributes, &real_inode);

    if (!attribute)
        return -ENOENT;
    g_autofree char *value = attribute->show ? attribute->show(attribute) : g_strdup(attribute->text);
    if (!value)
        return -EINVAL;
    g_autofree char *text = g_strconcat(value, value[0] ? "\n" : "", nullptr);
    return holds(attribute, text) ? 0 : rewrite(attribute, text);
}

static int64_t serve(struct service *service, struct request *request)
{
    struct sysfs *sysfs = container_of(service, struct sysfs, service);

    switch ((enum sysfs_op)request->op) {
    case SYSFS_BUILD:
        return build(sysfs, request->caller->process->host);
    case SYSFS_REFRESH:
        return refresh(sysfs, request_input(request, uint64_t));
    }
    return -EINVAL;
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct sysfs *sysfs = container_of(observer, struct sysfs, observer);
    const struct topo_node *node = &sysfs->emu->topology->nodes[sysfs->emu->topology->ports[port].node];
    struct tree *tree = g_hash_table_lookup(sysfs->trees, GUINT_TO_POINTER(node->host));

    if (tree && changes & (PORT_CHANGED_REMOVED | PORT_CHANGED_LINK)) {
        mode_t mask = umask(0);

        tree_publish_adapter(tree, node->adapter);
        umask(mask);
    }
}

struct sysfs *sysfs_new(struct emu *emu)
{
    struct sysfs *sysfs = g_new0(struct sysfs, 1);

    sysfs->emu = emu;
    sysfs->trees = g_hash_table_new_full(nullptr, nullptr, nullptr, tree_free);
    sysfs->attributes = g_hash_table_new_full(hash_64_at, g_int64_equal, nullptr, attribute_free);
    sysfs->service.call = serve;
    sysfs->observer.port_changed = on_port_changed;
    service_register(emu, SERVICE_SYSFS, &sysfs->service);
    fabric_observe(emu->fabric, &sysfs->observer);
    return sysfs;
}

void sysfs_free(struct sysfs *sysfs)
{
    g_hash_table_unref(sysfs->trees);
    g_hash_table_unref(sysfs->attributes);
    g_free(sysfs);
}
