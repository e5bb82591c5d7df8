/* Picks the generator, or the reader by a file's content. */
#include "fabric/topology/scan.h"
#include "fabric/topology/sources.h"

static const struct format {
    bool (*owns_line)(char *line);
    void (*read)(struct builder *builder);
} formats[] = {
    {is_ibnetdiscover_line, read_ibnetdiscover},
    {is_port_table_line, read_port_table},
    {is_ibdm_line, read_ibdm},
    {is_slurm_line, read_slurm},
    {is_score_line, read_score},
};

bool is_terminal_noise(const char *line)
{
    static const char *const starts[] = {
        "DR path ", "ibdebug:", "ibwarn:", "ibpanic:", "iberror:", "ibnetdiscover:", "$ "};
    const char *prompt_end = strpbrk(line, "$#%");

    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        if (g_str_has_prefix(line, starts[i]))
            return true;
    /* libibnetdisc starts its errors with "FILE.c:LINE;". */
    return strstr(line, ".c:") || (prompt_end && memchr(line, '@', (size_t)(prompt_end - line)));
}

static const struct format *recognise(const char *text)
{
    char start[512];

    while (*text) {
        size_t length = strcspn(text, "\n"), kept = MIN(length, sizeof(start) - 1);

        for (size_t i = 0; i < G_N_ELEMENTS(formats) && *skip_blanks(text) != '#'; i++) {
            memcpy(start, text, kept);
            start[kept] = '\0';
            if (formats[i].owns_line(start))
                return &formats[i];
        }
        text += length + strspn(text + length, "\n");
    }
    return nullptr;
}

struct topology *topology_parse(struct text_file *file, const struct topology_options *options,
                                GError **error)
{
    text_file_replace_no_break_spaces(file);

    const struct format *format = recognise(file->text);
    struct builder builder;

    builder_init(&builder, file);
    if (format)
        format->read(&builder);
    else if (!file->text[strspn(file->text, " \t\n")])
        (void)builder_fail(&builder, "the file is empty");
    else
        (void)builder_fail(&builder,
                           "not a topology: expected ibnetdiscover output, an ibsim net file, an IBDM "
                           ".topo file, Slurm's topology.conf or SCore's PM/Myrinet file");
    return builder_finish(&builder, options, error);
}

struct topology *topology_load(const char *source, const struct topology_options *options, GError **error)
{
    if (!source)
        source = "star:4";

    struct text_file file = {.path = (char *)source};

    if (is_generator(source)) {
        struct builder builder;

        builder_init(&builder, &file);
        generate(&builder, source);
        return builder_finish(&builder, options, error);
    }
    if (!text_file_read(&file, source, TOPO_MAX_FILE_BYTES, error)) {
        if (error && !strpbrk(source, "/.") && !g_file_test(source, G_FILE_TEST_EXISTS)) {
            g_clear_error(error);
            file.path = (char *)source;
            text_file_set_error(&file, 0, error,
                                "no such file, and not pair, star:HOSTS, fat-tree:HOSTS, "
                                "clos:HOSTS, torus:XxYxZ or dragonfly:GROUPS");
        }
        return nullptr;
    }

    struct topology *topology = topology_parse(&file, options, error);

    text_file_clear(&file);
    return topology;
}
