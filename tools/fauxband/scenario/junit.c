#include "tools/fauxband/scenario/junit.h"

#include "fabric/base/markup.h"

#include <string.h>

static void write_attribute(FILE *file, const char *name, const char *text)
{
    fprintf(file, " %s=\"", name);
    markup_write_bytes(file, text, strcspn(text, "\n"));
    fputc('"', file);
}

static void write_case(FILE *file, const struct test_case *test)
{
    const char *element = test->status == STATUS_MISSED ? "failure" : "error";

    fputs("    <testcase classname=\"fauxband\"", file);
    write_attribute(file, "name", test->scenario->name);
    write_attribute(file, "file", test->scenario->path);
    if (!test->report) {
        fputs("><skipped message=\"the tests were stopped before it started\"/></testcase>\n", file);
        return;
    }
    fprintf(file, " time=\"%.3f\"%s>\n", test->seconds, test->status ? "" : "/");
    if (!test->status)
        return;

    const char *first_miss = strstr(test->report, "expected: ");
    fprintf(file, "      <%s", element);
    write_attribute(file, "message", first_miss ? first_miss : test->report);
    fputc('>', file);
    markup_write(file, test->report);
    fprintf(file, "</%s>\n    </testcase>\n", element);
}

bool junit_write(FILE *file, const struct test_case *cases, unsigned count, double seconds)
{
    unsigned failures = 0, errors = 0, skipped = 0;

    for (unsigned i = 0; i < count; i++) {
        failures += cases[i].status == STATUS_MISSED;
        errors += cases[i].status && cases[i].status != STATUS_MISSED;
        skipped += !cases[i].report;
    }
    g_autofree char *totals = g_strdup_printf(
        "name=\"fauxband\" tests=\"%u\" failures=\"%u\" errors=\"%u\" skipped=\"%u\" time=\"%.3f\"", count,
        failures, errors, skipped, seconds);
    fprintf(file, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites %s>\n  <testsuite %s>\n", totals,
            totals);
    for (unsigned i = 0; i < count; i++)
        write_case(file, &cases[i]);
    fputs("  </testsuite>\n</testsuites>\n", file);

    bool written = !ferror(file);
    return fclose(file) == 0 && written;
}
