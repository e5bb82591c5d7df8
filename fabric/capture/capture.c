#include "fabric/capture/capture.h"

#include "fabric/base/bytes.h"
#include "fabric/base/input_error.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <string.h>

enum {
    SNAP_BYTES = 65535,
    ERF_HEADER_BYTES = 16,
    ERF_TYPE_INFINIBAND = 21,
    ERF_VARYING_LENGTH = 0x04,
    BUFFER_BYTES = 256 * 1024,
    FLUSH_AFTER_NS = 100 * NS_PER_MS, /* So that the file of a fabric that stays up can be read. */
};

static const struct {
    const char *suffix;
    int link_type;
} media[CAPTURE_MEDIA] = {
    [CAPTURE_INFINIBAND] = {"infiniband", DLT_ERF},
    [CAPTURE_ETHERNET] = {"ethernet", DLT_EN10MB},
    [CAPTURE_MYRINET] = {"myrinet", DLT_USER0},
};

struct capture {
    char *path;
    struct clock *clock;
    uint64_t epoch_ns;
    FILE *unclaimed; /* The file at `path`, until the first packet decides its medium. */
    pcap_dumper_t *dumpers[CAPTURE_MEDIA];
    struct timer flush_timer;
    int error; /* The first errno. */
    uint8_t record[SNAP_BYTES];
    char buffer[BUFFER_BYTES];
};

static void note_error(struct capture *capture)
{
    if (!capture->error)
        capture->error = errno ? errno : EIO;
}

static void flush(struct timer *timer)
{
    struct capture *capture = container_of(timer, struct capture, flush_timer);

    for (int medium = 0; medium < CAPTURE_MEDIA; medium++) {
        pcap_dumper_t *dumper = capture->dumpers[medium];

        if (dumper && pcap_dump_flush(dumper))
            note_error(capture);
    }
}

struct capture *capture_new(const char *path, struct clock *clock, uint64_t epoch_ns)
{
    struct capture *capture = g_new0(struct capture, 1);

    capture->path = g_strdup(path);
    capture->clock = clock;
    capture->epoch_ns = epoch_ns;
    capture->flush_timer.fire = flush;
    return capture;
}

bool capture_open(struct capture *capture, GError **error)
{
    capture->unclaimed = fopen(capture->path, "wbe");
    if (!capture->unclaimed)
        return input_error(error, "cannot write the capture %s: %s", capture->path, g_strerror(errno));
    setvbuf(capture->unclaimed, capture->buffer, _IOFBF, sizeof(capture->buffer));
    return true;
}

static void begin_file(struct capture *capture, enum capture_medium medium)
{
    g_autofree char *other_path = g_strdup_printf("%s.%s", capture->path, media[medium].suffix);
    FILE *file = capture->unclaimed ? g_steal_pointer(&capture->unclaimed) : fopen(other_path, "wbe");
    pcap_t *format =
        pcap_open_dead_with_tstamp_precision(media[medium].link_type, SNAP_BYTES, PCAP_TSTAMP_PRECISION_NANO);

    capture->dumpers[medium] = file ? pcap_dump_fopen(format, file) : nullptr;
    if (!capture->dumpers[medium])
        note_error(capture);
    pcap_close(format);
}

bool capture_finish(struct capture *capture, GError **error)
{
    if (capture->unclaimed)
        begin_file(capture, CAPTURE_INFINIBAND);
    flush(&capture->flush_timer);
    return !capture->error ||
           input_error(error, "%s: the capture is incomplete: %s", capture->path, g_strerror(capture->error));
}

void capture_free(struct capture *capture)
{
    g_clear_pointer(&capture->unclaimed, fclose);
    timer_stop(capture->clock, &capture->flush_timer);
    for (int medium = 0; medium < CAPTURE_MEDIA; medium++)
        g_clear_pointer(&capture->dumpers[medium], pcap_dump_close);
    g_free(capture->path);
    g_free(capture);
}

/* Returns the record's length. */
static size_t wrap_in_erf(uint8_t *record, uint64_t time_ns, const uint8_t *bytes, size_t length)
{
    uint64_t fixed_point = GUINT64_TO_LE(time_ns / NS_PER_S << 32 | ((time_ns % NS_PER_S) << 32) / NS_PER_S);

    memcpy(record, &fixed_point, sizeof(fixed_point));
    record[8] = ERF_TYPE_INFINIBAND;
    record[9] = ERF_VARYING_LENGTH;
    store_be(&record[10], ERF_HEADER_BYTES + length, 2);
    store_be(&record[12], 0, 2);
    store_be(&record[14], length, 2);
    memcpy(&record[ERF_HEADER_BYTES], bytes, length);
    return ERF_HEADER_BYTES + length;
}

void capture_write(struct capture *capture, enum capture_medium medium, const uint8_t *bytes, size_t length)
{
    uint64_t time_ns = capture->epoch_ns + clock_now_ns(capture->clock);

    if (!capture->error && !capture->dumpers[medium])
        begin_file(capture, medium);
    if (capture->error)
        return;
    if (medium == CAPTURE_INFINIBAND) {
        length = wrap_in_erf(capture->record, time_ns, bytes, MIN(length, SNAP_BYTES - ERF_HEADER_BYTES));
        bytes = capture->record;
    }
    const struct pcap_pkthdr header = {
        .ts = {(time_t)(time_ns / NS_PER_S), (suseconds_t)(time_ns % NS_PER_S)},
        .caplen = (uint32_t)MIN(length, SNAP_BYTES),
        .len = (uint32_t)length,
    };
    pcap_dump((u_char *)capture->dumpers[medium], &header, bytes);
    if (ferror(pcap_dump_file(capture->dumpers[medium])))
        note_error(capture);
    /* A capture in virtual time, whose epoch is 0, adds no event: it must not change the run. */
    if (capture->epoch_ns && !timer_running(&capture->flush_timer))
        timer_start(capture->clock, &capture->flush_timer, FLUSH_AFTER_NS);
}
