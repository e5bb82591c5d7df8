/*
 * GM or MX holds a fixed conversation between two cards, and the input says how its packets are damaged on
 * the way, past any CRC. That reaches the mapper, both control programs and MX's library, in any state.
 * Whatever comes of the messages, nothing but their buffers may be written.
 */
#include "drivers/gm/include/gm.h"
#include "drivers/hal/lanai.h"
#include "drivers/hal/system.h"
#include "drivers/mx/include/mx_extensions.h"
#include "drivers/mx/include/myriexpress.h"
#include "emu/lanai/board.h"
#include "tests/fuzz/harness/machine.h"

enum kind {
    GM,
    MX,
    MX_ON_ETHERNET,
    KINDS
};

enum damage {
    FLIP,   /* Flips these bits, from that place on. */
    REPEAT, /* The same to a copy, which follows it. */
    RESIZE,
    DROP,
    DAMAGES
};

enum {
    /* The buffers are the second and third page of the memory. */
    PAGE_BYTES = 4096,
    BUFFER_BYTES = 2 * PAGE_BYTES,
    GM_PORT = 2,
    GM_SIZE = 13,
    MX_RENDEZVOUS_SEGMENTS = 5,
    CRC_BYTES = 4,
    MIN_PACKET_BYTES = 18,
    FIRST_MAPPING_PACKET = 64,
    ROUNDS = 14,
};

/* A record's tag is its damage, and its first byte which packet gets it. */
static struct input damages;
static unsigned packets_sent[2]; /* Of data, and of mapping. */

void __real_lan_send(struct lan *lan, uint32_t port, struct lan_packet *packet);

static struct lan_packet *resized(struct lan *lan, const struct lan_packet *packet, uint32_t length)
{
    struct lan_packet *copy = lan_packet_new(lan, length);

    take_bytes(&(struct input){packet->bytes, packet->length}, copy->bytes, length);
    copy->management = packet->management;
    return copy;
}

void __wrap_lan_send(struct lan *lan, uint32_t port, struct lan_packet *packet)
{
    struct input rest = damages, record;
    unsigned number = packet->management ? FIRST_MAPPING_PACKET + packets_sent[1]++ : packets_sent[0]++;

    for (uint8_t tag; take_record(&rest, &tag, &record);) {
        if (take_byte(&record) != number)
            continue;

        uint32_t place = take_byte(&record);
        struct lan_packet *victim = tag % DAMAGES == REPEAT ? resized(lan, packet, packet->length) : packet;
        if (tag % DAMAGES == RESIZE)
            victim = resized(lan, packet, MIN_PACKET_BYTES + place);
        packet->syndrome |= tag % DAMAGES >= RESIZE;
        for (; record.bytes; place++)
            victim->bytes[place % victim->length] ^= take_byte(&record);
        if (!machine->lanais->boards->card->info.medium)
            memset(&victim->bytes[victim->length - CRC_BYTES], 0, CRC_BYTES);
        if (victim == packet)
            continue;
        machine->lanais->boards[lan_wiring(lan)[port].card].on_wire++;
        __real_lan_send(lan, port, victim);
    }
    __real_lan_send(lan, port, packet);
}

/* The control programs are linked in, where the fuzzer sees them. An image is the first letter of a name. */
extern const struct mcp gm_mcp_program, mx_mcp_program;
static const unsigned char images[] = "gm";
const struct hal_firmware gm_mcp_firmware = {&gm_mcp_program, images, images + 1};
const struct hal_firmware mx_mcp_firmware = {&mx_mcp_program, images + 1, images + 2};

const struct firmware *__wrap_firmware_find(struct lanais *lanais, int fd, char why[LANAI_TEXT_BYTES])
{
    unsigned char letter;
    bool is_mx = pread(fd, &letter, 1, 0) == 1 && letter == *mx_mcp_firmware.image;

    close(fd);
    return lanais->firmwares->pdata[is_mx];
}

static void load_firmware(const struct mcp *program)
{
    GPtrArray *loaded = machine->lanais->firmwares;

    g_ptr_array_add(loaded, g_memdup2(&(struct firmware){loaded->len + 1, .fd = -1, .mcp = program},
                                      sizeof(struct firmware)));
}

/* MX's puts and gets reach whatever is mapped. Here that is the buffers alone. */
bool hal_is_mapped(uint64_t address, size_t bytes)
{
    size_t offset = address - (uintptr_t)(machine_memory() + PAGE_BYTES);

    return offset <= BUFFER_BYTES && bytes <= BUFFER_BYTES - offset;
}

/* There is one thread, and waiting is what lets the machine's time pass. */
int __wrap_progress_thread_start(void *endpoint)
{
    return 0;
}

void __wrap_progress_thread_stop(void *endpoint)
{
}

void __wrap_hal_lanai_wait(struct hal_lanai *lanai, uint32_t interrupts_seen, uint64_t deadline_ns)
{
    hal_sleep(10 * NS_PER_MS);
}

void __wrap_hal_idle(unsigned *streak)
{
    hal_sleep(20 * NS_PER_US);
}

uint64_t hal_now_ns(void)
{
    return clock_now_ns(machine->clock);
}

void hal_sleep(uint64_t duration_ns)
{
    machine_run(duration_ns);
}

void hal_mark_written(const void *address, size_t bytes)
{
}

static void on_sent(struct gm_port *port, void *context, gm_status_t status)
{
    *(unsigned *)context += status == GM_SUCCESS;
}

/* Each of these two returns how many of its operations succeeded. */
static unsigned converse_by_gm(uint8_t *buffer)
{
    static const unsigned lengths[] = {8, 200, 5000};
    struct gm_port *ports[2] = {};
    unsigned peer = 0, successes = 0;

    for (unsigned unit = 0; unit < 2; unit++) {
        gm_status_t status = gm_open(&ports[unit], unit, GM_PORT, "fuzz", GM_API_VERSION);

        assert(status == GM_SUCCESS);
        gm_register_memory(ports[unit], buffer, BUFFER_BYTES);
        gm_allow_remote_memory_access(ports[unit]);
    }
    hal_sleep(10 * NS_PER_MS);
    gm_unique_id_to_node_id(ports[0], (char *)machine->lanais->boards[1].card->info.mac, &peer);
    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++)
        gm_send_with_callback(ports[0], buffer, GM_SIZE, lengths[i], GM_LOW_PRIORITY, peer, GM_PORT, on_sent,
                              &successes);
    gm_put(ports[0], buffer, (uintptr_t)buffer + 3000, 5000, GM_HIGH_PRIORITY, peer, GM_PORT, on_sent,
           &successes);
    gm_get(ports[0], (uintptr_t)buffer, buffer + 3000, 5000, GM_HIGH_PRIORITY, peer, GM_PORT, on_sent,
           &successes);
    gm_datagram_send(ports[0], buffer, GM_SIZE, 8, GM_LOW_PRIORITY, peer, GM_PORT, on_sent, &successes);
    for (unsigned round = 0; round < ROUNDS; round++) {
        /* The buffers come one by one, so that some messages are refused at first. */
        gm_provide_receive_buffer(ports[1], buffer, GM_SIZE, GM_LOW_PRIORITY);
        hal_sleep(10 * NS_PER_US << round);
        for (unsigned i = 0; i < 8; i++)
            gm_unknown(ports[i % 2], gm_receive(ports[i % 2]));
    }
    gm_close(ports[0]);
    gm_close(ports[1]);
    return successes;
}

/* One message of each kind. */
static void post_by_mx(mx_endpoint_t endpoints[2], mx_endpoint_addr_t peer, uint8_t *buffer)
{
    static const uint32_t lengths[] = {8, 100, 5000, BUFFER_BYTES};
    mx_segment_t segments[MX_RENDEZVOUS_SEGMENTS];
    mx_request_t request;

    for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
        for (size_t j = 0; j < G_N_ELEMENTS(segments); j++)
            segments[j] = (mx_segment_t){buffer, lengths[i]};
        mx_isend(endpoints[0], segments, lengths[i] < BUFFER_BYTES ? 1 : G_N_ELEMENTS(segments), peer, i,
                 nullptr, &request);
    }
    mx_iput(endpoints[0], buffer, 5000, peer, (uintptr_t)buffer + 3000, nullptr, &request);
    mx_iget(endpoints[0], buffer + 3000, 5000, peer, (uintptr_t)buffer, nullptr, &request);
}

static unsigned converse_by_mx(uint8_t *buffer)
{
    mx_segment_t room[MX_RENDEZVOUS_SEGMENTS];
    mx_endpoint_t endpoints[2];
    mx_request_t request;
    uint64_t peer_id;
    unsigned successes = 0;

    mx_set_error_handler(MX_ERRORS_RETURN);
    mx_init();
    for (uint32_t unit = 0; unit < 2; unit++) {
        mx_return_t code = mx_open_endpoint(unit, 0, 0, nullptr, 0, &endpoints[unit]);

        assert(code == MX_SUCCESS);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(room); i++)
        room[i] = (mx_segment_t){buffer, BUFFER_BYTES};
    mx_board_number_to_nic_id(1, &peer_id);
    mx_iconnect(endpoints[0], peer_id, 0, 0, 0, endpoints, &request);
    for (unsigned round = 0; round < 4 * ROUNDS; round++) {
        if (round % 8 == 0)
            mx_irecv(endpoints[1], room, G_N_ELEMENTS(room), 0, 0, nullptr, &request);
        hal_sleep(10 * NS_PER_US << round / 4);
        for (unsigned i = 0; i < 2; i++) {
            mx_status_t status;
            uint32_t done = 0;

            mx_test_any(endpoints[i], 0, 0, &status, &done);
            successes += done && status.code == MX_STATUS_SUCCESS;
            if (done && status.code == MX_STATUS_SUCCESS && status.context)
                post_by_mx(endpoints, status.source, buffer);
        }
    }
    mx_finalize();
    return successes;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    static const char *const cards[] = {[GM] = "lanai9", [MX] = "myri10g", [MX_ON_ETHERNET] = "myri10g-eth"};
    static const unsigned operations[] = {[GM] = 6, [MX] = 11, [MX_ON_ETHERNET] = 11};
    static const uint8_t zeroes[PAGE_BYTES];
    struct emu_options options = {{.mtu = 1, .timed = true}};
    uint8_t *buffer = machine_memory() + PAGE_BYTES;

    damages = (struct input){data, bytes};
    packets_sent[0] = packets_sent[1] = 0;

    enum kind kind = take_byte(&damages) % KINDS;
    nics_parse(&options.nics, cards[kind], nullptr);
    machine_start("star:1,adapters=2", options);
    load_firmware(&gm_mcp_program);
    load_firmware(&mx_mcp_program);
    memset(buffer, 1, BUFFER_BYTES);

    unsigned successes = kind == GM ? converse_by_gm(buffer) : converse_by_mx(buffer);
    assert(damages.bytes || successes == operations[kind]);
    assert(memcmp(buffer - PAGE_BYTES, zeroes, PAGE_BYTES) == 0);
    assert(memcmp(buffer + BUFFER_BYTES, zeroes, PAGE_BYTES) == 0);
    machine_stop();
    return 0;
}

void fuzz_examples(void)
{
    for (unsigned kind = 0; kind < KINDS; kind++) {
        example_new(kind);
        for (uint8_t packet = 0; packet < 220; packet += packet < FIRST_MAPPING_PACKET ? 3 : 13) {
            GByteArray *example = example_new(kind);

            example_record(example, packet % DAMAGES, (uint8_t[]){packet, 8 + packet % 32, 1}, 3);
            example_record(example, REPEAT, (uint8_t[]){packet + 2, 8 + packet % 24, 0, 0x80}, 4);
        }
    }
}
