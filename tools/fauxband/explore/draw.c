#include "tools/fauxband/explore/draw.h"

#include "fabric/base/rng.h"

#include <inttypes.h>

enum {
    MOST_SURVIVABLE_FAULTS = TRIAL_MOST_FAULTS - 1,
    /* With so many retries, some percent of loss all but never uses them up. */
    RETRIES_FOR_RANDOM_LOSS = 6,
    RETRIES_FOR_A_FLAP = 3,
};

struct draw {
    struct rng rng;
    struct trial *trial;
    const struct terrain *terrain;
    const char *host;
    char *port;
    uint64_t packets;
    bool has_loss; /* Two kinds of loss together could use up the retries. */
};

void trial_add_fault(struct trial *trial, bool is_fatal, const char *format, ...)
{
    struct trial_fault *fault = &trial->faults[trial->fault_count++];
    va_list arguments;

    va_start(arguments, format);
    g_vsnprintf(fault->text, sizeof(fault->text), format, arguments);
    va_end(arguments);
    fault->is_fatal = is_fatal;
}

static const char *terrain_host(const struct terrain *terrain, unsigned index)
{
    const struct topology *topology = terrain->topology;

    return topology->hosts[topology->nodes[topology->ports[terrain->survey.ports[index].port].node].host]
        .name;
}

/* Each order of magnitude is as likely as any other. */
static uint64_t draw_scale(struct draw *draw, uint64_t most)
{
    uint64_t bound = UINT64_C(2) << rng_below(&draw->rng, g_bit_storage(most));

    bound = MIN(bound, MAX(most, 1));
    return bound - rng_below(&draw->rng, (bound + 1) / 2);
}

static uint64_t draw_packet(struct draw *draw)
{
    return 1 + rng_below(&draw->rng, MAX(draw->packets, 1));
}

static unsigned draw_percent(struct draw *draw)
{
    static const unsigned choices[] = {2, 10, 30, 100};

    return choices[rng_below(&draw->rng, G_N_ELEMENTS(choices))];
}

static void choose_target(struct draw *draw)
{
    const struct terrain *terrain = draw->terrain;
    unsigned index = (unsigned)rng_below(&draw->rng, terrain->survey.port_count);

    g_free(draw->port);
    draw->port = topology_port_name(terrain->topology, terrain->survey.ports[index].port);
    draw->host = terrain_host(terrain, index);
    draw->packets = terrain->survey.ports[index].packets;
}

/* Short beside the ACK timeout, so that delay alone never looks like loss. */
static uint64_t longest_delay_us(const struct draw *draw, uint64_t most_us)
{
    return MIN(most_us, draw->terrain->survey.shortest_timeout_ns / NS_PER_US / 16);
}

static void draw_loss(struct draw *draw)
{
    const struct survey *survey = &draw->terrain->survey;
    uint64_t kind = rng_below(&draw->rng, 4), packet = draw_packet(draw);

    draw->has_loss = true;
    if (kind >= 2 && survey->fewest_retries >= RETRIES_FOR_A_FLAP && draw->terrain->has_builtin_sm &&
        survey->shortest_timeout_ns >= 8 * NS_PER_MS)
        trial_add_fault(draw->trial, false, "link-down %s after %" PRIu64 " packets for %" PRIu64 "us",
                        draw->port, packet,
                        draw_scale(draw, MIN(survey->shortest_timeout_ns, NS_PER_S) / NS_PER_US));
    else if (kind == 1 && survey->fewest_retries >= RETRIES_FOR_RANDOM_LOSS)
        trial_add_fault(draw->trial, false, "drop %" PRIu64 "%% on %s after %" PRIu64 " packets",
                        draw_scale(draw, 2), draw->port, packet);
    else
        trial_add_fault(draw->trial, false, "drop packet %" PRIu64 " on %s", packet, draw->port);
}

static void draw_survivable(struct draw *draw)
{
    const struct survey *survey = &draw->terrain->survey;
    bool can_resend = survey->shortest_timeout_ns != CLOCK_NEVER && survey->fewest_retries > 0;
    uint64_t kind = rng_below(&draw->rng, can_resend && !draw->has_loss ? 7 : 5);
    unsigned percent = draw_percent(draw);

    if (kind >= 5)
        draw_loss(draw);
    else if (kind == 4 && longest_delay_us(draw, 1))
        trial_add_fault(draw->trial, false, "delay %" PRIu64 "us on %s",
                        draw_scale(draw, longest_delay_us(draw, 200)), draw->port);
    else if (kind >= 2 && longest_delay_us(draw, 1))
        trial_add_fault(draw->trial, false, "late-dma %u%% by %" PRIu64 "us on %s", percent,
                        draw_scale(draw, longest_delay_us(draw, 500)), draw->host);
    else
        trial_add_fault(draw->trial, false, "stall %u%% by %" PRIu64 "us on %s", percent,
                        draw_scale(draw, 2000), draw->host);
}

static void draw_fatal(struct draw *draw)
{
    uint64_t packet = draw_packet(draw);

    switch (rng_below(&draw->rng, 3)) {
    case 0:
        trial_add_fault(draw->trial, true, "kill %s after %" PRIu64 " packets", draw->host, packet);
        break;
    case 1:
        trial_add_fault(draw->trial, true, "link-down %s after %" PRIu64 " packets", draw->port, packet);
        break;
    default:
        trial_add_fault(draw->trial, true, "drop %" PRIu64 "%% on %s after %" PRIu64 " packets",
                        50 + rng_below(&draw->rng, 51), draw->port, packet);
    }
}

void draw_faults(struct trial *trial, const struct terrain *terrain)
{
    struct draw draw = {rng_stream(trial->seed, "faults", 0), trial, terrain};
    uint64_t count = rng_below(&draw.rng, 8);

    if (!terrain->survey.port_count) {
        if (count)
            trial_add_fault(trial, false, "stall %u%% by %" PRIu64 "us", (unsigned)count * 10,
                            draw_scale(&draw, 2000));
        return;
    }
    /* One seed in eight tries only another schedule. */
    for (count = count ? 1 + count % MOST_SURVIVABLE_FAULTS : 0; count; count--) {
        choose_target(&draw);
        draw_survivable(&draw);
    }
    if (terrain->allows_fatal && rng_below(&draw.rng, 2)) {
        choose_target(&draw);
        draw_fatal(&draw);
    }
    g_free(draw.port);
}
