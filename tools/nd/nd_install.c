/* Registers, lists and removes Network Direct providers. */
#include "drivers/nd/support/catalogue.h"
#include "tools/mx/utility.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/file.h>

static const char usage[] = "usage: nd_install -l | -i LIBRARY | -r LIBRARY\n"
                            "  -l          list the providers, in the order in which they are tried\n"
                            "  -i LIBRARY  register one\n"
                            "  -r LIBRARY  remove one\n";

static void describe(const char *path, const char *remark)
{
    struct provider provider;
    const char *problem = provider_load(&provider, path);

    if (problem) {
        printf("%s: unusable: %s\n", path, problem);
        return;
    }
    printf("%s: %s%s\n", path,
           !provider.v1  ? "version 2"
           : provider.v2 ? "versions 1 and 2"
                         : "version 1",
           remark);
    provider_unload(&provider);
}

static void list(const struct catalogue *catalogue)
{
    char built_in[PATH_MAX];

    for (size_t i = 0; i < catalogue->count; i++)
        if (catalogue->lines[i].is_entry)
            describe(catalogue->lines[i].text, "");
    built_in_provider(built_in);
    describe(built_in, ", built in");
}

static void check_provider(const char *path)
{
    struct provider provider;

    if (strpbrk(path, "\r\n") || isspace((unsigned char)path[strlen(path) - 1]))
        errx(EXIT_FAILURE, "a path in the catalogue cannot hold a line break or end with a blank");
    const char *problem = provider_load(&provider, path);

    if (problem)
        errx(EXIT_FAILURE, "cannot register %s: %s", path, problem);
    provider_unload(&provider);
}

/* The file is replaced whole, so the lock is on its folder. It lasts until we exit. */
static void lock_folder(const char *catalogue_path)
{
    g_autofree char *folder = g_path_get_dirname(catalogue_path);
    int fd = g_mkdir_with_parents(folder, 0755) ? -1 : open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (fd < 0 || flock(fd, LOCK_EX))
        err(EXIT_FAILURE, "%s", folder);
}

static void change(const struct catalogue *catalogue, const char *path, bool add)
{
    g_autoptr(GString) text = g_string_new("");
    g_autoptr(GError) error = nullptr;
    g_autofree char *link_target = realpath(catalogue->path, nullptr);
    bool found = false;

    for (size_t i = 0; i < catalogue->count; i++) {
        bool same = !strcmp(catalogue->lines[i].text, path);

        found |= same;
        if (add || !same)
            g_string_append_printf(text, "%s\n", catalogue->lines[i].text);
    }
    if (!add && !found)
        errx(EXIT_FAILURE, "%s is not in %s", path, catalogue->path);
    if (add && !found)
        g_string_append_printf(text, "%s\n", path);
    if (!g_file_set_contents(link_target ? link_target : catalogue->path, text->str, -1, &error))
        errx(EXIT_FAILURE, "%s", error->message);
    printf("%s %s %s\n", path, !add ? "removed from" : found ? "is already in" : "added to", catalogue->path);
}

static void read_or_exit(struct catalogue *catalogue)
{
    if (!catalogue_read(catalogue))
        exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    int option = getopt(argc, argv, "li:r:h");
    struct catalogue catalogue;

    if (option == -1 || option == '?' || option == 'h' || optind < argc)
        exit_with_usage(option, usage);
    read_or_exit(&catalogue);
    if (option == 'l') {
        list(&catalogue);
    } else {
        g_autofree char *path = g_canonicalize_filename(optarg, nullptr);

        if (!catalogue.path)
            errx(EXIT_FAILURE, "set HOME or ND_CATALOGUE, to say where the catalogue is");
        if (option == 'i')
            check_provider(path);
        lock_folder(catalogue.path);
        catalogue_free(&catalogue);
        read_or_exit(&catalogue);
        change(&catalogue, path, option == 'i');
    }
    catalogue_free(&catalogue);
    return EXIT_SUCCESS;
}
