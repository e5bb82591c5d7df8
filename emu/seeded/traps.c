/*
 * Guests run with rdtsc and cpuid trapped. A switch to a thread that does not costs the kernel two writes to
 * control registers, which in a virtual machine is five times the rest of the switch. So the server has them
 * trapped too, and lifts a trap when it meets one.
 */
#include "emu/seeded/private.h"

#ifdef __x86_64__
#include <asm/prctl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <valgrind/valgrind.h>

static volatile sig_atomic_t counter_is_trapped, cpuid_is_trapped;
static struct sigaction usual_action;
static bool is_handling;

static void trap_counter(bool trapped)
{
    kernel(SYS_prctl, PR_SET_TSC, trapped ? PR_TSC_SIGSEGV : PR_TSC_ENABLE);
    counter_is_trapped = trapped;
}

static void trap_cpuid(bool trapped)
{
    kernel(SYS_arch_prctl, ARCH_SET_CPUID, !trapped);
    cpuid_is_trapped = trapped;
}

/* The instruction runs again. A real fault comes back until it has reached the usual handler. */
static void on_fault(int number)
{
    if (counter_is_trapped)
        trap_counter(false);
    else if (cpuid_is_trapped)
        trap_cpuid(false);
    else
        sigaction(SIGSEGV, &usual_action, nullptr);
}

void traps_set(void)
{
    if (RUNNING_ON_VALGRIND)
        return;
    if (!is_handling)
        sigaction(SIGSEGV, &(struct sigaction){.sa_handler = on_fault}, &usual_action);
    is_handling = true;
    if (!counter_is_trapped)
        trap_counter(true);
    if (!cpuid_is_trapped)
        trap_cpuid(true);
}

void traps_lift(void)
{
    if (!is_handling)
        return;
    trap_counter(false);
    trap_cpuid(false);
    sigaction(SIGSEGV, &usual_action, nullptr);
    is_handling = false;
}
#else
void traps_set(void)
{
}

void traps_lift(void)
{
}
#endif
