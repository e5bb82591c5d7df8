#include "drivers/gm/include/gm.h"

#include <stdio.h>
#include <stdlib.h>

static const char *const descriptions[GM_NUM_STATUS_CODES] = {
    [GM_SUCCESS] = "success",
    [GM_FAILURE] = "failure",
    [GM_INPUT_BUFFER_TOO_SMALL] = "input buffer is too small",
    [GM_OUTPUT_BUFFER_TOO_SMALL] = "output buffer is too small",
    [GM_TRY_AGAIN] = "try again",
    [GM_BUSY] = "busy",
    [GM_MEMORY_FAULT] = "memory fault",
    [GM_INTERRUPTED] = "interrupted",
    [GM_INVALID_PARAMETER] = "invalid parameter",
    [GM_OUT_OF_MEMORY] = "out of memory",
    [GM_INVALID_COMMAND] = "invalid command",
    [GM_PERMISSION_DENIED] = "permission denied",
    [GM_INTERNAL_ERROR] = "internal error",
    [GM_UNATTACHED] = "unattached",
    [GM_UNSUPPORTED_DEVICE] = "unsupported device",
    [GM_SEND_TIMED_OUT] = "send timed out",
    [GM_SEND_REJECTED] = "send was rejected",
    [GM_SEND_TARGET_PORT_CLOSED] = "target port was closed",
    [GM_SEND_TARGET_NODE_UNREACHABLE] = "target node is unreachable",
    [GM_SEND_DROPPED] = "send was dropped",
    [GM_SEND_PORT_CLOSED] = "sending port was closed",
    [GM_NODE_ID_NOT_YET_SET] = "node id is not yet set",
    [GM_STILL_SHUTTING_DOWN] = "still shutting down",
    [GM_CLONE_BUSY] = "clone is busy",
    [GM_NO_SUCH_DEVICE] = "no such device",
    [GM_ABORTED] = "aborted",
    [GM_INCOMPATIBLE_LIB_AND_DRIVER] = "library and firmware are incompatible",
    [GM_UNTRANSLATED_SYSTEM_ERROR] = "untranslated system error",
    [GM_ACCESS_DENIED] = "access denied",
    [GM_NO_DRIVER_SUPPORT] = "no driver support",
    [GM_PTE_REF_CNT_OVERFLOW] = "a page is registered too many times",
    [GM_NOT_SUPPORTED_IN_KERNEL] = "not supported in the kernel",
    [GM_NOT_SUPPORTED_ON_ARCH] = "not supported on this architecture",
    [GM_NO_MATCH] = "no match",
    [GM_USER_ERROR] = "user error",
    [GM_TIMED_OUT] = "timed out",
    [GM_DATA_CORRUPTED] = "data was corrupted",
    [GM_HARDWARE_FAULT] = "hardware fault",
    [GM_SEND_ORPHANED] = "send was orphaned",
    [GM_MINOR_OVERFLOW] = "minor overflow",
    [GM_PAGE_TABLE_FULL] = "page table is full",
    [GM_UC_ERROR] = "microcontroller error",
    [GM_INVALID_PORT_NUMBER] = "invalid port number",
    [GM_DEV_NOT_FOUND] = "device not found",
    [GM_FIRMWARE_NOT_RUNNING] = "firmware is not running",
    [GM_YP_NO_MATCH] = "no such name",
    [GM_SRAM_PARITY_ERROR] = "SRAM parity error",
    [GM_FIRMWARE_ABORT] = "firmware aborted",
};

char *gm_strerror(gm_status_t status)
{
    return (char *)((unsigned)status < GM_NUM_STATUS_CODES ? descriptions[status] : "unknown status");
}

void gm_perror(const char *message, gm_status_t status)
{
    fprintf(stderr, "%s%s%s\n", message ? message : "", message ? ": " : "", gm_strerror(status));
}

void gm_exit(gm_status_t status)
{
    exit(status == GM_SUCCESS ? EXIT_SUCCESS : EXIT_FAILURE);
}

void gm_abort(void)
{
    abort();
}
