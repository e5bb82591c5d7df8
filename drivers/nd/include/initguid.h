/* On Windows it gives the GUIDs storage. Ours have it in each file. */
#pragma once

#include "unknwn.h"
