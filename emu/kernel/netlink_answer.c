#include "emu/kernel/netlink_answer.h"

#include <errno.h>
#include <glib.h>

struct nl_msg *netlink_begin(const struct request *request, int type)
{
    const struct nlmsghdr *question = netlink_question(request);
    struct nl_msg *answer = nlmsg_alloc();

    if (!answer)
        g_error("out of memory");
    nlmsg_put(answer, question->nlmsg_pid, question->nlmsg_seq, type, 0,
              netlink_is_dump(request) && type != NLMSG_ERROR ? NLM_F_MULTI : 0);
    return answer;
}

void netlink_end(struct request *request, struct nl_msg *answer)
{
    const struct nlmsghdr *header = nlmsg_hdr(answer);

    if (request->out_bytes + header->nlmsg_len <= CALL_MAX_BYTES) {
        memcpy((char *)request->out + request->out_bytes, header, header->nlmsg_len);
        request->out_bytes += header->nlmsg_len;
    }
    nlmsg_free(answer);
}

int netlink_serve(const struct emu *emu, struct request *request,
                  int (*family)(const struct emu *emu, struct request *request))
{
    const struct nlmsghdr *question = netlink_question(request);

    if (!nlmsg_ok(question, (int)request->in_bytes))
        return -EINVAL;
    bool is_request = question->nlmsg_flags & NLM_F_REQUEST && question->nlmsg_type >= NLMSG_MIN_TYPE;
    struct nlmsgerr outcome = {is_request ? family(emu, request) : 0, *question};
    bool dumped = is_request && netlink_is_dump(request) && !outcome.error;

    if (dumped || outcome.error || question->nlmsg_flags & NLM_F_ACK) {
        struct nl_msg *last = netlink_begin(request, dumped ? NLMSG_DONE : NLMSG_ERROR);
        nlmsg_append(last, &outcome, dumped ? sizeof(outcome.error) : sizeof(outcome), NLMSG_ALIGNTO);
        netlink_end(request, last);
    }
    return 0;
}
