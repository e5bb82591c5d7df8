/*
 * An emulator and its guests in one thread, so that the fuzzer sees both. The guest core is the real one,
 * but each call is served on the spot, and time passes only when told to.
 */
#pragma once

#include "emu/guest/guest.h"
#include "emu/server/emu.h"
#include "tests/fuzz/harness/fuzz.h"

enum {
    MACHINE_MEMORY_BYTES = 16384
};

extern struct emu *machine;

/* Afterwards the guest is on the first host. */
void machine_start(const char *topology, struct emu_options options);

/* Closes the guests' devices, too. */
void machine_stop(void);

/* The guest becomes that host's process. There are two. */
void machine_switch_host(uint32_t host);

/* Lets time pass, but gives up after many events: a guest can start traffic that never ends. */
void machine_run(uint64_t duration_ns);

/* All that a guest may register. It starts zeroed, and the pages around it are closed. */
uint8_t *machine_memory(void);

/* The fabric's index of the port of one of the guest's adapters. */
uint32_t machine_port(unsigned adapter);

/* As the preload would pass them on. They yield what the system call would, or a negative errno. */
ssize_t machine_write(int fd, const void *data, size_t bytes);
int machine_ioctl(int fd, unsigned long request, void *argument);
void machine_close(int fd);

/* port.c, which stands in for the DPDK port. */
void port_receive(const uint8_t *frame, size_t bytes);
const uint8_t *port_last_sent(void);
