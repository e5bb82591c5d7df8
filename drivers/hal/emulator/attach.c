/* The calls that go to the server. */
#include "drivers/hal/emulator/client.h"

#include "drivers/hal/common/lanai_back_end.h"
#include "drivers/hal/system.h"
#include "emu/lanai/shared/calls.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <valgrind/memcheck.h>

enum {
    BUSY_RETRY_NS = 20000
};

/* The server waits for no guest, so it is we who wait while one runs the card. */
static int call_when_free(struct guest_call *call)
{
    int64_t result;

    while ((result = guest_call(call)) == -EAGAIN)
        hal_sleep(BUSY_RETRY_NS);
    return (int)result;
}

static const struct card *find_card(uint32_t unit)
{
    int64_t index =
        guest_call(&(struct guest_call){SERVICE_LANAI, LANAI_OP_FIND, .in = &unit, .in_bytes = sizeof(unit)});

    return index < 0 ? nullptr
                     : &((const struct card_table *)arena_root(&guest_arena, ARENA_ROOT_LANAI))->cards[index];
}

int hal_lanai_probe(unsigned unit, struct lanai_info *info)
{
    const struct card *card = find_card(unit);

    if (!card)
        return -ENODEV;
    *info = card->info;
    return 0;
}

/* Returns a descriptor, or a negative errno. */
static int image_file(const struct hal_firmware *firmware)
{
    ssize_t bytes = firmware->image_end - firmware->image;
    int fd = memfd_create(firmware->program->name, MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    if (syscall(SYS_write, fd, firmware->image, bytes) == bytes)
        return fd;
    guest_close(fd);
    return -ENOMEM;
}

static int attach(struct client *client, const struct hal_lanai_options *options,
                  struct lanai_attached *reply)
{
    /* Drivers attach just to look a name up, so the image that the server has already is not sent again. */
    static thread_local struct {
        const struct hal_firmware *firmware;
        uint32_t image;
    } last;
    struct lanai_attach wanted = {.card = client->card->index,
                                  .host_memory_bytes = options->host_memory_bytes,
                                  .arena_address = (uintptr_t)guest_arena.base,
                                  .image = last.firmware == options->firmware ? last.image : 0};
    int fd = wanted.image ? 0 : image_file(options->firmware);

    if (fd < 0)
        return fd;
    int error = call_when_free(&(struct guest_call){
        SERVICE_LANAI, LANAI_OP_ATTACH, client->file.id, .in = &wanted, .in_bytes = sizeof(wanted),
        .in_fd = wanted.image ? nullptr : &fd, .out = reply, .out_capacity = sizeof(*reply)});
    if (!wanted.image)
        guest_close(fd);
    if (error || reply->error)
        return error ? error : reply->error;
    last.firmware = options->firmware;
    last.image = reply->image;
    return 0;
}

static int open_client(struct client *client, const struct hal_lanai_options *options,
                       struct lanai_attached *reply)
{
    int error = guest_offer_memory();

    if (!error)
        error = guest_file_open(&client->file, &(struct guest_call){SERVICE_LANAI});
    if (error)
        return error;
    client->file.lifeline = guest_hide_fd(client->file.lifeline);
    error = attach(client, options, reply);
    if (error)
        guest_close(client->file.lifeline);
    return error;
}

int hal_lanai_open(const struct hal_lanai_options *options, struct hal_lanai **lanai,
                   char why[LANAI_TEXT_BYTES])
{
    const struct card *card = find_card(options->unit);
    struct lanai_attached reply = {};

    if (!card) {
        snprintf(why, LANAI_TEXT_BYTES, "this host has no board %u: see --nic of `fauxband run`",
                 options->unit);
        return -ENODEV;
    }
    struct client *client = calloc(1, sizeof(*client));
    if (client)
        client->card = card;
    int error = client ? open_client(client, options, &reply) : -ENOMEM;
    if (error) {
        snprintf(why, LANAI_TEXT_BYTES, "%s", reply.error ? reply.why : strerror(-error));
        free(client);
        return error;
    }
    uint64_t memory = card->clients[reply.client].memory;
    client->lanai = (struct hal_lanai){&card->info, reply.client, arena_at(&guest_arena, card->sram),
                                       memory ? arena_at(&guest_arena, memory) : nullptr};
    client->state = arena_at(&guest_arena, card->state);
    /* The arena is hidden from Valgrind, which would then object to each futex call on these. */
    VALGRIND_MAKE_MEM_DEFINED(client->state->interrupts, sizeof(client->state->interrupts));
    client->mcp = options->firmware->program;
    client->image = reply.image;
    client_init_site(client);
    *lanai = &client->lanai;
    return 0;
}

void hal_lanai_close(struct hal_lanai *lanai)
{
    struct client *client = client_of(lanai);

    /* A forked child closes only its copy. */
    if (client->site.process == guest_process_id)
        call_when_free(&(struct guest_call){SERVICE_LANAI, LANAI_OP_DETACH, client->file.id});
    guest_close(client->file.lifeline);
    free(client);
}

int hal_lanai_control(struct hal_lanai *lanai, void *data, size_t bytes)
{
    char reply[LANAI_CONTROL_BYTES + sizeof(int)];
    int result = call_when_free(&(struct guest_call){SERVICE_LANAI, LANAI_OP_CONTROL,
                                                     client_of(lanai)->file.id, .in = data, .in_bytes = bytes,
                                                     .out = reply, .out_capacity = sizeof(reply)});

    if (result)
        return result;
    if (bytes)
        memcpy(data, reply, bytes);
    memcpy(&result, reply + bytes, sizeof(result));
    return result;
}

void client_report(uint32_t card, const char *text)
{
    struct lanai_report report = {card};

    snprintf(report.text, sizeof(report.text), "%s", text);
    guest_call(
        &(struct guest_call){SERVICE_LANAI, LANAI_OP_REPORT, .in = &report, .in_bytes = sizeof(report)});
}

void hal_lanai_report_text(struct hal_lanai *lanai, const char *text)
{
    client_report(client_of(lanai)->card->index, text);
}
