/* How the guest-side core tells a seeded run's library of a poll that found nothing. */
#pragma once

/* Its address is NULL in a live run. */
__attribute__((weak, visibility("default"))) void fauxband_seeded_idle(void);
