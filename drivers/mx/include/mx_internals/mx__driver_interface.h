/* Open MPI looks for the calls of mx_io.h under this name. */
#include "../mx_io.h"
