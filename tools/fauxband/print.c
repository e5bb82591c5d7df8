/* What the command itself prints. It may quote files and guests, which must not steer the terminal. */
#include "fabric/base/plain_text.h"
#include "tools/fauxband/command.h"

#include <errno.h>
#include <stdio.h>

void say(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "fauxband: %s\n", blank_controls(text));
}

static void write_lines(FILE *out, const char *prefix, const char *text)
{
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

    for (char **line = lines; *line; line++)
        if (**line)
            fprintf(out, "%s%s\n", prefix, blank_controls(*line));
}

void say_lines(const char *text)
{
    write_lines(stderr, "fauxband: ", text);
}

void show_lines(const char *prefix, const char *text)
{
    write_lines(stdout, prefix, text);
}

int refuse_error(GError *error)
{
    say("%s", error->message);
    g_error_free(error);
    return STATUS_BAD_INPUT;
}

int finish_output(int status)
{
    if (status == STATUS_BAD_INPUT)
        return status;
    if (fflush(stdout))
        return refuse("cannot write the output: %s", g_strerror(errno));
    return ferror(stdout) ? refuse("cannot write the output") : status;
}

char *shell_word(const char *word)
{
    g_autofree char *shown = blank_controls(g_utf8_make_valid(word, -1));

    if (*word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "%+,-./:=@_")])
        return g_strdup(word);
    if (strcmp(shown, word) == 0)
        return g_shell_quote(word);

    g_autofree char *escaped = g_strescape(word, nullptr);
    g_autoptr(GString) inside = g_string_new(escaped);
    g_string_replace(inside, "'", "\\'", 0);
    return g_strdup_printf("$'%s'", inside->str);
}
