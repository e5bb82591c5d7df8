/* Programs that the preload cannot enter. The fauxband command uses this too. It is safe after vfork. */
#pragma once

/* Where libc looks for a program when PATH is unset. */
#define DEFAULT_PATH "/bin:/usr/bin"
/* ASan otherwise insists on being the first library. */
#define ASAN_SETTING "verify_asan_link_order=0"

/* If the program is static or setuid, leaves a line in the run's folder that says so, and returns true. Keeps
 * errno. */
bool program_check(const char *folder, const char *file, bool search_path);
