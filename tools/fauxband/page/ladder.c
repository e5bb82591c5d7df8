/* The packets before a failure: the failed QP on the left, its peer on the right, and time downwards. */
#include "emu/hca/qp.h"
#include "fabric/base/markup.h"
#include "tools/fauxband/page/figures.h"

enum {
    WIDTH = 780,
    LEFT = 150,
    RIGHT = 650,
    TOP = 30,
    RUNG_HEIGHT = 24,
};

/* Consecutive packets of one message that met the same fate. */
struct rung {
    const struct recorded_packet *first, *last;
    unsigned packets, payload_bytes;
};

static const char *acknowledgement_name(uint8_t syndrome)
{
    static const char *const naks[AETH_VALUE + 1] = {
        [NAK_SEQUENCE] = "NAK: sequence error",
        [NAK_INVALID_REQUEST] = "NAK: invalid request",
        [NAK_ACCESS] = "NAK: remote access error",
        [NAK_OPERATIONAL] = "NAK: remote operational error",
    };

    if ((syndrome & AETH_KIND) == AETH_NAK)
        return naks[syndrome & AETH_VALUE] ? naks[syndrome & AETH_VALUE] : "NAK";
    return (syndrome & AETH_KIND) == AETH_RNR ? "RNR NAK" : "ACK";
}

static const char *packet_name(const struct recorded_packet *packet)
{
    unsigned traits = operation_traits(packet->operation);

    switch (packet->operation) {
    case OP_ACK:
        return acknowledgement_name(packet->syndrome);
    case OP_ATOMIC_ACK:
        return "ATOMIC ACK";
    case OP_READ_REQUEST:
        return "READ request";
    case OP_COMPARE_SWAP:
        return "COMPARE SWAP";
    case OP_FETCH_ADD:
        return "FETCH ADD";
    default:
        return traits & OP_IS_SEND ? "SEND" : traits & OP_IS_WRITE ? "WRITE" : "READ response";
    }
}

static bool continues(const struct recorded_packet *last, const struct recorded_packet *next)
{
    return !(operation_traits(next->operation) & OP_STARTS) && next->from_qp == last->from_qp &&
           next->psn == ((last->psn + 1) & PSN_MASK) && next->lost == last->lost;
}

static unsigned fold(const struct failure *failure, struct rung *rungs)
{
    unsigned count = 0;

    for (unsigned i = 0; i < failure->packet_count; i++) {
        const struct recorded_packet *packet = &failure->packets[i];

        if (!count || !continues(rungs[count - 1].last, packet))
            rungs[count++] = (struct rung){packet};
        rungs[count - 1].last = packet;
        rungs[count - 1].packets++;
        rungs[count - 1].payload_bytes += packet->payload_bytes;
    }
    return count;
}

static void write_end(const struct emu *emu, int x, uint32_t host, uint32_t qpn, FILE *out)
{
    fprintf(out, "<text x=\"%d\" y=\"16\" text-anchor=\"middle\" font-weight=\"bold\">", x);
    markup_write(out, host < emu->topology->host_count ? emu->topology->hosts[host].name : "");
    if (qpn)
        fprintf(out, " QP %#x</text>\n", qpn);
    else
        fputs("several QPs</text>\n", out);
}

static void write_ends(const struct emu *emu, const struct failure *failure, FILE *out)
{
    uint32_t peer = 0, host = TOPO_NONE;

    for (unsigned i = 0; i < failure->packet_count; i++) {
        const struct recorded_packet *packet = &failure->packets[i];
        bool outward = packet->from_qp == failure->entry->qpn;
        uint32_t other = outward ? packet->to_qp : packet->from_qp;

        if (i && other != peer) {
            peer = 0;
            host = TOPO_NONE;
            break;
        }
        peer = other;
        if (host == TOPO_NONE)
            host = outward ? packet->to_host : packet->from_host;
    }
    write_end(emu, LEFT, failure->entry->host, failure->entry->qpn, out);
    write_end(emu, RIGHT, host, peer, out);
}

static void write_time(const struct emu *emu, uint64_t time_ns, unsigned y, FILE *out)
{
    fprintf(out, "<text class=\"faint\" x=\"%d\" y=\"%u\" text-anchor=\"end\">%.6f s</text>", LEFT - 12,
            y + 4, run_seconds(emu, time_ns));
}

static void write_rung(const struct emu *emu, const struct rung *rung, bool outward, unsigned y, FILE *out)
{
    const struct recorded_packet *first = rung->first;
    int from = outward ? LEFT : RIGHT, to = outward ? RIGHT : LEFT, back = outward ? -8 : 8;
    bool refusal = first->operation == OP_ACK && (first->syndrome & AETH_KIND) != AETH_ACK;

    write_time(emu, first->time_ns, y, out);
    fprintf(out, "<g class=\"rung%s\">", first->lost ? " lost" : refusal ? " refusal" : "");
    if (first->lost)
        fprintf(out, "<path d=\"M%d %uH%dm-4 -4l8 8m0 -8l-8 8\"/>", from, y, to + 6 * back);
    else
        fprintf(out, "<path d=\"M%d %uH%dl%d -4m0 8l%d -4\"/>", from, y, to, back, -back);
    fprintf(out, "<text x=\"%d\" y=\"%u\" text-anchor=\"middle\">%s, PSN %#x", (LEFT + RIGHT) / 2, y - 4,
            packet_name(first), first->psn);
    if (rung->packets > 1)
        fprintf(out, ", %u packets", rung->packets);
    if (rung->payload_bytes)
        fprintf(out, ", %u bytes", rung->payload_bytes);
    fprintf(out, "%s</text></g>\n", first->lost ? ", lost" : "");
}

void write_ladder(const struct emu *emu, const struct failure *failure, FILE *out)
{
    struct rung rungs[RECORDED_PER_QP];
    unsigned count = fold(failure, rungs), end = TOP + (count + 1) * RUNG_HEIGHT;

    fprintf(out, "<svg class=\"figure ladder\" width=\"%d\" viewBox=\"0 0 %d %u\">\n", WIDTH, WIDTH,
            end + 12);
    write_ends(emu, failure, out);
    fprintf(out, "<path class=\"rail\" d=\"M%d %dV%uM%d %dV%u\"/>\n", LEFT, TOP, end, RIGHT, TOP, end);
    for (unsigned i = 0; i < count; i++)
        write_rung(emu, &rungs[i], rungs[i].first->from_qp == failure->entry->qpn,
                   TOP + (i + 1) * RUNG_HEIGHT, out);
    write_time(emu, failure->entry->time_ns, end, out);
    fprintf(out,
            "<circle class=\"error\" cx=\"%d\" cy=\"%u\" r=\"5\"/><text class=\"error\" x=\"%d\" "
            "y=\"%u\">%s</text>\n"
            "</svg>\n",
            LEFT, end, LEFT + 12, end + 4,
            failure->entry->kind == JOURNAL_EVENT ? "asynchronous event" : "error completion");
}
