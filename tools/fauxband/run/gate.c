/* When a command is ready for the next one to start. */
#include "emu/kernel/hosts.h"
#include "tools/fauxband/run/run_private.h"

#include <infiniband/verbs.h>

#define PATIENCE_NS NS_PER_S
/* A subnet manager discovers and routes a large fabric for long before it activates any port. */
#define ROUTING_PATIENCE_NS (120 * NS_PER_S)

static struct run *run_of(struct gate *gate)
{
    return container_of(gate, struct run, gate);
}

static bool waits_for(const struct gate *gate, enum readiness condition)
{
    return gate->command && !command_is_elsewhere(gate->command) &&
           (gate->command->plan->ready == READY_AUTO || gate->command->plan->ready == condition);
}

static void on_timer(struct timer *timer)
{
    struct gate *gate = container_of(timer, struct gate, timer);
    struct run *run = run_of(gate);
    struct command *last = &run->commands[run->started - 1];

    gate->command = nullptr;
    last->is_ready = true;
    parts_tell(last);
    run_start_next(run);
}

void gate_open(struct gate *gate, struct command *command)
{
    if (gate->command != command)
        return;
    gate->command = nullptr;
    timer_start(run_of(gate)->emu->clock, &gate->timer, 0);
}

static void on_listening(void *context, uint32_t host)
{
    struct gate *gate = context;

    if (waits_for(gate, READY_LISTENING) && gate->command->result->host == host)
        gate_open(gate, gate->command);
}

static bool subnet_is_up(struct gate *gate, const struct arena *arena)
{
    for (; gate->active_below < fabric_state(arena)->port_count; gate->active_below++) {
        const struct port_info *port = fabric_port(arena, gate->active_below);

        if (port->peer != IB_NONE && port->state != PORT_DOWN && port->state != PORT_ACTIVE)
            return false;
    }
    return true;
}

static bool hosts_a_manager(const struct emu *emu, uint32_t host)
{
    for (uint32_t index = 0, port; (port = host_port(emu->topology, host, index)) != TOPO_NONE; index++)
        if (fabric_port(&emu->arena, port)->capabilities & IBV_PORT_SM)
            return true;
    return false;
}

static void on_port_changed(struct fabric_observer *observer, uint32_t port, unsigned changes)
{
    struct gate *gate = container_of(observer, struct gate, observer);
    struct emu *emu = run_of(gate)->emu;

    if (!waits_for(gate, READY_SUBNET_UP))
        return;
    gate->activated |= changes & PORT_CHANGED_STATE && fabric_port(&emu->arena, port)->state == PORT_ACTIVE;
    if (gate->command->plan->ready == READY_AUTO && !hosts_a_manager(emu, gate->command->result->host))
        return;
    if (gate->activated && subnet_is_up(gate, &emu->arena))
        gate_open(gate, gate->command);
    else if (gate->command->plan->ready == READY_AUTO && !subnet_is_up(gate, &emu->arena))
        timer_start(emu->clock, &gate->timer, gate->activated ? PATIENCE_NS : ROUTING_PATIENCE_NS);
}

void gate_init(struct run *run)
{
    run->gate.timer.fire = on_timer;
    run->gate.observer.port_changed = on_port_changed;
    fabric_observe(run->emu->fabric, &run->gate.observer);
    hosts_on_listening(run->emu->hosts, on_listening, &run->gate);
}

void gate_close(struct gate *gate, struct command *command)
{
    struct emu *emu = run_of(gate)->emu;
    enum readiness ready = command->plan->ready;

    gate->command = command;
    gate->activated = false;
    gate->active_below = 0;
    if (command_is_elsewhere(command))
        return;
    if (ready == READY_AUTO || ready == READY_DELAY)
        timer_start(emu->clock, &gate->timer,
                    ready == READY_AUTO ? PATIENCE_NS : command->plan->ready_delay_ns);
    else if (ready == READY_SUBNET_UP && subnet_is_up(gate, &emu->arena))
        gate_open(gate, command);
}

void gate_cancel(struct run *run)
{
    run->gate.command = nullptr;
    timer_stop(run->emu->clock, &run->gate.timer);
}
