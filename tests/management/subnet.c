#include "tests/management/subnet.h"

#include "fabric/fault/faults.h"

#include <glib/gstdio.h>
#include <unistd.h>

struct emu *subnet_new(const char *source)
{
    g_autoptr(GError) error = nullptr;
    g_autofree char *path = nullptr;

    if (strchr(source, '\n')) {
        close(g_file_open_tmp(nullptr, &path, nullptr));
        assert_true(g_file_set_contents_full(path, source, -1, G_FILE_SET_CONTENTS_NONE, 0600, nullptr));
    }
    struct topology *topology = topology_load(path ? path : source, &(struct topology_options){}, &error);
    if (path)
        g_unlink(path);
    if (!topology)
        fail_msg("%s", error->message);
    struct emu *emu =
        emu_new(topology,
                &(struct emu_options){
                    {.mtu = IB_MTU_LEN_4096, .seed = 1}, .builtin_sm = true, .fixed_addresses = true},
                nullptr);
    assert_non_null(emu);
    faults_start(emu->faults);
    return emu;
}

void subnet_free(struct emu *emu)
{
    struct topology *topology = (struct topology *)emu->topology;

    emu_free(emu);
    topology_free(topology);
}

void subnet_run(struct emu *emu, uint64_t duration_ns)
{
    uint64_t end_ns = clock_now_ns(emu->clock) + duration_ns;

    while (clock_step(emu->clock, end_ns))
        ;
    clock_set(emu->clock, end_ns);
}

void subnet_break(struct emu *emu, const char *fault)
{
    g_autoptr(GError) error = nullptr;

    if (!faults_add(emu->faults, fault, &error))
        fail_msg("%s", error->message);
    subnet_run(emu, 0);
}

uint32_t port_named(const struct emu *emu, const char *name)
{
    uint32_t port = strchr(name, '/')
                        ? topology_find_port(emu->topology, name)
                        : emu->topology->nodes[topology_find_node(emu->topology, name)].first_port;

    assert_int_not_equal(port, TOPO_NONE);
    return port;
}

uint16_t lid_named(const struct emu *emu, const char *name)
{
    return fabric_port(&emu->arena, end_port_of(&emu->arena, port_named(emu, name)))->lid;
}

struct question {
    struct mad_request request;
    GBytes *response;
};

static void on_response(struct mad_request *request, const struct mad *response)
{
    if (response)
        container_of(request, struct question, request)->response =
            g_bytes_new(response->data, response->bytes);
}

GBytes *subnet_ask(struct emu *emu, struct mad_address address, const void *request, size_t bytes)
{
    struct mad_agent agent = {address.port, .rmpp = true};
    struct question question = {{NS_PER_S, 0, on_response}};
    g_autofree struct umad_hdr *copy = g_memdup2(request, bytes);

    assert_int_equal(mad_register(emu, &agent), 0);
    copy->tid = mad_new_tid(&agent);
    assert_int_equal(mad_send(&agent, &(struct mad){address, copy, bytes}, &question.request), 0);
    while (question.request.transfer)
        assert_true(clock_step(emu->clock, CLOCK_NEVER));
    mad_unregister(&agent);
    return question.response;
}
