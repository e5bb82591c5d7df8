#include "tools/fauxband/page/recorder.h"

#include "emu/hca/hca.h"
#include "tools/fauxband/run/run.h"

/* With more QPs than this, the histories start afresh. */
enum {
    MAX_HISTORIES = 32768
};

struct history {
    uint64_t count;
    struct recorded_packet ring[RECORDED_PER_QP];
};

static struct history *find_history(const struct recorder *recorder, uint32_t qpn)
{
    return g_hash_table_lookup(recorder->histories, GUINT_TO_POINTER(qpn));
}

static uint64_t oldest(const struct history *history)
{
    return history->count - MIN(history->count, RECORDED_PER_QP);
}

void recorder_catch_up(struct recorder *recorder)
{
    const GPtrArray *entries = recorder->emu->journal->entries;

    while (recorder->entries_seen < entries->len) {
        const struct journal_entry *entry = entries->pdata[recorder->entries_seen++];

        if (!entry->qpn || run_is_routine(entry) || recorder->failure_count++ >= RECORDED_FAILURES)
            continue;

        const struct history *history = find_history(recorder, entry->qpn);
        struct failure failure = {entry};

        for (uint64_t i = history ? oldest(history) : 0; history && i < history->count; i++)
            failure.packets[failure.packet_count++] = history->ring[i % RECORDED_PER_QP];
        g_array_append_val(recorder->failures, failure);
    }
}

static void remember(struct recorder *recorder, uint32_t qpn, const struct recorded_packet *packet)
{
    struct history *history = find_history(recorder, qpn);

    if (!history) {
        if (g_hash_table_size(recorder->histories) == MAX_HISTORIES)
            g_hash_table_remove_all(recorder->histories);
        history = g_new0(struct history, 1);
        g_hash_table_insert(recorder->histories, GUINT_TO_POINTER(qpn), history);
    }
    history->ring[history->count++ % RECORDED_PER_QP] = *packet;
}

static void on_sent(struct fabric_observer *observer, uint32_t port, const struct packet *packet)
{
    struct recorder *recorder = container_of(observer, struct recorder, observer);
    const struct emu *emu = recorder->emu;
    const struct headers *headers = &packet->headers;

    if (headers->dest_qp <= 1)
        return;

    const struct qp *target = qp_find(hca_get_tables(emu->hca), headers->dest_qp);
    struct recorded_packet record = {
        .time_ns = clock_now_ns(emu->clock),
        .from_qp = headers->src_qp,
        .to_qp = headers->dest_qp,
        .from_host = emu->topology->nodes[emu->topology->ports[port].node].host,
        .to_host = target ? target->host : TOPO_NONE,
        .psn = headers->psn,
        .payload_bytes = packet->payload_bytes,
        .operation = headers->operation,
        .syndrome = headers->syndrome,
    };

    recorder_catch_up(recorder);
    remember(recorder, record.from_qp, &record);
    if (record.to_qp != record.from_qp)
        remember(recorder, record.to_qp, &record);
}

static void mark_lost(struct history *history, const struct headers *headers)
{
    for (uint64_t i = history ? history->count : 0; history && i > oldest(history); i--) {
        struct recorded_packet *record = &history->ring[(i - 1) % RECORDED_PER_QP];

        if (!record->lost && record->from_qp == headers->src_qp && record->psn == headers->psn &&
            record->operation == headers->operation) {
            record->lost = true;
            return;
        }
    }
}

static void on_lost(struct fabric_observer *observer, const struct packet *packet)
{
    struct recorder *recorder = container_of(observer, struct recorder, observer);
    const struct headers *headers = &packet->headers;

    mark_lost(find_history(recorder, headers->src_qp), headers);
    if (headers->dest_qp != headers->src_qp)
        mark_lost(find_history(recorder, headers->dest_qp), headers);
}

void recorder_start(struct recorder *recorder, struct emu *emu)
{
    *recorder = (struct recorder){
        .emu = emu,
        .observer = {.packet_sent = on_sent, .packet_lost = on_lost},
        .histories = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free),
        .failures = g_array_new(false, false, sizeof(struct failure)),
    };
    fabric_observe(emu->fabric, &recorder->observer);
}

void recorder_clear(struct recorder *recorder)
{
    fabric_unobserve(recorder->emu->fabric, &recorder->observer);
    g_hash_table_unref(recorder->histories);
    g_array_unref(recorder->failures);
}
