/* The fabric's side of a trunk: packets, and the news that keeps the other parts' shadows of ours true. */
#include "emu/lanai/lanai.h"
#include "emu/sm/sm.h"
#include "emu/trunk/private.h"
#include "fabric/fault/faults.h"

/* A fault that has fired is told with the next message, or else after this long. */
#define FAULT_CHECK_NS (20 * NS_PER_MS)

/* A packet's description goes without its GRH, which stands last, if it has none. */
#define BEFORE_GRH_BYTES offsetof(struct border_packet, headers.grh)

struct mirror {
    struct trunk *trunk;
    struct emu *emu;
    struct border border;
    struct fabric_observer observer;
    GHashTable *managers;     /* The ports, in any part, where a program is a subnet manager. */
    GHashTable *fired_faults; /* Those that the others know of. */
    struct timer fault_check;
};

struct port_flag {
    uint32_t port, value;
};

struct port_news {
    uint32_t port;
    uint16_t lid;
    uint8_t lmc, state;
};

struct mask_news {
    uint32_t node;
    uint16_t lid, position, mask, unused;
};

static struct trunk *trunk_of(struct border *border)
{
    return container_of(border, struct mirror, border)->trunk;
}

static struct port_info *port_at(const struct mirror *mirror, uint32_t port)
{
    return fabric_port(&mirror->emu->arena, port);
}

static bool owns(const struct mirror *mirror, unsigned part, uint32_t port)
{
    return port < mirror->emu->topology->port_count &&
           mirror->border.parts[port_at(mirror, port)->node] == part;
}

static void send_flag(struct trunk *trunk, unsigned part, enum message_kind kind, uint32_t port, bool value)
{
    trunk_send(trunk, part, kind, &(struct port_flag){port, value}, sizeof(struct port_flag), nullptr, 0);
}

static bool send_packet(struct border *border, unsigned part, const struct border_packet *packet,
                        const void *payload)
{
    struct trunk *trunk = trunk_of(border);
    bool has_grh = packet->headers.has_grh || trunk->emu->options.fabric.roce;

    return trunk_send(trunk, part, MESSAGE_PACKET, packet, has_grh ? sizeof(*packet) : BEFORE_GRH_BYTES,
                      payload, packet->payload_bytes) ||
           trunk->winding_down;
}

static void send_credits(struct border *border, unsigned part, const struct border_credits *credits)
{
    trunk_send(trunk_of(border), part, MESSAGE_CREDITS, credits, sizeof(*credits), nullptr, 0);
}

static void send_loss(struct border *border, unsigned part, const struct border_packet *packet,
                      const char *cause)
{
    trunk_send(trunk_of(border), part, MESSAGE_LOSS, packet, sizeof(*packet), cause, strlen(cause));
}

static void send_corrupt(struct border *border, unsigned part, uint32_t port)
{
    send_flag(trunk_of(border), part, MESSAGE_CORRUPT, port, true);
}

static void send_link(struct border *border, uint32_t port)
{
    struct mirror *mirror = container_of(border, struct mirror, border);

    send_flag(mirror->trunk, EVERY_PART, MESSAGE_LINK, port,
              port_at(mirror, port)->phys_state == PHYS_DISABLED);
}

static void send_mask(struct border *border, uint32_t node, unsigned lid, unsigned position, uint16_t mask)
{
    const struct mask_news news = {node, (uint16_t)lid, (uint16_t)position, mask};

    trunk_send(trunk_of(border), border->parts[node], MESSAGE_MASK, &news, sizeof(news), nullptr, 0);
}

static void send_port(struct mirror *mirror, unsigned part, uint32_t index)
{
    const struct port_info *port = port_at(mirror, index);
    const struct port_news news = {index, port->lid, port->lmc, port->state};

    trunk_send(mirror->trunk, part, MESSAGE_PORT, &news, sizeof(news), nullptr, 0);
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct mirror *mirror = container_of(observer, struct mirror, observer);

    if (changes & (PORT_CHANGED_STATE | PORT_CHANGED_LID) && !port_at(mirror, port)->foreign)
        send_port(mirror, EVERY_PART, port);
}

/* Whether a link is up follows from the faults and from MESSAGE_LINK, which every part has. */
static bool receive_port(struct mirror *mirror, struct message *message)
{
    struct port_news news;

    if (!message_take(message, &news, sizeof(news)) || !owns(mirror, message->part, news.port) ||
        news.lid >= LID_MULTICAST_FIRST || news.lmc > 7 || news.state < PORT_DOWN || news.state > PORT_ACTIVE)
        return false;

    struct port_info *port = port_at(mirror, news.port);
    unsigned changes = port->lid != news.lid || port->lmc != news.lmc ? PORT_CHANGED_LID : 0;
    port->lid = news.lid;
    port->lmc = news.lmc;
    if (port->state != PORT_DOWN && news.state > port->state) {
        port->state = news.state;
        changes |= news.state == PORT_ACTIVE ? PORT_CHANGED_STATE : 0;
    }
    if (changes)
        fabric_port_changed(mirror->emu->fabric, news.port, changes);
    return true;
}

static bool receive_mask(struct mirror *mirror, struct message *message)
{
    const struct topology *topology = mirror->emu->topology;
    struct mask_news news;

    if (!message_take(message, &news, sizeof(news)) || news.node >= topology->node_count ||
        topology->nodes[news.node].kind != TOPO_SWITCH ||
        mirror->border.parts[news.node] != mirror->border.part || news.lid < LID_MULTICAST_FIRST ||
        news.lid >= LID_MULTICAST_FIRST + SWITCH_MULTICAST_LIDS)
        return false;
    fabric_set_multicast_mask(mirror->emu->fabric, news.node, news.lid, news.position, news.mask);
    return true;
}

static void set_manager(struct mirror *mirror, uint32_t port, bool runs)
{
    bool changed = runs ? g_hash_table_add(mirror->managers, GUINT_TO_POINTER(port))
                        : g_hash_table_remove(mirror->managers, GUINT_TO_POINTER(port));

    if (changed && mirror->emu->sm && port_at(mirror, port)->foreign)
        sm_yield(mirror->emu->sm, port, runs);
}

void trunk_share_manager(struct trunk *trunk, uint32_t port, bool runs)
{
    set_manager(trunk->mirror, port, runs);
    send_flag(trunk, EVERY_PART, MESSAGE_MANAGER, port, runs);
}

void trunk_send_frame(struct trunk *trunk, unsigned part, const struct trunk_frame *frame,
                      const uint8_t *bytes, size_t length)
{
    trunk_send(trunk, part, MESSAGE_FRAME, frame, sizeof(*frame), bytes, length);
}

void trunk_share_stop(struct trunk *trunk, uint32_t card, bool stop)
{
    send_flag(trunk, EVERY_PART, MESSAGE_STOP, card, stop);
}

void trunk_share_fault(struct trunk *trunk, const struct fault *fault)
{
    trunk_send(trunk, EVERY_PART, MESSAGE_FAULT_ADDED, nullptr, 0, fault->text, strlen(fault->text));
}

void mirror_share_fired_faults(struct mirror *mirror)
{
    const struct faults *faults = mirror->emu->faults;

    if (!mirror->trunk->started || g_hash_table_size(mirror->fired_faults) == faults_count(faults))
        return;
    for (unsigned i = 0; i < faults_count(faults); i++) {
        const struct fault *fault = faults_get(faults, i);

        if (fault->fired && g_hash_table_add(mirror->fired_faults, (void *)fault))
            trunk_send(mirror->trunk, EVERY_PART, MESSAGE_FAULT_FIRED, nullptr, 0, fault->text,
                       strlen(fault->text));
    }
    if (!timer_running(&mirror->fault_check))
        timer_start(mirror->emu->clock, &mirror->fault_check, FAULT_CHECK_NS);
}

static void on_fault_check(struct timer *timer)
{
    mirror_share_fired_faults(container_of(timer, struct mirror, fault_check));
}

/* A fault goes by its text, because a part that has rejoined lacks those that were added meanwhile. */
static void receive_fault(struct mirror *mirror, const struct message *message)
{
    struct faults *faults = mirror->emu->faults;
    g_autofree char *text = message_text(message);
    g_autoptr(GError) error = nullptr;

    if (message->kind == MESSAGE_FAULT_ADDED) {
        if (!faults_add(faults, text, &error))
            journal_add(mirror->emu->journal, JOURNAL_NOTE, JOURNAL_NO_HOST, 0, "part %u added a fault: %s",
                        message->part, error->message);
        mirror_share_fired_faults(mirror);
        return;
    }
    for (unsigned i = 0; i < faults_count(faults); i++) {
        const struct fault *fault = faults_get(faults, i);

        if (strcmp(fault->text, text) == 0 && g_hash_table_add(mirror->fired_faults, (void *)fault)) {
            faults_fired_elsewhere(faults, i);
            break;
        }
    }
}

static bool receive_flag(struct mirror *mirror, struct message *message)
{
    struct port_flag flag;

    if (!message_take(message, &flag, sizeof(flag)))
        return false;
    if (message->kind == MESSAGE_STOP)
        return mirror->emu->lanais &&
               lanais_note_stop(mirror->emu->lanais, message->part, flag.port, flag.value);
    if (message->kind == MESSAGE_CORRUPT)
        return border_count_corrupt(mirror->emu->fabric, flag.port);
    if (!owns(mirror, message->part, flag.port))
        return false;
    if (message->kind == MESSAGE_LINK)
        border_follow_link(mirror->emu->fabric, flag.port, flag.value);
    else if (mirror->emu->topology->nodes[port_at(mirror, flag.port)->node].kind == TOPO_ADAPTER &&
             port_at(mirror, flag.port)->number)
        set_manager(mirror, flag.port, flag.value);
    else
        return false;
    return true;
}

static bool receive_packet(struct fabric *fabric, struct message *message)
{
    struct border_packet packet;

    packet.headers.grh = (struct global_route){};
    if (!message_take(message, &packet, BEFORE_GRH_BYTES))
        return false;
    if (message->length != packet.payload_bytes)
        message_take(message, &packet.headers.grh, sizeof(packet) - BEFORE_GRH_BYTES);
    return message->length == packet.payload_bytes &&
           border_receive(fabric, message->part, &packet, message->bytes);
}

bool mirror_receive(struct mirror *mirror, struct message *message)
{
    struct fabric *fabric = mirror->emu->fabric;
    struct border_packet packet;
    struct border_credits credits;
    struct trunk_frame frame;
    g_autofree char *cause = nullptr;

    switch (message->kind) {
    case MESSAGE_PACKET:
        return receive_packet(fabric, message);
    case MESSAGE_CREDITS:
        return message_take(message, &credits, sizeof(credits)) &&
               border_receive_credits(fabric, message->part, &credits);
    case MESSAGE_FRAME:
        return mirror->emu->lanais && message_take(message, &frame, sizeof(frame)) &&
               lanais_receive(mirror->emu->lanais, &frame, message->bytes, message->length);
    case MESSAGE_LOSS:
        if (!message_take(message, &packet, sizeof(packet)))
            return false;
        cause = message_text(message);
        return border_note_loss(fabric, &packet, cause);
    case MESSAGE_STOP:
    case MESSAGE_CORRUPT:
    case MESSAGE_LINK:
    case MESSAGE_MANAGER:
        return receive_flag(mirror, message);
    case MESSAGE_PORT:
        return receive_port(mirror, message);
    case MESSAGE_MASK:
        return receive_mask(mirror, message);
    case MESSAGE_FAULT_ADDED:
    case MESSAGE_FAULT_FIRED:
        receive_fault(mirror, message);
        return true;
    default:
        return false;
    }
}

static void set_absent(struct mirror *mirror, unsigned part, bool absent)
{
    border_set_absent(mirror->emu->fabric, part, absent);
    if (mirror->emu->lanais)
        lanais_set_absent(mirror->emu->lanais, part, absent);
}

void mirror_part_joined(struct mirror *mirror, unsigned part)
{
    set_absent(mirror, part, false);
    for (uint32_t port = 0; mirror->trunk->started && port < mirror->emu->topology->port_count; port++) {
        if (port_at(mirror, port)->foreign)
            continue;
        if (port_at(mirror, port)->phys_state == PHYS_DISABLED)
            send_flag(mirror->trunk, part, MESSAGE_LINK, port, true);
        if (g_hash_table_contains(mirror->managers, GUINT_TO_POINTER(port)))
            send_flag(mirror->trunk, part, MESSAGE_MANAGER, port, true);
        send_port(mirror, part, port);
    }
}

void mirror_part_left(struct mirror *mirror, unsigned part)
{
    set_absent(mirror, part, true);
    for (uint32_t port = 0; port < mirror->emu->topology->port_count; port++)
        if (owns(mirror, part, port))
            set_manager(mirror, port, false);
}

struct mirror *mirror_new(struct trunk *trunk)
{
    struct mirror *mirror = g_new(struct mirror, 1);

    *mirror = (struct mirror){
        .trunk = trunk,
        .emu = trunk->emu,
        .border = {trunk->options->parts, trunk->options->part, send_packet, send_corrupt, send_loss,
                   send_link, send_mask, send_credits},
        .observer.port_changed = on_port_changed,
        .managers = g_hash_table_new(nullptr, nullptr),
        .fired_faults = g_hash_table_new(nullptr, nullptr),
        .fault_check.fire = on_fault_check,
    };
    fabric_use_border(trunk->emu->fabric, &mirror->border);
    fabric_observe(trunk->emu->fabric, &mirror->observer);
    return mirror;
}

void mirror_free(struct mirror *mirror)
{
    timer_stop(mirror->emu->clock, &mirror->fault_check);
    g_hash_table_unref(mirror->managers);
    g_hash_table_unref(mirror->fired_faults);
    g_free(mirror);
}
