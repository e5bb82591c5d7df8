/* The NDPROV_MX_ environment variables, and messages for the user. */
#pragma once

#include <netinet/in.h>
#include <stdint.h>

static constexpr uint32_t ANY_BOARD = UINT32_MAX;

struct settings {
    uint32_t spin_count; /* 0 with NDPROV_MX_BLOCKING. */
    uint32_t zero_copy_bytes;
    uint32_t timeout_ms;
    uint32_t board; /* Or ANY_BOARD. */
    bool affinity;
    in_addr_t subnet, subnet_mask;
    uint32_t debug_mask;
    bool log_to_file, log_to_stdout;
};

extern struct settings settings;

void settings_read(void);

/* One line on standard error. */
[[gnu::format(printf, 1, 2)]] void warn(const char *format, ...);

enum debug_mask {
    DEBUG_CONNECTOR = 1,
    DEBUG_CQ = 2,
    DEBUG_SEND = 4,
    DEBUG_RECV = 8,
    DEBUG_CADAPTER = 16,
    DEBUG_UNEXP_HANDLER = 32,
    DEBUG_CLISTEN = 64,
    DEBUG_CENDPOINT = 128,
    DEBUG_ALL = 255,
};

/* NDPROV_DEBUG is 0 in the release library, which then holds neither the test nor the text. */
#define LOG(area, ...)                                                                                       \
    do {                                                                                                     \
        if (NDPROV_DEBUG && settings.debug_mask & DEBUG_##area)                                              \
            log_line(#area, __VA_ARGS__);                                                                    \
    } while (0)

[[gnu::format(printf, 2, 3)]] void log_line(const char *area, const char *format, ...);
