/* Programs include it for exit(). */
#pragma once

#include <stdlib.h>
