/* The faults that only a seeded run has, `late-dma` and `stall`, and the survey that faults are drawn from.
 */
#include "emu/seeded/private.h"
#include "fabric/base/input_error.h"

static bool check_stall(struct fault_handler *handler, const struct fault *fault, GError **error)
{
    struct seeded *seeded = container_of(handler, struct seeded, stall_handler);
    struct world *world = seeded->world;

    if (world->stall_count == WORLD_STALLS)
        return input_error(error, "a run can have only %d such faults", WORLD_STALLS);
    seeded->stall_faults[world->stall_count] = fault;
    world->stalls[world->stall_count++] =
        (struct stall){.host = fault->host,
                       .probability = fault->spec.probability,
                       .longest_ns = fault->spec.delay_ns,
                       .rng = rng_stream(seeded->emu->options.fabric.seed, fault->text, 0)};
    return true;
}

static void switch_stall(struct fault_handler *handler, const struct fault *fault, bool active)
{
    struct seeded *seeded = container_of(handler, struct seeded, stall_handler);

    for (uint32_t i = 0; i < seeded->world->stall_count; i++)
        if (seeded->stall_faults[i] == fault)
            seeded->world->stalls[i].active = active;
}

/* Like any fault with a percentage, it has fired once something is exposed to it. */
static bool begin_stall(struct fault_handler *handler, const struct fault *fault)
{
    switch_stall(handler, fault, true);
    return true;
}

static void end_stall(struct fault_handler *handler, const struct fault *fault)
{
    switch_stall(handler, fault, false);
}

static void count_call(struct call_witness *witness, uint32_t host, const char *verb)
{
    struct survey *survey = &container_of(witness, struct seeded, call_witness)->survey;
    unsigned i = 0;

    while (i < survey->call_count &&
           (survey->calls[i].host != host || strcmp(survey->calls[i].verb, verb) != 0))
        i++;
    if (i == SURVEY_CALLS)
        return;
    survey->call_count = MAX(survey->call_count, i + 1);
    survey->calls[i].host = host;
    g_strlcpy(survey->calls[i].verb, verb, sizeof(survey->calls[i].verb));
    survey->calls[i].count++;
}

void hazards_init(struct seeded *seeded)
{
    static struct fault_handler waits_for_occasion;

    seeded->stall_handler = (struct fault_handler){check_stall, begin_stall, end_stall};
    faults_handle(seeded->emu->faults, FAULT_STALL, &seeded->stall_handler);
    faults_handle(seeded->emu->faults, FAULT_LATE_DMA, &waits_for_occasion);
    seeded->call_witness.call = count_call;
    faults_witness_calls(seeded->emu->faults, &seeded->call_witness);
    seeded->dma_delays = rng_stream(seeded->emu->options.fabric.seed, "dma", 0);
    seeded->survey = (struct survey){.shortest_timeout_ns = CLOCK_NEVER, .fewest_retries = UINT_MAX};
}

uint64_t seeded_dma_delay_ns(struct seeded *seeded, uint32_t host)
{
    enum {
        USUAL_SPREAD_NS = 32
    };

    if (!seeded)
        return 0;
    const struct fault *fault = faults_strike(seeded->emu->faults, FAULT_LATE_DMA, host, nullptr);
    return rng_below(&seeded->dma_delays, fault ? fault->spec.delay_ns : USUAL_SPREAD_NS);
}

void seeded_note_retries(struct seeded *seeded, uint64_t timeout_ns, unsigned retries)
{
    if (!seeded)
        return;
    if (timeout_ns)
        seeded->survey.shortest_timeout_ns = MIN(seeded->survey.shortest_timeout_ns, timeout_ns);
    seeded->survey.fewest_retries = MIN(seeded->survey.fewest_retries, timeout_ns ? retries : 0);
}

void survey_count_packet(struct survey *survey, uint32_t port)
{
    unsigned i = 0;

    while (i < survey->port_count && survey->ports[i].port != port)
        i++;
    if (i == SURVEY_PORTS)
        return;
    survey->port_count = MAX(survey->port_count, i + 1);
    survey->ports[i].port = port;
    survey->ports[i].packets++;
}

const struct survey *seeded_survey(const struct seeded *seeded)
{
    return &seeded->survey;
}
