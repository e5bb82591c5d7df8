/* Between the LANai's back ends and the logic that they share. */
#pragma once

#include "drivers/hal/lanai.h"

/* Each back end has this. */
void hal_lanai_report_text(struct hal_lanai *lanai, const char *text);
