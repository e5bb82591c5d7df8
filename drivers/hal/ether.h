/* A plain Ethernet port: whole frames, from the destination address on, without the check sequence. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

enum {
    HAL_ETHER_HEADER_BYTES = 14,
    HAL_ETHER_MAX_FRAME_BYTES = 4300
};

/* One owner, and one thread at a time. */
struct hal_ether;

/* -ENODEV if the host has no such port, -EBUSY if it is taken. */
int hal_ether_open(unsigned unit, struct hal_ether **port);
void hal_ether_close(struct hal_ether *port);
const uint8_t *hal_ether_mac(const struct hal_ether *port);

/* Copies the frame. -EAGAIN if the queue is full, -EMSGSIZE if it is no frame's length. */
int hal_ether_send(struct hal_ether *port, const void *frame, size_t bytes);

/* The next frame's length, or 0 if none has come. Never blocks. */
size_t hal_ether_receive(struct hal_ether *port, uint8_t frame[HAL_ETHER_MAX_FRAME_BYTES]);

/* Returns once a frame may have come, or at the deadline. */
void hal_ether_wait(struct hal_ether *port, uint64_t deadline_ns);
