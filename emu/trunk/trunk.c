/* Who belongs to the trunk: greetings, refusals, and parts that come and go. */
#include "emu/kernel/hosts.h"
#include "emu/lanai/lanai.h"
#include "emu/trunk/private.h"

#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

/* Raise it with any change to a message. */
#define PROTOCOL "3"

/* Texts, padded with zeroes. The version stands first in every version. */
struct hello {
    char version[64];
    char place[16]; /* "1/2" */
    char topology[72], settings[72];
    char loopback[72]; /* The same for instances whose guests can reach each other by TCP. */
    char folder[128];
};

static char *digest_topology(const struct emu *emu)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);

    parts_digest(emu->topology, emu->options.trunk.parts, digest);
    return g_strdup(g_checksum_get_string(digest));
}

uint32_t trunk_identity(const struct emu *emu)
{
    g_autofree char *digest = digest_topology(emu);

    return g_str_hash(digest) + (emu->options.trunk.dpdk ? 0 : g_str_hash(emu->options.trunk.address));
}

static void fill_hello(const struct trunk *trunk, unsigned part, struct hello *hello)
{
    const struct emu *emu = trunk->emu;
    g_autofree char *settings =
        g_compute_checksum_for_string(G_CHECKSUM_SHA256, trunk->options->settings, -1);
    g_autofree char *boot = nullptr;
    struct stat network = {};

    *hello = (struct hello){};
    g_snprintf(hello->version, sizeof(hello->version), "%s-" PROTOCOL ".%zu",
               arena_header(&emu->arena)->build_id, sizeof(struct border_packet));
    g_snprintf(hello->place, sizeof(hello->place), "%u/%u", part, trunk->options->part_count);
    g_strlcpy(hello->topology, trunk->topology_digest, sizeof(hello->topology));
    g_strlcpy(hello->settings, settings, sizeof(hello->settings));
    g_file_get_contents("/proc/sys/kernel/random/boot_id", &boot, nullptr, nullptr);
    stat("/proc/self/ns/net", &network);
    g_snprintf(hello->loopback, sizeof(hello->loopback), "%.36s %ju", boot ? boot : g_get_host_name(),
               (uintmax_t)network.st_ino);
    g_strlcpy(hello->folder, emu->options.folder, sizeof(hello->folder));
}

void trunk_greet(struct trunk *trunk, unsigned part)
{
    struct hello hello;

    fill_hello(trunk, trunk->options->part, &hello);
    trunk_send(trunk, part, MESSAGE_HELLO, &hello, sizeof(hello), nullptr, 0);
}

#define DIFFERS(a, b, member) (memcmp((a)->member, (b)->member, sizeof((a)->member)) != 0)

/* Why the peer cannot join, for the caller to free; or nullptr. */
static char *compare(const struct message *message, const struct hello *theirs, const struct hello *expected)
{
    if (message->length != sizeof(*theirs) || DIFFERS(theirs, expected, version)) {
        g_autofree char *version = message_text(
            &(struct message){.bytes = (const void *)theirs->version, .length = sizeof(theirs->version)});

        return g_strdup_printf("is version %s, and this is %s", version, expected->version);
    }
    if (DIFFERS(theirs, expected, place))
        return g_strdup("has another number of parts");
    if (DIFFERS(theirs, expected, topology))
        return g_strdup("has another topology, or cuts it differently");
    if (DIFFERS(theirs, expected, settings))
        return g_strdup("has other options, or its commands are on other hosts");
    return nullptr;
}

/* `folder` is nullptr unless the part shares our loopback. */
static void locate_part(struct trunk *trunk, unsigned part, const char *folder)
{
    struct emu *emu = trunk->emu;
    g_autofree char *link = g_strdup_printf("%s/" RUN_PART_LINK "%u", emu->options.folder, part);

    unlink(link);
    hosts_set_tunnelled(emu->hosts, part, !folder);
    if (folder && symlink(folder, link))
        journal_add(emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0, "cannot make %s: %s", link,
                    g_strerror(errno));
}

static void receive_hello(struct trunk *trunk, const struct message *message)
{
    unsigned part = message->part;
    struct hello theirs = {}, expected;

    memcpy(&theirs, message->bytes, MIN(message->length, sizeof(theirs)));
    theirs.folder[sizeof(theirs.folder) - 1] = '\0';
    fill_hello(trunk, part, &expected);

    g_autofree char *difference = compare(message, &theirs, &expected);
    if (difference) {
        g_autofree char *reason = g_strdup_printf("refused part %u of the trunk, which %s", part, difference);

        trunk->channels[part].refused = true;
        journal_add(trunk->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0, "%s", reason);
        trunk->listener->refused(trunk->listener, reason);
        return;
    }
    trunk->channels[part].joined = true;
    locate_part(trunk, part, DIFFERS(&theirs, &expected, loopback) ? nullptr : theirs.folder);
    if (trunk->started)
        journal_add(trunk->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0, "part %u has rejoined", part);
    mirror_part_joined(trunk->mirror, part);
    trunk->listener->joined(trunk->listener, part);
}

bool trunk_receive(struct trunk *trunk, struct message *message)
{
    struct trunk_news news;

    if (trunk->channels[message->part].joined == (message->kind == MESSAGE_HELLO))
        return false;
    if (message->kind == MESSAGE_HELLO) {
        receive_hello(trunk, message);
        return true;
    }
    if (message->kind == MESSAGE_STARTED)
        return true;
    if (message->kind == MESSAGE_NEWS)
        return message_take(message, &news, sizeof(news)) &&
               trunk->listener->news(trunk->listener, message->part, &news);
    return message->kind < MESSAGE_TCP_OPEN ? mirror_receive(trunk->mirror, message)
                                            : tunnels_receive(trunk->tunnels, message);
}

void trunk_part_left(struct trunk *trunk, unsigned part, const char *how)
{
    if (!trunk->channels[part].joined)
        return;
    trunk->channels[part].joined = false;
    locate_part(trunk, part, nullptr);
    tunnels_part_left(trunk->tunnels, part);
    if (!trunk->started)
        return;
    if (!trunk->winding_down) {
        journal_add(trunk->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0, "part %u %s: its cables are down",
                    part, how);
        mirror_part_left(trunk->mirror, part);
    }
    trunk->listener->left(trunk->listener, part);
}

int trunk_missing_part(const struct trunk *trunk)
{
    for (unsigned part = 0; part < trunk->options->part_count; part++)
        if (part != trunk->options->part && !trunk->channels[part].joined)
            return (int)part;
    return -1;
}

void trunk_listen(struct trunk *trunk, struct trunk_listener *listener)
{
    trunk->listener = listener;
}

void trunk_tell(struct trunk *trunk, const struct trunk_news *news)
{
    mirror_share_fired_faults(trunk->mirror);
    trunk_send(trunk, EVERY_PART, MESSAGE_NEWS, news, sizeof(*news), nullptr, 0);
}

void trunk_start(struct trunk *trunk)
{
    trunk->started = true;
    timer_start(trunk->emu->clock, &trunk->resume, 0);
    trunk_send(trunk, EVERY_PART, MESSAGE_STARTED, nullptr, 0, nullptr, 0);
}

void trunk_wind_down(struct trunk *trunk)
{
    trunk->winding_down = true;
}

void trunk_drain(struct trunk *trunk)
{
    channels_flush(trunk);
    if (trunk->carrier->drain)
        trunk->carrier->drain(trunk->carrier);
    /* From here on the run is over, and nothing more is read. */
    trunk->started = false;
}

void trunk_describe(const struct trunk *trunk, GString *text)
{
    unsigned present = 1, stopping = trunk->emu->lanais ? lanais_count_stopping(trunk->emu->lanais) : 0;

    for (unsigned part = 0; part < trunk->options->part_count; part++)
        present += trunk->channels[part].joined;
    g_string_append_printf(text, "trunk     part %u, over %s:%s; %u of %u parts are present",
                           trunk->options->part, trunk->options->dpdk ? "dpdk" : "shm",
                           trunk->options->address, present, trunk->options->part_count);
    if (stopping)
        g_string_append_printf(text, "; %u %s STOP", stopping, stopping == 1 ? "card says" : "cards say");
    g_string_append_c(text, '\n');
}

static void free_handle(uv_handle_t *handle)
{
    g_free(handle);
}

void trunk_close_handle(void *handle)
{
    uv_close(handle, free_handle);
}

struct trunk *trunk_new(struct emu *emu, GError **error)
{
    struct trunk *trunk = g_new(struct trunk, 1);

    *trunk = (struct trunk){emu, &emu->options.trunk, .topology_digest = digest_topology(emu)};
    /* Or the heap may shrink and grow again with each batch of packets. */
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    channels_init(trunk);
    trunk->mirror = mirror_new(trunk);
    trunk->tunnels = tunnels_new(trunk);
    trunk->carrier = (trunk->options->dpdk ? ethernet_carrier_new : shm_carrier_new)(trunk, error);
    if (!trunk->carrier)
        g_clear_pointer(&trunk, trunk_free);
    return trunk;
}

void trunk_free(struct trunk *trunk)
{
    if (trunk->carrier)
        trunk->carrier->free(trunk->carrier);
    tunnels_free(trunk->tunnels);
    mirror_free(trunk->mirror);
    channels_clear(trunk);
    g_free(trunk->topology_digest);
    g_free(trunk);
}
