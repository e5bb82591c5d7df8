/*
 * The hardware abstraction: all that a driver sees of the machine under it. The back end is chosen when
 * linking, so no driver has an #ifdef on it. Calls that can fail return a negative errno.
 */
#pragma once

#include "drivers/hal/ether.h"
#include "drivers/hal/hca.h"
#include "drivers/hal/lanai.h"
#include "drivers/hal/mad.h"
#include "drivers/hal/system.h"
