/* The tables of threads and processes. */
#include "emu/seeded/world/world.h"

#include <signal.h>
#include <string.h>

struct guest_thread *world_add_thread(struct world *world, uint32_t process)
{
    uint32_t slot = 1;

    while (slot < world->thread_end && world->threads[slot].process != SERVER)
        slot++;
    if (slot == WORLD_THREADS)
        return nullptr;
    if (slot >= world->thread_end)
        world->thread_end = slot + 1;
    world->threads[slot] = (struct guest_thread){.process = process,
                                                 .tid = ++world->last_pid,
                                                 .deadline_ns = CLOCK_NEVER,
                                                 .idle_since_ns = CLOCK_NEVER};
    return &world->threads[slot];
}

struct guest_thread *world_add_process(struct world *world, uint32_t parent)
{
    uint32_t slot = 1;

    while (slot < world->process_end && world->processes[slot].state != PROCESS_FREE)
        slot++;
    struct guest_thread *thread = slot < WORLD_PROCESSES ? world_add_thread(world, slot) : nullptr;
    if (!thread)
        return nullptr;
    if (slot >= world->process_end)
        world->process_end = slot + 1;

    const struct guest_process *model = &world->processes[parent];
    struct guest_process *process = &world->processes[slot];
    *process = (struct guest_process){.state = parent == SERVER ? PROCESS_LOADING : PROCESS_RUNNING,
                                      .parent = parent,
                                      .host = model->host,
                                      .space = ++world->last_space,
                                      .pid = thread->tid,
                                      .group = parent == SERVER ? thread->tid : model->group,
                                      .session = model->session};
    memcpy(process->name, model->name, sizeof(process->name));
    memcpy(process->actions, model->actions, sizeof(process->actions));
    return thread;
}

struct guest_thread *world_find_thread(struct world *world, pid_t tid)
{
    for (uint32_t slot = 1; slot < world->thread_end; slot++)
        if (world->threads[slot].process != SERVER && world->threads[slot].tid == tid)
            return &world->threads[slot];
    return nullptr;
}

struct guest_process *world_find_process(struct world *world, pid_t pid)
{
    for (uint32_t slot = 1; slot < world->process_end; slot++)
        if (world->processes[slot].state != PROCESS_FREE && world->processes[slot].pid == pid)
            return &world->processes[slot];
    return nullptr;
}

struct guest_process *world_find_real_process(struct world *world, pid_t real_pid)
{
    for (uint32_t slot = 1; slot < world->process_end; slot++)
        if (world->processes[slot].state != PROCESS_FREE && world->processes[slot].real_pid == real_pid)
            return &world->processes[slot];
    return nullptr;
}

void world_release_parent(struct world *world, struct guest_process *process)
{
    if (process->holds_parent)
        world_wake(world, WAIT_VFORK, EVERY_HOST);
    process->holds_parent = false;
}

static void orphan_children(struct world *world, uint32_t parent)
{
    for (uint32_t slot = 1; slot < world->process_end; slot++) {
        struct guest_process *child = &world->processes[slot];
        if (child->state == PROCESS_FREE || child->parent != parent)
            continue;
        child->parent = SERVER;
        if (child->state == PROCESS_ZOMBIE)
            child->state = PROCESS_FREE;
        else if (child->orphan_signal)
            world_signal(world, child, nullptr, child->orphan_signal, (struct signal_details){SI_USER});
    }
}

void world_bury(struct world *world, struct guest_process *process)
{
    uint32_t dead = process_slot(world, process);
    const struct signal_action *on_child = &world->processes[process->parent].actions[SIGCHLD - 1];
    bool awaited = process->parent != SERVER && on_child->handler != (uintptr_t)SIG_IGN &&
                   !(on_child->flags & SA_NOCLDWAIT);

    for (uint32_t slot = 1; slot < world->thread_end; slot++)
        if (world->threads[slot].process == dead)
            world->threads[slot].process = SERVER;
    for (uint32_t slot = 0; slot < world->timer_end; slot++)
        if (world->timers[slot].process == dead)
            world->timers[slot].process = SERVER;
    process->state = awaited ? PROCESS_ZOMBIE : PROCESS_FREE;
    orphan_children(world, dead);
    world_release_parent(world, process);
    world_signal_parent(world, process);
    world_wake(world, WAIT_FILE, EVERY_HOST);
    world_touch(world, process->host, 0);
}
