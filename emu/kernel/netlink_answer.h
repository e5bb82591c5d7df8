/* The frame of every netlink family: a call brings one question, and takes back each message that answers it.
 */
#pragma once

#include "emu/server/service.h"

#include <netlink/attr.h>
#include <netlink/msg.h>

static inline struct nlmsghdr *netlink_question(const struct request *request)
{
    return (struct nlmsghdr *)request->in;
}

static inline bool netlink_is_dump(const struct request *request)
{
    return netlink_question(request)->nlmsg_flags & NLM_F_DUMP;
}

struct nl_msg *netlink_begin(const struct request *request, int type);
/* Takes the answer. */
void netlink_end(struct request *request, struct nl_msg *answer);

/* Has `family` answer the question, and adds the closing message. `family` returns 0 or a negative errno. */
int netlink_serve(const struct emu *emu, struct request *request,
                  int (*family)(const struct emu *emu, struct request *request));

/* NETLINK_ROUTE: the host's links, addresses, routes and neighbours, which cannot be changed. */
int route_netlink(const struct emu *emu, struct request *request);

/* NETLINK_RDMA: an answer that starts with the adapter's index and name. */
struct nl_msg *netlink_begin_about(const struct emu *emu, const struct request *request, uint32_t adapter);
void netlink_count_resources(const struct emu *emu, struct request *request, uint32_t adapter);
/* -EOPNOTSUPP if the question is for no list of resources. Port number 0 stands for all. */
int netlink_list_resources(const struct emu *emu, struct request *request, uint32_t adapter,
                           uint32_t port_number);
