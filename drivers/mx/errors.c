/* Error handlers, and the names of errors. */
#include "drivers/mx/library.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

static mx_return_t end_program(char *text, mx_return_t code)
{
    fprintf(stderr, "MX: %s: %s (error %d)\n", text, mx_strerror(code), code);
    exit(EXIT_FAILURE);
}

static mx_return_t return_code(char *text, mx_return_t code)
{
    return code;
}

const mx_error_handler_t MX_ERRORS_ARE_FATAL = end_program;
const mx_error_handler_t MX_ERRORS_RETURN = return_code;

static _Atomic mx_error_handler_t library_handler = end_program;

mx_error_handler_t mx_set_error_handler(mx_error_handler_t handler)
{
    return atomic_exchange(&library_handler, handler ? handler : end_program);
}

mx_return_t raise_error(mx_error_handler_t handler, mx_return_t code, const char *format, ...)
{
    char text[2 * LANAI_TEXT_BYTES];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!handler)
        handler = library_handler;
    if (settings.verbose && handler != end_program)
        fprintf(stderr, "MX: %s: %s\n", text, mx_strerror(code));
    return handler(text, code);
}

const char *mx_strerror(mx_return_t code)
{
    static const char *const texts[] = {
        [MX_SUCCESS] = "Success",
        [MX_BAD_BAD_BAD] = "Internal error",
        [MX_FAILURE] = "Failure",
        [MX_ALREADY_INITIALIZED] = "The library is already initialized",
        [MX_NOT_INITIALIZED] = "The library is not initialized",
        [MX_NO_DEV] = "No MX device",
        [MX_NO_DRIVER] = "The MX driver cannot run on this board",
        [MX_NO_PERM] = "Permission denied",
        [MX_BOARD_UNKNOWN] = "No such board",
        [MX_BAD_ENDPOINT] = "Bad endpoint",
        [MX_BAD_SEG_LIST] = "Bad segment list",
        [MX_BAD_SEG_MEM] = "Bad memory in a segment",
        [MX_BAD_SEG_CNT] = "Too many segments",
        [MX_BAD_REQUEST] = "Bad request",
        [MX_BAD_MATCH_MASK] = "The match value has bits outside the mask",
        [MX_NO_RESOURCES] = "Out of resources",
        [MX_BAD_ADDR_LIST] = "Bad endpoint address",
        [MX_BAD_ADDR_COUNT] = "Bad address count",
        [MX_BAD_ROOT] = "Bad root",
        [MX_NOT_COMPLETED] = "The request is not complete",
        [MX_BUSY] = "The resource is busy",
        [MX_BAD_INFO_KEY] = "Unknown information key",
        [MX_BAD_INFO_VAL] = "Bad information buffer",
        [MX_BAD_NIC] = "Bad NIC id",
        [MX_BAD_PARAM_LIST] = "Bad parameter list",
        [MX_BAD_PARAM_NAME] = "Unknown parameter",
        [MX_BAD_PARAM_VAL] = "Bad parameter value",
        [MX_BAD_HOSTNAME_ARGS] = "Bad host name",
        [MX_HOST_NOT_FOUND] = "Host not found",
        [MX_REQUEST_PENDING] = "The request is pending",
        [MX_TIMEOUT] = "Timed out",
        [MX_NO_MATCH] = "No match",
        [MX_BAD_ENDPOINT_ID] = "No such endpoint id",
        [MX_CONNECTION_FAILED] = "Connection failed",
        [MX_BAD_CONNECTION_KEY] = "Wrong connection key",
        [MX_BAD_INFO_LENGTH] = "The information buffer is too short",
        [MX_NIC_NOT_FOUND] = "NIC not found in the network",
        [MX_BAD_KERNEL_VERSION] = "The driver is of another version",
        [MX_BAD_LIB_VERSION] = "The library is of another version",
        [MX_NIC_DEAD] = "The NIC is dead",
        [MX_CANCEL_NOT_SUPPORTED] = "This request cannot be cancelled",
        [MX_CLOSE_IN_HANDLER] = "An endpoint cannot be closed from its handler",
        [MX_BAD_MATCHING_FOR_CONTEXT_ID_MASK] = "The mask leaves out bits of the context id",
        [MX_NOT_SUPPORTED_WITH_CONTEXT_ID] = "Not supported with context ids",
    };

    return (unsigned)code < sizeof texts / sizeof *texts ? texts[code] : "Unknown error";
}

const char *mx_strstatus(mx_status_code_t code)
{
    static const char *const texts[] = {
        [MX_STATUS_SUCCESS] = "Success",
        [MX_STATUS_PENDING] = "Pending",
        [MX_STATUS_BUFFERED] = "Buffered",
        [MX_STATUS_REJECTED] = "Rejected",
        [MX_STATUS_TIMEOUT] = "Timed out",
        [MX_STATUS_TRUNCATED] = "Truncated",
        [MX_STATUS_CANCELLED] = "Cancelled",
        [MX_STATUS_ENDPOINT_UNKNOWN] = "Remote endpoint is unknown",
        [MX_STATUS_ENDPOINT_CLOSED] = "Remote endpoint is closed",
        [MX_STATUS_ENDPOINT_UNREACHABLE] = "Remote endpoint is unreachable",
        [MX_STATUS_BAD_SESSION] = "Remote endpoint has another session",
        [MX_STATUS_BAD_KEY] = "Wrong connection key",
        [MX_STATUS_BAD_ENDPOINT] = "No such remote endpoint",
        [MX_STATUS_BAD_RDMAWIN] = "Bad remote memory",
        [MX_STATUS_ABORTED] = "Aborted",
        [MX_STATUS_EVENTQ_FULL] = "Event queue is full",
        [MX_STATUS_NO_RESOURCES] = "Out of resources",
    };

    return (unsigned)code < sizeof texts / sizeof *texts ? texts[code] : "Unknown status";
}
