/* All that programs want from it is in winsock2.h. */
#pragma once

#include "winsock2.h"
