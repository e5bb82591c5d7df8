/* Each fault's course: waiting for its trigger, in force, over. */
#include "fabric/base/input_error.h"
#include "fabric/fault/private.h"

#include <inttypes.h>

enum {
    MAX_FAULTS = 100000,
    QUOTED_CHARACTERS = 200
};

static void armed_free(void *data)
{
    struct armed_fault *armed = data;

    timer_stop(armed->faults->clock, &armed->timer);
    timer_stop(armed->faults->clock, &armed->flap_timer);
    fault_spec_clear(&armed->fault.spec);
    g_array_unref(armed->sites);
    g_free(armed->fault.text);
    g_free(armed);
}

struct faults *faults_new(const struct topology *topology, struct clock *clock, struct journal *journal,
                          uint64_t seed)
{
    struct faults *faults = g_new(struct faults, 1);

    *faults = (struct faults){
        .topology = topology,
        .clock = clock,
        .journal = journal,
        .seed = seed,
        .all = g_ptr_array_new_with_free_func(armed_free),
        .twins = g_hash_table_new(g_str_hash, g_str_equal),
        .networks = g_ptr_array_new(),
    };
    return faults;
}

void faults_free(struct faults *faults)
{
    g_hash_table_unref(faults->twins);
    g_ptr_array_unref(faults->all);
    g_ptr_array_unref(faults->networks);
    g_free(faults);
}

static uint64_t elapsed_ns(const struct faults *faults)
{
    return clock_now_ns(faults->clock) - faults->start_ns;
}

static void record(const struct armed_fault *armed, const char *what)
{
    const struct fault *fault = &armed->fault;

    journal_add(armed->faults->journal, JOURNAL_FAULT, fault->host, (int)fault->number, "fault %u %s: %s",
                fault->number, what, fault->text);
}

static void flap(struct timer *timer)
{
    struct armed_fault *armed = container_of(timer, struct armed_fault, flap_timer);
    const struct fault_spec *spec = &armed->fault.spec;

    armed->cutting = !armed->cutting;
    timer_start(armed->faults->clock, timer,
                armed->cutting ? spec->delay_ns : spec->period_ns - spec->delay_ns);
    sites_announce(armed);
}

static void come_into_force(struct armed_fault *armed, enum phase phase)
{
    if (armed->phase == PHASE_WAITING)
        armed->fault.began_ns = elapsed_ns(armed->faults);
    armed->phase = phase;
    armed->cutting = cuts_links(armed->fault.spec.kind);
}

static bool is_spent(const struct armed_fault *armed)
{
    return armed->fault.spec.nth && armed->fault.strikes;
}

static void begin(struct armed_fault *armed)
{
    struct fault *fault = &armed->fault;
    struct faults *faults = armed->faults;
    struct fault_handler *handler = faults->handlers[fault->spec.kind];

    if (fault->spec.trigger != TRIGGER_AFTER_PACKETS)
        sites_install(armed);
    come_into_force(armed, PHASE_ACTIVE);
    fault->active = true;
    record(armed, "began");
    if (fault->spec.for_ns || is_spent(armed))
        timer_start(faults->clock, &armed->timer, is_spent(armed) ? 0 : fault->spec.for_ns);
    if (fault->spec.kind == FAULT_FLAP)
        timer_start(faults->clock, &armed->flap_timer, fault->spec.delay_ns);
    if (fault->spec.kind == FAULT_SWAP_CABLES)
        sites_swap(armed);
    sites_announce(armed);
    if (acts_on_cables(fault->spec.kind))
        fault->fired |= !acts_on_packets(fault->spec.kind);
    else if (handler && handler->begin && handler->begin(handler, fault))
        fault->fired = true;
}

static void end(struct armed_fault *armed)
{
    struct fault *fault = &armed->fault;
    struct faults *faults = armed->faults;
    struct fault_handler *handler = faults->handlers[fault->spec.kind];
    uint64_t now_ns = clock_now_ns(faults->clock);

    armed->phase = armed->last_release_ns > now_ns ? PHASE_DRAINING : PHASE_OVER;
    if (armed->phase == PHASE_DRAINING)
        timer_start(faults->clock, &armed->timer, armed->last_release_ns - now_ns);
    armed->cutting = fault->active = false;
    timer_stop(faults->clock, &armed->flap_timer);
    record(armed, "ended");
    if (fault->spec.kind == FAULT_SWAP_CABLES)
        sites_swap(armed);
    sites_announce(armed);
    if (armed->phase == PHASE_OVER)
        sites_remove(armed);
    if (handler && handler->end)
        handler->end(handler, fault);
}

static void advance(struct timer *timer)
{
    struct armed_fault *armed = container_of(timer, struct armed_fault, timer);

    switch (armed->phase) {
    case PHASE_WAITING:
    case PHASE_DUE:
        begin(armed);
        break;
    case PHASE_ACTIVE:
        end(armed);
        break;
    case PHASE_DRAINING:
    case PHASE_OVER:
        armed->phase = PHASE_OVER;
        sites_remove(armed);
        sites_announce(armed);
        break;
    }
}

static void arm(struct armed_fault *armed)
{
    const struct fault_spec *spec = &armed->fault.spec;

    if (spec->trigger == TRIGGER_AFTER_PACKETS) {
        sites_install(armed);
        sites_announce(armed);
    } else if (spec->at_ns) {
        timer_start(armed->faults->clock, &armed->timer, spec->at_ns);
    } else {
        begin(armed);
    }
}

void fault_count_packet(struct armed_fault *armed)
{
    if (++armed->packets_counted < armed->fault.spec.after_packets)
        return;
    come_into_force(armed, PHASE_DUE);
    timer_start(armed->faults->clock, &armed->timer, 0);
}

bool fault_draw(struct armed_fault *armed)
{
    struct fault *fault = &armed->fault;

    armed->occasions++;
    if (fault->spec.nth && armed->occasions != fault->spec.nth)
        return false;
    fault->fired = true;
    if (fault->spec.probability < 1 && rng_unit(&armed->rng) >= fault->spec.probability)
        return false;
    fault->strikes++;
    if (is_spent(armed) && armed->phase == PHASE_ACTIVE)
        timer_start(armed->faults->clock, &armed->timer, 0);
    return true;
}

static bool check(struct armed_fault *armed, GError **error)
{
    const struct fault *fault = &armed->fault;
    struct fault_handler *handler = armed->faults->handlers[fault->spec.kind];

    if (armed->faults->all->len == MAX_FAULTS)
        return input_error(error, "a run can have at most %d faults", MAX_FAULTS);
    if (!handler && !acts_on_cables(fault->spec.kind))
        return input_error(error, "this run has nothing that %s could act on",
                           fault_kind_name(fault->spec.kind));
    return fault_find_target(armed, error) &&
           (!handler || !handler->check || handler->check(handler, fault, error));
}

/* By the fault's own words and not its number, so that adding or removing another changes no draw. */
static struct rng stream_of(const struct faults *faults, char *text)
{
    unsigned twins = GPOINTER_TO_UINT(g_hash_table_lookup(faults->twins, text));

    g_hash_table_insert(faults->twins, text, GUINT_TO_POINTER(twins + 1));
    return rng_stream(faults->seed, text, twins);
}

static struct armed_fault *armed_new(struct faults *faults, const char *text, GError **error)
{
    struct armed_fault *armed = g_new(struct armed_fault, 1);
    struct fault *fault = &armed->fault;

    *armed = (struct armed_fault){
        .fault = {.number = faults->all->len + 1, .port = TOPO_NONE, .node = TOPO_NONE, .host = TOPO_NONE},
        .faults = faults,
        .timer.fire = advance,
        .flap_timer.fire = flap,
        .sites = g_array_new(false, false, sizeof(struct site)),
    };
    fault->text = g_strstrip(g_strdelimit(g_utf8_make_valid(text, -1), "\r\n", ' '));
    if (!fault_spec_parse(fault->text, &fault->spec, error) || !check(armed, error)) {
        g_prefix_error(error, "fault '%.*s': ", QUOTED_CHARACTERS, fault->text);
        armed_free(armed);
        return nullptr;
    }
    return armed;
}

bool faults_check(struct faults *faults, const char *text, GError **error)
{
    struct armed_fault *armed = armed_new(faults, text, error);

    if (!armed)
        return false;
    armed_free(armed);
    return true;
}

const struct fault *faults_add(struct faults *faults, const char *text, GError **error)
{
    struct armed_fault *armed = armed_new(faults, text, error);

    if (!armed)
        return nullptr;
    struct fault *fault = &armed->fault;
    if (fault->spec.probability < 1)
        armed->rng = stream_of(faults, fault->text);
    g_ptr_array_add(faults->all, armed);
    faults->kinds_present |= 1U << fault->spec.kind;
    if (faults->started)
        arm(armed);
    return fault;
}

void faults_start(struct faults *faults)
{
    faults->started = true;
    faults->start_ns = clock_now_ns(faults->clock);
    for (unsigned i = 0; i < faults->all->len; i++)
        arm(faults->all->pdata[i]);
}

uint64_t faults_start_ns(const struct faults *faults)
{
    return faults->start_ns;
}

unsigned faults_count(const struct faults *faults)
{
    return faults->all->len;
}

const struct fault *faults_get(const struct faults *faults, unsigned index)
{
    return &((const struct armed_fault *)faults->all->pdata[index])->fault;
}

void faults_fired_elsewhere(struct faults *faults, unsigned index)
{
    struct armed_fault *armed = faults->all->pdata[index];

    if (armed->phase == PHASE_WAITING && armed->fault.spec.trigger == TRIGGER_AFTER_PACKETS) {
        armed->packets_counted = armed->fault.spec.after_packets;
        fault_count_packet(armed);
    }
    armed->fault.fired = true;
}

void fault_append_since(GString *text, const struct fault *fault)
{
    if (!fault)
        return;
    int decimals = fault->began_ns && fault->began_ns < NS_PER_MS ? 6 : 3;
    g_string_append_printf(text, " since %.*f s (fault %u)", decimals, (double)fault->began_ns / NS_PER_S,
                           fault->number);
}

char *fault_explain_unfired(const struct fault *fault)
{
    const struct armed_fault *armed = container_of(fault, struct armed_fault, fault);
    const char *noun = acts_on_packets(fault->spec.kind) ? "packets" : "calls";
    GString *text = g_string_new(nullptr);

    g_string_printf(text, "fault %u (%s) never fired: ", fault->number, fault->text);
    if (armed->phase == PHASE_WAITING && fault->spec.trigger == TRIGGER_AFTER_PACKETS)
        g_string_append_printf(text, "only %" PRIu64 " packets crossed", armed->packets_counted);
    else if (armed->phase == PHASE_WAITING || armed->phase == PHASE_DUE)
        g_string_append_printf(text, "the run ended after %.3f s",
                               (double)elapsed_ns(armed->faults) / NS_PER_S);
    else if (fault->spec.nth)
        g_string_append_printf(text, "there were only %" PRIu64 " such %s", armed->occasions, noun);
    else if (acts_on_packets(fault->spec.kind))
        g_string_append(text, "no such packet crossed while it was in force");
    else if (fault->spec.kind == FAULT_MEMLOCK || fault->spec.kind == FAULT_PATH_MTU)
        g_string_append(text, "no program asked for more");
    else
        g_string_append(text, "it found nothing to act on");
    return g_string_free(text, false);
}

void faults_handle(struct faults *faults, enum fault_kind kind, struct fault_handler *handler)
{
    faults->handlers[kind] = handler;
}

bool faults_have(const struct faults *faults, enum fault_kind kind)
{
    return faults->kinds_present & 1U << kind;
}

static const struct fault *strike(struct faults *faults, enum fault_kind kind, uint32_t host,
                                  const char *word, uint64_t amount)
{
    const struct fault *first = nullptr;

    for (unsigned i = 0; faults_have(faults, kind) && i < faults->all->len; i++) {
        struct armed_fault *armed = faults->all->pdata[i];
        const struct fault *fault = &armed->fault;

        if (fault->spec.kind != kind || !in_force(armed) || (fault->spec.target && fault->host != host) ||
            (fault->spec.word && g_strcmp0(fault->spec.word, word) != 0) || amount <= fault->spec.value)
            continue;
        if (fault_draw(armed) && !first)
            first = fault;
    }
    return first;
}

const struct fault *faults_strike(struct faults *faults, enum fault_kind kind, uint32_t host,
                                  const char *word)
{
    struct call_witness *witness = faults->call_witness;

    if (kind == FAULT_FAIL_CALL && witness)
        witness->call(witness, host, word);
    return strike(faults, kind, host, word, UINT64_MAX);
}

void faults_witness_calls(struct faults *faults, struct call_witness *witness)
{
    faults->call_witness = witness;
}

const struct fault *faults_exceed(struct faults *faults, enum fault_kind kind, uint32_t host, uint64_t amount)
{
    return strike(faults, kind, host, nullptr, amount);
}
