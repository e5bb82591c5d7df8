/* Drivers' calls: what a card's kernel driver would do. */
#include "emu/lanai/board.h"

#include "emu/kernel/hosts.h"
#include "emu/lanai/shared/calls.h"

#include <errno.h>
#include <string.h>

static struct lanais *lanais_of(struct service *service)
{
    return container_of(service, struct lanais, service);
}

const struct process *attached_process(const struct lanais *lanais, uint32_t id)
{
    return g_hash_table_lookup(lanais->processes, GUINT_TO_POINTER(id));
}

void attachment_free(struct lanais *lanais, struct attachment *attachment)
{
    bool last = true;

    g_ptr_array_remove_fast(lanais->attachments, attachment);
    for (guint i = 0; i < lanais->attachments->len; i++)
        last &= ((struct attachment *)lanais->attachments->pdata[i])->process != attachment->process;
    if (last)
        g_hash_table_remove(lanais->processes, GUINT_TO_POINTER(attachment->process->id));
    process_unref(lanais->emu, attachment->process);
    g_free(attachment);
}

static void detach(struct attachment *attachment, struct card_run *run)
{
    struct board *board = g_steal_pointer(&attachment->board);
    struct card_client *client = &board->card->clients[attachment->client];

    if (run->mcp->detach)
        run->mcp->detach(&run->lanai, attachment->client);
    lanai_commit(&run->lanai);
    board_publish_all(board);
    client->id = 0;
    arena_free(&board->lanais->emu->arena, client->memory, client->memory_bytes);
    board->state->sleepers -= atomic_exchange(&board->state->interrupts[attachment->client].sleepers, 0);
}

void board_detach_departed(struct board *board, struct card_run *run)
{
    while (board->departed) {
        struct attachment *attachment = board->departed->data;

        board->departed = g_slist_delete_link(board->departed, board->departed);
        detach(attachment, run);
        attachment_free(board->lanais, attachment);
    }
}

static int count_clients(const struct card *card)
{
    int count = 0;

    for (unsigned i = 0; i < LANAI_MAX_CLIENTS; i++)
        count += card->clients[i].id != 0;
    return count;
}

/* A cluster has its driver on every host from boot, so idle cards answer too. One that refuses stays in
 * reset. */
static void load_idle_cards(struct plane *plane, const struct firmware *firmware)
{
    for (uint32_t i = 0; i < plane->lanais->table->count; i++) {
        struct board *board = &plane->lanais->boards[i];
        char why[LANAI_TEXT_BYTES];
        struct card_run run;

        if (board->plane != plane || !board_is_ours(board) || board->firmware == firmware ||
            count_clients(board->card) || !board_enter(board, &run))
            continue;
        board_load(board, &run, firmware, why);
        board_leave(board, &run);
    }
}

static int ensure_firmware(struct board *board, struct card_run *run, const struct firmware *firmware,
                           char why[LANAI_TEXT_BYTES])
{
    if (board->firmware == firmware)
        return 0;
    if (count_clients(board->card)) {
        const char *running = board->firmware->mcp->name;

        g_snprintf(why, LANAI_TEXT_BYTES, "the card is in use with %s%s, so it cannot load %s",
                   strcmp(running, firmware->mcp->name) == 0 ? "another build of " : "", running,
                   firmware->mcp->name);
        return -EBUSY;
    }
    if (!board_load(board, run, firmware, why))
        return -ENOEXEC;
    load_idle_cards(board->plane, firmware);
    return 0;
}

static int add_client(struct board *board, struct attachment *attachment, const struct lanai_attach *wanted,
                      struct lanai_attached *reply)
{
    struct card_client *client = board->card->clients;
    uint64_t memory = 0;

    if (count_clients(board->card) == LANAI_MAX_CLIENTS) {
        g_snprintf(reply->why, sizeof(reply->why), "the card already has %d clients", LANAI_MAX_CLIENTS);
        return -EBUSY;
    }
    if (wanted->host_memory_bytes &&
        !(memory = arena_alloc(&board->lanais->emu->arena, ARENA_WRITABLE, wanted->host_memory_bytes))) {
        g_strlcpy(reply->why, "there is no more pinned memory", sizeof(reply->why));
        return -ENOMEM;
    }
    while (client->id)
        client++;
    client->process = attachment->process->id;
    client->pid = attachment->process->pid;
    client->canary = attachment->process->canary;
    client->memory = memory;
    client->memory_bytes = wanted->host_memory_bytes;
    client->memory_address = wanted->arena_address + memory;
    client->id = ++board->lanais->last_client_id;
    attachment->board = board;
    reply->client = attachment->client = (unsigned)(client - board->card->clients);
    reply->image = board->card->image;
    supervisor_start_rounds(board->lanais);
    return 0;
}

static int attach(struct lanais *lanais, struct attachment *attachment, struct request *request)
{
    const struct lanai_attach *wanted = request_input(request, struct lanai_attach);
    struct lanai_attached *reply = memset(request->out, 0, sizeof(*reply));
    struct card_run run;

    if (!wanted || attachment->board || !wanted->image == (request->in_fd < 0) ||
        wanted->image > lanais->firmwares->len || attachment->process->memory_fd < 0 ||
        wanted->card >= lanais->table->count ||
        lanais->boards[wanted->card].host != attachment->process->host ||
        wanted->host_memory_bytes > CARD_MAX_HOST_MEMORY_BYTES)
        return -EINVAL;
    struct board *board = &lanais->boards[wanted->card];
    if (!board_enter(board, &run))
        return -EAGAIN;
    board_detach_departed(board, &run);
    const struct firmware *firmware = wanted->image ? lanais->firmwares->pdata[wanted->image - 1]
                                                    : firmware_find(lanais, request->in_fd, reply->why);
    request->in_fd = -1;
    reply->error = firmware ? ensure_firmware(board, &run, firmware, reply->why) : -ENOEXEC;
    if (!reply->error)
        reply->error = add_client(board, attachment, wanted, reply);
    board_leave(board, &run);
    request->out_bytes = sizeof(*reply);
    return 0;
}

/* The calls that run the MCP. What the client asked of it before comes first. */
static int call_mcp(struct attachment *attachment, struct request *request)
{
    struct board *board = attachment->board;
    struct card_run run;
    int result = 0;

    if (request->in_bytes > LANAI_CONTROL_BYTES)
        return -EINVAL;
    if (!board_enter(board, &run))
        return -EAGAIN;
    board_detach_departed(board, &run);
    if (board->state->doorbells)
        card_step(&run);
    if (request->op == LANAI_OP_DETACH) {
        detach(attachment, &run);
    } else {
        /* The result goes behind the data, since the MCP's own -EAGAIN must not be taken for ours. */
        memcpy(request->out, request->in, request->in_bytes);
        result = run.mcp->control
                     ? run.mcp->control(&run.lanai, attachment->client, request->out, request->in_bytes)
                     : -ENOTSUP;
        memcpy((char *)request->out + request->in_bytes, &result, sizeof(result));
        request->out_bytes = request->in_bytes + sizeof(result);
    }
    board_leave(board, &run);
    return 0;
}

static int64_t find_card(const struct lanais *lanais, uint32_t host, uint32_t unit)
{
    for (uint32_t i = 0; i < lanais->table->count; i++)
        if (lanais->boards[i].host == host && lanais->table->cards[i].info.unit == unit)
            return i;
    return -ENODEV;
}

static int report(struct lanais *lanais, const struct request *request)
{
    const struct lanai_report *given = request_input(request, struct lanai_report);

    if (!given || given->card >= lanais->table->count || !memchr(given->text, 0, sizeof(given->text)))
        return -EINVAL;
    board_report(&lanais->boards[given->card], given->text);
    return 0;
}

static int give_memory(const struct lanais *lanais, struct request *request, uint32_t id)
{
    const struct process *process = attached_process(lanais, id);

    if (!process || process->memory_fd < 0)
        return -ESRCH;
    request_reply_fd(request, process->memory_fd, false);
    return 0;
}

static int summon(struct lanais *lanais, uint32_t card)
{
    if (card >= lanais->table->count)
        return -EINVAL;
    struct board *board = &lanais->boards[card];
    board_visit_in(board, lanais->table->timed ? board->plane->model->doorbell_ns : 0);
    return 0;
}

static int64_t on_call(struct service *service, struct request *request)
{
    struct lanais *lanais = lanais_of(service);
    struct attachment *attachment = request->file ? request->file->state : nullptr;
    const uint32_t *number = request_input(request, uint32_t);

    switch ((enum lanai_op)request->op) {
    case LANAI_OP_FIND:
        return number ? find_card(lanais, request->caller->process->host, *number) : -EINVAL;
    case LANAI_OP_ATTACH:
        return attachment ? attach(lanais, attachment, request) : -EBADF;
    case LANAI_OP_DETACH:
    case LANAI_OP_CONTROL:
        return attachment && attachment->board ? call_mcp(attachment, request) : -EBADF;
    case LANAI_OP_SUMMON:
        return number ? summon(lanais, *number) : -EINVAL;
    case LANAI_OP_REPORT:
        return report(lanais, request);
    case LANAI_OP_READY:
        hosts_note_listening(lanais->emu->hosts, request->caller->process->host);
        return 0;
    case LANAI_OP_MEMORY:
        return number ? give_memory(lanais, request, *number) : -EINVAL;
    }
    return -EINVAL;
}

static int on_open(struct service *service, struct request *request)
{
    struct lanais *lanais = lanais_of(service);
    struct attachment *attachment = g_new0(struct attachment, 1);

    attachment->process = process_ref(request->file->process);
    g_hash_table_insert(lanais->processes, GUINT_TO_POINTER(attachment->process->id), attachment->process);
    g_ptr_array_add(lanais->attachments, attachment);
    request->file->state = attachment;
    return 0;
}

static void on_release(struct service *service, struct file *file)
{
    struct attachment *attachment = file->state;

    if (!attachment->board) {
        attachment_free(lanais_of(service), attachment);
        return;
    }
    attachment->board->departed = g_slist_append(attachment->board->departed, attachment);
    board_visit_in(attachment->board, 0);
}

void lanai_service_register(struct lanais *lanais)
{
    lanais->service = (struct service){on_open, on_call, on_release};
    service_register(lanais->emu, SERVICE_LANAI, &lanais->service);
}
