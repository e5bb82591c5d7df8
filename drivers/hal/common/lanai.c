/* The part of lanai.h that is the same on every back end. */
#include "drivers/hal/lanai.h"

#include "drivers/hal/common/lanai_back_end.h"

#include <stdarg.h>
#include <stdio.h>

void hal_lanai_report(struct hal_lanai *lanai, const char *format, ...)
{
    char text[LANAI_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    hal_lanai_report_text(lanai, text);
}
