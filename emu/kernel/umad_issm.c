/* Whoever has a port's issm device open is a subnet manager there. */
#include "emu/agents/agents.h"
#include "emu/kernel/hosts.h"
#include "emu/kernel/shared/umad_abi.h"
#include "emu/kernel/umad.h"
#include "emu/server/service.h"
#include "emu/sm/sm.h"

#include <errno.h>

struct issm {
    struct emu *emu;
    struct service service;
    GQueue files; /* Oldest first, so a port's first is its holder. The state of each is its port. */
};

static struct file *holder_of(const struct issm *issm, uint32_t port)
{
    for (GList *link = issm->files.head; link; link = link->next)
        if (GPOINTER_TO_UINT(((struct file *)link->data)->state) == port)
            return link->data;
    return nullptr;
}

static void set_manager(struct emu *emu, uint32_t port, bool runs)
{
    if (emu->trunk)
        trunk_share_manager(emu->trunk, port, runs);
    if (emu->sm)
        sm_yield(emu->sm, port, runs);
    agents_set_is_sm(emu->agents, port, runs);
}

static int issm_open(struct service *service, struct request *request)
{
    struct issm *issm = container_of(service, struct issm, service);
    const struct umad_open *wanted = request_input(request, struct umad_open);
    uint32_t port =
        wanted ? host_port(issm->emu->topology, request->file->process->host, wanted->index) : TOPO_NONE;

    if (port == TOPO_NONE || issm->emu->options.fabric.roce)
        return -ENXIO;
    bool is_free = !holder_of(issm, port);
    if (!is_free && wanted->nonblocking)
        return -EAGAIN;
    request->file->state = GUINT_TO_POINTER(port);
    g_queue_push_tail(&issm->files, request->file);
    if (is_free) {
        set_manager(issm->emu, port, true);
        file_signal(request->file);
    }
    return 0;
}

static void issm_release(struct service *service, struct file *file)
{
    struct issm *issm = container_of(service, struct issm, service);
    uint32_t port = GPOINTER_TO_UINT(file->state);
    bool held = holder_of(issm, port) == file;

    g_queue_remove(&issm->files, file);
    if (!held)
        return;
    if (holder_of(issm, port))
        file_signal(holder_of(issm, port));
    else
        set_manager(issm->emu, port, false);
}

struct issm *issm_new(struct emu *emu)
{
    struct issm *issm = g_new(struct issm, 1);

    *issm = (struct issm){emu, {.open = issm_open, .release = issm_release}};
    service_register(emu, SERVICE_ISSM, &issm->service);
    return issm;
}

void issm_free(struct issm *issm)
{
    g_free(issm);
}
