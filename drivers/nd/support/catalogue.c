#include "drivers/nd/support/catalogue.h"

#include "drivers/nd/include/ndwin32_provider.h"

#include <ctype.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>

enum {
    MAX_FILE_BYTES = 1 << 20
};

static const char *variable(const char *name)
{
    const char *value = getenv(name);

    return value && *value ? value : nullptr;
}

static char *catalogue_path(void)
{
    const char *config = variable("XDG_CONFIG_HOME"), *home = variable("HOME");
    char *path;

    if (variable("ND_CATALOGUE"))
        return strdup(variable("ND_CATALOGUE"));
    if (!config && !home)
        return nullptr;
    return asprintf(&path, "%s%s/networkdirect/providers", config ? config : home, config ? "" : "/.config") <
                   0
               ? nullptr
               : path;
}

void built_in_provider(char path[PATH_MAX])
{
    Dl_info library = {.dli_fname = ""};

    dladdr(GetProcessHeap(), &library);
    const char *slash = strrchr(library.dli_fname, '/');

    snprintf(path, PATH_MAX, "%.*s" BUILT_IN_PROVIDER, slash ? (int)(slash + 1 - library.dli_fname) : 0,
             library.dli_fname);
}

static char *trim(char *text)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";

    if (!strncmp(text, byte_order_mark, strlen(byte_order_mark)))
        text += strlen(byte_order_mark);
    for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

/* Returns nullptr, or what is wrong with the line. */
static const char *add_line(struct catalogue *catalogue, char *line)
{
    const char *text = trim(line);
    struct catalogue_line *lines = realloc(catalogue->lines, (catalogue->count + 1) * sizeof *lines);
    char *copy = lines ? strdup(text) : nullptr;

    if (lines)
        catalogue->lines = lines;
    if (!copy)
        return strerror(ENOMEM);
    lines[catalogue->count] = (struct catalogue_line){copy, *text == '/'};
    if (*text && *text != '#' && *text != '/') {
        free(copy);
        return "expected the absolute path of a library";
    }
    catalogue->count++;
    return nullptr;
}

/* A line may also end with CR, alone or before its LF. */
static const char *add_lines(struct catalogue *catalogue, char *text)
{
    const char *problem = nullptr;

    while (!problem && text && *text) {
        char *rest = strsep(&text, "\n");

        do
            problem = add_line(catalogue, strsep(&rest, "\r"));
        while (!problem && rest && *rest);
    }
    return problem;
}

/* Returns nullptr, or what is wrong with the file as a whole. */
static const char *read_text(FILE *file, char *text)
{
    size_t bytes = text ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;

    if (!text || ferror(file))
        return strerror(errno);
    if (bytes > MAX_FILE_BYTES)
        return "larger than the limit of 1 MiB";
    text[bytes] = '\0';
    return strlen(text) == bytes ? nullptr : "not a text file; save it as UTF-8";
}

bool catalogue_read(struct catalogue *catalogue)
{
    *catalogue = (struct catalogue){.path = catalogue_path()};
    FILE *file = catalogue->path ? fopen(catalogue->path, "re") : nullptr;

    if (!file) {
        /* A home folder that is closed to us holds nothing of ours. */
        if (!catalogue->path || errno == ENOENT || (errno == EACCES && !variable("ND_CATALOGUE")))
            return true;
        fprintf(stderr, "%s: %s\n", catalogue->path, strerror(errno));
        return false;
    }
    char *text = malloc(MAX_FILE_BYTES + 1);
    const char *problem = read_text(file, text);

    if (problem)
        fprintf(stderr, "%s: %s\n", catalogue->path, problem);
    else if ((problem = add_lines(catalogue, text)))
        fprintf(stderr, "%s:%zu: %s\n", catalogue->path, catalogue->count + 1, problem);
    free(text);
    fclose(file);
    return !problem;
}

void catalogue_free(struct catalogue *catalogue)
{
    for (size_t i = 0; i < catalogue->count; i++)
        free(catalogue->lines[i].text);
    free(catalogue->lines);
    free(catalogue->path);
}

const char *provider_load(struct provider *provider, const char *path)
{
    /* Its code stays mapped, since the program may hold its objects for longer than we hold the provider. */
    *provider = (struct provider){.library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE)};
    if (!provider->library)
        return dlerror();
    typeof(DllGetClassObject) *get_class = dlsym(provider->library, "DllGetClassObject");
    const CLSID any_class = {};
    IClassFactory *factory;

    if (get_class && FAILED(get_class(&any_class, &IID_IND2Provider, (void **)&provider->v2)))
        provider->v2 = nullptr;
    if (get_class && SUCCEEDED(get_class(&any_class, &IID_IClassFactory, (void **)&factory))) {
        if (FAILED(
                factory->lpVtbl->CreateInstance(factory, nullptr, &IID_INDProvider, (void **)&provider->v1)))
            provider->v1 = nullptr;
        factory->lpVtbl->Release(factory);
    }
    if (provider->v1 || provider->v2)
        return nullptr;
    provider_unload(provider);
    return "not a Network Direct provider";
}

void provider_unload(struct provider *provider)
{
    if (provider->v1)
        provider->v1->lpVtbl->Release(provider->v1);
    if (provider->v2)
        provider->v2->lpVtbl->Release(provider->v2);
    dlclose(provider->library);
}
