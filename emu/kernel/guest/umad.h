/* Between the umad device and its ioctls. */
#pragma once

#include "emu/guest/guest.h"
#include "emu/kernel/shared/umad_registration.h"

/* Each returns a negative errno on failure. The first returns the agent's number. */
int umad_add_agent(struct guest_file *file, const struct umad_registration *registration,
                   bool with_pkey_index);
int umad_remove_agent(struct guest_file *file, uint32_t number);
int umad_enable_pkey_index(struct guest_file *file);

int umad_ioctl(struct guest_file *file, int fd, unsigned long request, void *argument);
