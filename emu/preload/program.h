/* Programs that the preload cannot enter. The fauxband command uses this too. It is safe after vfork. */
#pragma once

/* Where libc looks for a program when PATH is unset. */
#define DEFAULT_PATH "/bin:/usr/bin"
/* ASan otherwise insists on being the first library. */
#define ASAN_SETTING "verify_asan_link_order=0"

/* A function of the preload's, after which exec goes to whichever run and host its environment names. */
#define LEAVE_HOST_SYMBOL "fauxband_leave_host"

/* Returns why the preload cannot enter the program, and leaves that in the run's folder; or nullptr. Keeps
 * errno. */
const char *program_check(const char *folder, const char *file, bool search_path);
