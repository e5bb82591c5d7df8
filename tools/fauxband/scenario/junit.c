#include "tools/fauxband/scenario/junit.h"

#include <string.h>

/* XML has no way at all to write most control characters, so they become U+FFFD. */
static void write_escaped(FILE *file, const char *text, size_t bytes)
{
    g_autofree char *valid = g_utf8_make_valid(text, (gssize)bytes);
    g_autoptr(GString) allowed = g_string_new(NULL);

    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar c = g_utf8_get_char(next);

        g_string_append_unichar(
            allowed, (c < ' ' && c != '\n' && c != '\t') || c == 0xfffe || c == 0xffff ? 0xfffd : c);
    }
    g_autofree char *escaped = g_markup_escape_text(allowed->str, -1);
    fputs(escaped, file);
}

static void write_attribute(FILE *file, const char *name, const char *text)
{
    fprintf(file, " %s=\"", name);
    write_escaped(file, text, strcspn(text, "\n"));
    fputc('"', file);
}

static void write_case(FILE *file, const struct test_case *test)
{
    const char *element = test->status == STATUS_MISSED ? "failure" : "error";
    const char *first_miss = strstr(test->report, "expected: ");

    fputs("    <testcase classname=\"fauxband\"", file);
    write_attribute(file, "name", test->scenario->name);
    write_attribute(file, "file", test->scenario->path);
    fprintf(file, " time=\"%.3f\"%s>\n", test->seconds, test->status ? "" : "/");
    if (!test->status)
        return;
    fprintf(file, "      <%s", element);
    write_attribute(file, "message", first_miss ? first_miss : test->report);
    fputc('>', file);
    write_escaped(file, test->report, strlen(test->report));
    fprintf(file, "</%s>\n    </testcase>\n", element);
}

bool junit_write(FILE *file, const struct test_case *cases, unsigned count, double seconds)
{
    unsigned failures = 0, errors = 0;

    for (unsigned i = 0; i < count; i++) {
        failures += cases[i].status == STATUS_MISSED;
        errors += cases[i].status && cases[i].status != STATUS_MISSED;
    }
    g_autofree char *totals =
        g_strdup_printf("name=\"fauxband\" tests=\"%u\" failures=\"%u\" errors=\"%u\" time=\"%.3f\"", count,
                        failures, errors, seconds);
    fprintf(file, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s>\n", totals,
            totals);
    for (unsigned i = 0; i < count; i++)
        write_case(file, &cases[i]);
    fputs("  </testsuite>\n</testsuites>\n", file);

    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}
