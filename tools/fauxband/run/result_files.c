#include "tools/fauxband/run/result_files.h"

#include "fabric/base/input_error.h"
#include "fabric/capture/capture.h"
#include "tools/fauxband/command.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* Sets errno if not. */
static bool can_write(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);

    if (g_file_test(path, G_FILE_TEST_IS_DIR)) {
        errno = EISDIR;
        return false;
    }
    return access(path, W_OK) == 0 || (errno == ENOENT && *path && access(folder, W_OK) == 0);
}

/* A device or a pipe may serve twice. */
static bool are_one_file(const char *output, const char *other)
{
    struct stat a, b;

    if (!other)
        return false;
    if (stat(output, &a) == 0 && stat(other, &b) == 0)
        return S_ISREG(a.st_mode) && a.st_dev == b.st_dev && a.st_ino == b.st_ino;

    g_autofree char *first = g_canonicalize_filename(output, nullptr);
    g_autofree char *second = g_canonicalize_filename(other, nullptr);
    return strcmp(first, second) == 0;
}

bool result_files_check(const struct run_plan *plan, const char *other_input, GError **error)
{
    enum {
        OUTPUTS = 3
    };
    const struct {
        const char *path, *what;
    } files[] = {
        {plan->emu.pcap_path, "the capture"},
        {plan->report, "the report"},
        {plan->seed.replay_file, "the replay file"},
        {plan->topology, "the topology"},
        {plan->topology_options.node_name_map, "the node name map"},
        {plan->emu.partitions, "the partitions file"},
        {plan->seed.scenario, "the scenario"},
        {other_input, "an input"},
    };

    for (size_t i = 0; i < OUTPUTS; i++) {
        const char *path = files[i].path;

        if (path && !can_write(path))
            return input_error(error, "cannot write %s %s: %s", files[i].what, path, g_strerror(errno)) ||
                   plan_blame(plan, path, error);
        for (size_t j = i + 1; path && j < G_N_ELEMENTS(files); j++)
            if (are_one_file(path, files[j].path))
                return input_error(error, "%s would overwrite %s, which is %s", files[i].what, path,
                                   files[j].what) ||
                       plan_blame(plan, path, error);
    }
    return true;
}

bool result_files_open(struct emu *emu, const char *report, struct page **page, GError **error)
{
    return (!emu->capture || capture_open(emu->capture, error)) &&
           (!report || (*page = page_open(report, emu, error)));
}

int result_files_close(struct emu *emu, struct page *page, int status)
{
    GError *error = nullptr;

    if (emu->capture && !capture_finish(emu->capture, &error))
        status = refuse_error(g_steal_pointer(&error));
    return page && !page_close(page, status, &error) ? refuse_error(error) : status;
}
