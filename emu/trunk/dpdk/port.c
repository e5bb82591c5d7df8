#include "emu/trunk/dpdk/port.h"

#include <glib.h>
#include <net/if.h>
#include <rte_alarm.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <semaphore.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    QUEUE_FRAMES = 512,
    POOL_FRAMES = 2047,
    POOL_CACHE_FRAMES = 128,
    MEMIF_BUFFER_BYTES = 8192,
    EVENTS_TURN_US = 100,
};

static struct {
    uint16_t id;
    bool is_memif, is_memif_client, is_started;
    bool is_usable, holds_events;
    sem_t events_held, events_released;
    struct rte_mempool *pool;
    struct rte_mbuf *queued[DPDK_BURST_FRAMES];
    uint16_t queued_count;
    char log[200]; /* DPDK's first errors. */
} port;

static ssize_t on_log(void *cookie, const char *text, size_t length)
{
    g_autofree char *line = g_strndup(text, length);

    if (port.log[0])
        g_strlcat(port.log, "; ", sizeof(port.log));
    g_strlcat(port.log, g_strstrip(g_strdelimit(line, "\n", ' ')), sizeof(port.log));
    return (ssize_t)length;
}

/* The EAL pins its caller to one processor, which the guests would inherit. */
static int start_eal(const char *device, const char *folder)
{
    bool is_virtual = g_str_has_prefix(device, "net_") || g_str_has_prefix(device, "eth_");
    g_autofree char *old_folder = g_strdup(g_getenv("RUNTIME_DIRECTORY"));
    g_autofree char *cores = g_strdup_printf("--lcores=0@%d", sched_getcpu());
    g_autofree char *which = g_strconcat(is_virtual ? "--vdev=" : "--allow=", device, nullptr);
    char *words[] = {"fauxband", cores,       which, "--no-shconf", "--no-telemetry", "--log-level=*:error",
                     "--no-pci", "--no-huge", "-m",  "32"};
    cpu_set_t processors;

    sched_getaffinity(0, sizeof(processors), &processors);
    if (folder)
        g_setenv("RUNTIME_DIRECTORY", folder, true);
    rte_openlog_stream(fopencookie(nullptr, "w", (cookie_io_functions_t){.write = on_log}));
    int result = rte_eal_init((int)G_N_ELEMENTS(words) - (is_virtual ? 0 : 4), words) < 0 ? -rte_errno : 0;
    if (old_folder)
        g_setenv("RUNTIME_DIRECTORY", old_folder, true);
    else
        g_unsetenv("RUNTIME_DIRECTORY");
    sched_setaffinity(0, sizeof(processors), &processors);
    return result;
}

/* A port on a kernel interface does not report that interface's MTU. */
static uint16_t find_mtu(const struct rte_eth_dev_info *info)
{
    struct ifreq request = {};
    uint16_t mtu = RTE_ETHER_MTU;

    rte_eth_dev_get_mtu(port.id, &mtu);
    if (info->if_index && if_indextoname(info->if_index, request.ifr_name)) {
        int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

        if (ioctl(fd, SIOCGIFMTU, &request) == 0)
            mtu = (uint16_t)MIN(mtu, request.ifr_mtu);
        close(fd);
    }
    return MIN(mtu, RTE_ETHER_MTU);
}

/* A memif has no MTU. But a frame must fit one of its buffers, as DPDK's driver mishandles a chain of them.
 */
static size_t memif_buffer_bytes(const char *device)
{
    return MIN(strtoul(strstr(device, "bsize=") + strlen("bsize="), nullptr, 10), MEMIF_BUFFER_BYTES);
}

static int set_up(const char *device, struct dpdk_port_facts *facts)
{
    struct rte_eth_dev_info info;
    struct rte_ether_addr mac;
    int result;

    port.id = rte_eth_find_next(0);
    if (port.id == RTE_MAX_ETHPORTS)
        return -ENODEV;
    port.pool = rte_pktmbuf_pool_create(
        "frames", POOL_FRAMES, POOL_CACHE_FRAMES, 0,
        port.is_memif ? RTE_PKTMBUF_HEADROOM + MEMIF_BUFFER_BYTES : RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    if (!port.pool)
        return -rte_errno;
    if ((result = rte_eth_dev_info_get(port.id, &info)) || (result = rte_eth_macaddr_get(port.id, &mac)) ||
        (result = rte_eth_dev_configure(port.id, 1, 1, &(struct rte_eth_conf){})) ||
        (result =
             rte_eth_rx_queue_setup(port.id, 0, QUEUE_FRAMES, (unsigned)SOCKET_ID_ANY, nullptr, port.pool)) ||
        (result = rte_eth_tx_queue_setup(port.id, 0, QUEUE_FRAMES, (unsigned)SOCKET_ID_ANY, nullptr)))
        return result;
    memcpy(facts->mac, &mac, sizeof(facts->mac));
    facts->max_jumbo_bytes = port.is_memif ? memif_buffer_bytes(device) : RTE_ETHER_HDR_LEN + find_mtu(&info);
    facts->max_frame_bytes = MIN(facts->max_jumbo_bytes, RTE_ETHER_HDR_LEN + RTE_ETHER_MTU);
    facts->is_memory = port.is_memif;

    sem_init(&port.events_held, 0, 0);
    sem_init(&port.events_released, 0, 0);
    /* Such a port starts only when its server is there, which may be later. */
    port.is_memif_client = port.is_memif && !strstr(device, "role=server");
    result = rte_eth_dev_start(port.id);
    port.is_started = !result;
    return port.is_memif_client ? 0 : result;
}

static const char *usual_remedy(const char *device)
{
    if (port.is_memif)
        return "give one end role=server, and both a socket=PATH that no other server has";
    if (g_str_has_prefix(device, "net_af_packet"))
        return "it needs iface=NAME of an interface that is up, and root or CAP_NET_RAW";
    if (g_str_has_prefix(device, "net_"))
        return "check the device's name and arguments, and that its driver is installed";
    return "a card needs huge pages, and most must be bound to vfio-pci with dpdk-devbind.py";
}

static bool port_open(const char *device, const char *folder, struct dpdk_port_facts *facts)
{
    port.is_memif = g_str_has_prefix(device, "net_memif");

    g_autofree char *whole = port.is_memif && !strstr(device, "bsize=")
                                 ? g_strdup_printf("%s,bsize=%d", device, MEMIF_BUFFER_BYTES)
                                 : g_strdup(device);
    int result = start_eal(whole, folder);

    if (!result)
        result = set_up(whole, facts);
    if (result)
        g_snprintf(facts->reason, sizeof(facts->reason), "cannot open the DPDK port %s: %s (%s)", device,
                   port.log[0] ? port.log : rte_strerror(-result), usual_remedy(device));
    return !result;
}

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        ;
}

static void on_alarm(void *unused)
{
    sem_post(&port.events_held);
    await(&port.events_released);
}

/*
 * When a memif's peer dies, DPDK's event thread unmaps the queues, even under a burst. So while the port is
 * in use that thread waits in an alarm's callback, and it gets a turn only between bursts.
 */
static void hold_events(bool hold)
{
    if (port.holds_events)
        sem_post(&port.events_released);
    port.holds_events = hold && rte_eal_alarm_set(EVENTS_TURN_US, on_alarm, nullptr) == 0;
    if (port.holds_events)
        await(&port.events_held);
}

static bool link_is_up(void)
{
    struct rte_eth_link link;

    return port.is_started && !rte_eth_link_get_nowait(port.id, &link) && link.link_status;
}

static bool port_tend(void)
{
    /* Calls for which the link may stay down while a connection is being made. */
    static const unsigned patience = 10;
    static unsigned calls_down;

    hold_events(port.is_memif && link_is_up());
    bool up = port.is_usable = link_is_up() && port.holds_events == port.is_memif;
    if (!up)
        hold_events(false);
    calls_down = up ? 0 : calls_down + 1;
    if (port.is_memif_client && !up && (!port.is_started || calls_down > patience)) {
        rte_eth_dev_stop(port.id);
        port.is_started = !rte_eth_dev_start(port.id);
        calls_down = 0;
    }
    return up;
}

static void port_flush(void)
{
    uint16_t sent = port.queued_count ? rte_eth_tx_burst(port.id, 0, port.queued, port.queued_count) : 0;

    rte_pktmbuf_free_bulk(port.queued + sent, port.queued_count - sent);
    port.queued_count = 0;
}

static uint8_t *port_queue(size_t bytes)
{
    if (port.queued_count == DPDK_BURST_FRAMES)
        port_flush();

    struct rte_mbuf *frame = port.is_usable ? rte_pktmbuf_alloc(port.pool) : nullptr;
    if (!frame)
        return nullptr;
    port.queued[port.queued_count++] = frame;
    return (uint8_t *)rte_pktmbuf_append(frame, (uint16_t)bytes);
}

static unsigned port_receive(void (*take)(void *context, const uint8_t *frame, size_t length), void *context)
{
    struct rte_mbuf *frames[DPDK_BURST_FRAMES];
    unsigned count = port.is_usable ? rte_eth_rx_burst(port.id, 0, frames, DPDK_BURST_FRAMES) : 0;

    for (unsigned i = 0; i < count; i++)
        take(context, rte_pktmbuf_mtod(frames[i], const uint8_t *), rte_pktmbuf_data_len(frames[i]));
    rte_pktmbuf_free_bulk(frames, count);
    return count;
}

static void port_close(void)
{
    port_flush();
    hold_events(false);
    rte_eth_dev_stop(port.id);
    rte_eth_dev_close(port.id);
}

[[gnu::visibility("default")]] const struct dpdk_port fauxband_dpdk_port = {
    port_open, port_close, port_tend, port_queue, port_flush, port_receive};
