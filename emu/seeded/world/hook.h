/* How the guest-side core tells a seeded run's library of what makes no system call. */
#pragma once

#include <stdint.h>

/* A poll has found nothing. Its address is nullptr in a live run. */
[[gnu::weak, gnu::visibility("default")]] void fauxband_seeded_idle(void);

/* Rings a QP's doorbell without a system call. Its address too is nullptr in a live run. */
[[gnu::weak, gnu::visibility("default")]] void fauxband_seeded_doorbell(uint32_t qpn);
