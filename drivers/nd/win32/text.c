/* Wide strings, and Microsoft's dialect of printf. */
#include "drivers/nd/include/tchar.h"

#include <locale.h>
#include <stdarg.h>

/* The caller frees it. nullptr if the locale cannot spell it. */
static char *narrow(const wchar_t *text)
{
    size_t length = wcstombs(nullptr, text, 0);
    char *bytes = length == (size_t)-1 ? nullptr : malloc(length + 1);

    if (bytes)
        wcstombs(bytes, text, length + 1);
    return bytes;
}

static bool skip(const char **text, const char *prefix)
{
    bool found = !strncmp(*text, prefix, strlen(prefix));

    *text += found ? strlen(prefix) : 0;
    return found;
}

/* Translates the size and the letter of one conversion, and returns where the output ends. */
static char *translate_conversion(const char **from, char *to, bool wide)
{
    static const char *const sizes[][2] = {{"I64", "ll"}, {"I32", ""}, {"I", "z"}, {"ll", "ll"},
                                           {"hh", "hh"},  {"h", "h"},  {"l", "l"}, {"w", "l"},
                                           {"z", "z"},    {"j", "j"},  {"t", "t"}, {"L", "L"}};
    const char *size = "";

    for (size_t i = 0; i < ARRAYSIZE(sizes); i++)
        if (skip(from, sizes[i][0])) {
            size = sizes[i][1];
            break;
        }
    char letter = **from;
    bool is_long = !strcmp(size, "l"), other_width = letter == 'S' || letter == 'C';

    if (!letter)
        return to;
    ++*from;
    if (other_width || letter == 's' || letter == 'c') {
        size = is_long || (!*size && wide != other_width) ? "l" : "";
        letter = letter == 's' || letter == 'S' ? 's' : 'c';
    } else if (is_long) {
        size = "";
    }
    to = stpcpy(to, size);
    *to = letter;
    return to + 1;
}

static int print(const char *format, bool wide, va_list arguments)
{
    char *translated = format ? malloc(2 * strlen(format) + 1) : nullptr, *to = translated;

    if (!translated)
        return -1;
    while (*format) {
        if ((*to++ = *format++) != '%')
            continue;
        size_t flags = strspn(format, "-+ #0123456789.*");

        to = mempcpy(to, format, flags);
        format += flags;
        to = translate_conversion(&format, to, wide);
    }
    *to = '\0';
    int printed = vprintf(translated, arguments);

    free(translated);
    return printed;
}

int NdWin32Printf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int printed = print(format, false, arguments);

    va_end(arguments);
    return printed;
}

int NdWin32WidePrintf(const wchar_t *format, ...)
{
    char *bytes = narrow(format);
    va_list arguments;

    va_start(arguments, format);
    int printed = print(bytes, true, arguments);

    va_end(arguments);
    free(bytes);
    return printed;
}

FILE *_wfreopen(const wchar_t *path, const wchar_t *mode, FILE *stream)
{
    char *narrow_path = narrow(path), *narrow_mode = narrow(mode);
    FILE *reopened = narrow_path && narrow_mode ? freopen(narrow_path, narrow_mode, stream) : nullptr;

    free(narrow_path);
    free(narrow_mode);
    return reopened;
}

int wcscpy_s(wchar_t *to, size_t room, const wchar_t *from)
{
    if (!to || !room)
        return EINVAL;
    *to = L'\0';
    if (!from || wcslen(from) >= room)
        return from ? ERANGE : EINVAL;
    wmemcpy(to, from, wcslen(from) + 1);
    return 0;
}

int NdWin32CallWideMain(int argc, char **argv, int (*wide_main)(int, wchar_t **))
{
    /* Like any arguments they last until the program ends. */
    static wchar_t **words;

    setlocale(LC_CTYPE, "C.UTF-8");
    words = calloc(argc + 1, sizeof *words);
    for (int i = 0; i < argc; i++) {
        size_t room = strlen(argv[i]) + 1;

        if (!words || !(words[i] = calloc(room, sizeof **words)) ||
            mbstowcs(words[i], argv[i], room) == (size_t)-1) {
            fprintf(stderr, "%s: argument %d: %s\n", argv[0], i, strerror(errno));
            return EXIT_FAILURE;
        }
    }
    return wide_main(argc, words);
}
