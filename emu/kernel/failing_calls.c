#include "emu/kernel/failing_calls.h"

#include "emu/server/emu.h"
#include "fabric/fault/faults.h"

#include <string.h>

int injected_error(struct emu *emu, const struct request *request, const char *verb)
{
    uint32_t host = request->caller->process->host;
    const struct fault *fault = faults_strike(emu->faults, FAULT_FAIL_CALL, host, verb);

    if (!fault)
        return 0;
    journal_add(emu->journal, JOURNAL_NOTE, host, 0, "%s: %s failed with %s (fault %u)",
                emu->topology->hosts[host].name, verb, strerrorname_np((int)fault->spec.value),
                fault->number);
    return -(int)fault->spec.value;
}
