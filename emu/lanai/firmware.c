/* A firmware image is a shared object that a driver carries within it, and hands over when it attaches. */
#include "emu/lanai/board.h"

#include "emu/lanai/shared/calls.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

void firmware_free(void *data)
{
    struct firmware *firmware = data;

    if (firmware->library)
        dlclose(firmware->library);
    g_clear_pointer(&firmware->bytes, g_bytes_unref);
    close(firmware->fd);
    g_free(firmware);
}

const struct firmware *firmware_find(struct lanais *lanais, int fd, char why[LANAI_TEXT_BYTES])
{
    struct firmware *firmware = g_new(struct firmware, 1);
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, nullptr);

    *firmware =
        (struct firmware){lanais->firmwares->len + 1, file ? g_mapped_file_get_bytes(file) : nullptr, fd};
    for (guint i = 0; file && i < lanais->firmwares->len; i++) {
        const struct firmware *known = lanais->firmwares->pdata[i];

        if (g_bytes_equal(known->bytes, firmware->bytes)) {
            firmware_free(firmware);
            return known;
        }
    }
    /* The descriptor stays open, so that no later image gets this name. */
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", getpid(), fd);
    firmware->library = file ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : nullptr;
    const struct mcp *const *entry = firmware->library ? dlsym(firmware->library, MCP_ENTRY_SYMBOL) : nullptr;
    if (!entry) {
        g_snprintf(why, LANAI_TEXT_BYTES, "the firmware image cannot be loaded: %s",
                   file ? dlerror() : "unreadable");
        firmware_free(firmware);
        return nullptr;
    }
    firmware->mcp = *entry;
    g_ptr_array_add(lanais->firmwares, firmware);
    return firmware;
}

static void reset(struct board *board)
{
    struct card_state *state = board->state;

    board->card->image = 0;
    board->firmware = nullptr;
    board_stop(board);
    board_say_stop(board, false);
    fallocate(board->lanais->emu->arena.fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
              (off_t)board->card->sram, board->card->info.sram_bytes);
    card_set_progress(state, (struct card_progress){});
    state->doorbells = 0;
    state->wants_room = state->blocked = false;
    for (unsigned i = 0; i < LANAI_TIMERS; i++)
        state->timer_requests[i] = 0;
    for (unsigned i = 0; i < CARD_INBOX_SLOTS && card_next_arrival(state); i++)
        state->inbox_head++;
}

bool board_load(struct board *board, struct card_run *run, const struct firmware *firmware,
                char why[LANAI_TEXT_BYTES])
{
    reset(board);
    run->mcp = firmware->mcp;
    if (!run->mcp->start(&run->lanai, why)) {
        run->mcp = nullptr;
        return false;
    }
    board->firmware = firmware;
    board->card->image = firmware->image;
    return true;
}
