#include "drivers/hal/dpdk/wire.h"

#include "drivers/hal/system.h"
#include "emu/trunk/dpdk/port.h"
#include "fabric/base/bytes.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define PORT_VARIABLE "FAUXBAND_DPDK_PORT"
/* IEEE 802's extended EtherType, with a locally administered OUI. The drivers have the experimental ones. */
#define PIECE_TYPE UINT64_C(0x88b70200000001)
#define TEND_NS UINT64_C(100000000)

enum {
    ADDRESSES_BYTES = 12,
    PIECE_TYPE_BYTES = 7,
    /* After the type, two bytes each: the frame's serial number and length, the piece's offset and length. */
    PIECE_HEADER_BYTES = ADDRESSES_BYTES + PIECE_TYPE_BYTES + 8,
    ASSEMBLIES = 16,
};

struct frame {
    size_t length;
    uint8_t bytes[HAL_ETHER_MAX_FRAME_BYTES];
};

/* Pieces come in order, so one that is missing loses its frame. */
struct assembly {
    unsigned serial;
    struct frame frame;
};

static struct {
    const struct dpdk_port *port; /* nullptr if there is none. */
    struct dpdk_port_facts facts;
    _Atomic enum wire_user user;
    uint64_t tended_ns;
    uint16_t last_serial;
    unsigned taken, received;
    struct frame frames[DPDK_BURST_FRAMES];
    struct assembly assemblies[ASSEMBLIES];
} wire;

static const struct dpdk_port *load_module(void)
{
    char path[PATH_MAX];
    Dl_info self = {.dli_fname = ""};

    dladdr(&wire, &self);
    const char *slash = strrchr(self.dli_fname, '/');
    snprintf(path, sizeof(path), "%.*s/../lib/" DPDK_MODULE, slash ? (int)(slash - self.dli_fname) : 0,
             self.dli_fname);
    void *module = dlopen(slash ? path : DPDK_MODULE, RTLD_NOW | RTLD_GLOBAL);
    return module ? dlsym(module, DPDK_SYMBOL) : nullptr;
}

static void open_port(void)
{
    const char *device = getenv(PORT_VARIABLE);
    const struct dpdk_port *port = device ? load_module() : nullptr;
    sigset_t all, before;

    /* DPDK's threads must not take the program's signals. */
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    if (!device)
        fputs("fauxband: set " PORT_VARIABLE " to a DPDK port, such as net_af_packet0,iface=eth1\n", stderr);
    else if (!port)
        fprintf(stderr, "fauxband: " DPDK_MISSING " (%s)\n", dlerror());
    else if (!port->open(device, nullptr, &wire.facts))
        fprintf(stderr, "fauxband: %s\n", wire.facts.reason);
    else
        wire.port = port;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

bool wire_is_there(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, open_port);
    return wire.port;
}

const uint8_t *wire_mac(void)
{
    return wire.facts.mac;
}

bool wire_claim(enum wire_user user)
{
    return atomic_compare_exchange_strong(&wire.user, &(enum wire_user){WIRE_UNUSED}, user);
}

void wire_release(void)
{
    wire.user = WIRE_UNUSED;
}

static void tend(void)
{
    uint64_t now_ns = hal_now_ns();

    if (now_ns - wire.tended_ns >= TEND_NS) {
        wire.port->flush();
        wire.port->tend();
        wire.tended_ns = now_ns;
    }
}

void wire_send(const uint8_t addresses[ADDRESSES_BYTES], const uint8_t *from_type_on, size_t bytes)
{
    size_t room = wire.facts.max_frame_bytes - PIECE_HEADER_BYTES;
    uint8_t header[PIECE_HEADER_BYTES];

    tend();
    if (ADDRESSES_BYTES + bytes <= wire.facts.max_frame_bytes) {
        dpdk_port_send(wire.port, addresses, ADDRESSES_BYTES, from_type_on, bytes);
        return;
    }
    uint8_t *at = store_be(mempcpy(header, addresses, ADDRESSES_BYTES), PIECE_TYPE, PIECE_TYPE_BYTES);
    at = store_be(store_be(at, ++wire.last_serial, 2), bytes, 2);
    for (size_t offset = 0; offset < bytes; offset += room) {
        store_be(store_be(at, offset, 2), MIN(room, bytes - offset), 2);
        dpdk_port_send(wire.port, header, sizeof(header), from_type_on + offset, MIN(room, bytes - offset));
    }
}

void wire_flush(void)
{
    wire.port->flush();
}

static void keep(const uint8_t *bytes, size_t length)
{
    struct frame *frame = &wire.frames[wire.received++];

    frame->length = length;
    memcpy(frame->bytes, bytes, length);
}

static void take_piece(const uint8_t *piece, size_t length)
{
    const uint8_t *fields = piece + ADDRESSES_BYTES + PIECE_TYPE_BYTES;
    unsigned serial = (unsigned)load_be(fields, 2);
    size_t total = load_be(fields + 2, 2), offset = load_be(fields + 4, 2), bytes = load_be(fields + 6, 2);
    struct assembly *assembly = &wire.assemblies[load_be(piece + 6, 6) % ASSEMBLIES];
    struct frame *frame = &assembly->frame;

    if (total < 2 || ADDRESSES_BYTES + total > HAL_ETHER_MAX_FRAME_BYTES || offset + bytes > total ||
        bytes > length - PIECE_HEADER_BYTES)
        return;
    if (offset == 0) {
        assembly->serial = serial;
        frame->length = ADDRESSES_BYTES;
        memcpy(frame->bytes, piece, ADDRESSES_BYTES);
    }
    if (assembly->serial != serial || frame->length != ADDRESSES_BYTES + offset ||
        memcmp(frame->bytes, piece, ADDRESSES_BYTES) != 0)
        return;
    memcpy(frame->bytes + frame->length, piece + PIECE_HEADER_BYTES, bytes);
    frame->length += bytes;
    if (offset + bytes == total) {
        keep(frame->bytes, frame->length);
        frame->length = 0;
    }
}

/* A port may also show us what others are sent, and what we send. */
static void take_frame(void *context, const uint8_t *frame, size_t length)
{
    if (length < HAL_ETHER_HEADER_BYTES || length > HAL_ETHER_MAX_FRAME_BYTES ||
        (!(frame[0] & 1) && memcmp(frame, wire_mac(), 6) != 0) || memcmp(frame + 6, wire_mac(), 6) == 0)
        return;
    if (length < PIECE_HEADER_BYTES || load_be(frame + ADDRESSES_BYTES, PIECE_TYPE_BYTES) != PIECE_TYPE)
        keep(frame, length);
    else
        take_piece(frame, length);
}

const uint8_t *wire_receive(size_t *length)
{
    if (wire.taken == wire.received) {
        wire.taken = wire.received = 0;
        tend();
        while (!wire.received && wire.port->receive(take_frame, nullptr))
            ;
    }
    if (wire.taken == wire.received)
        return nullptr;
    *length = wire.frames[wire.taken].length;
    return wire.frames[wire.taken++].bytes;
}
