/* mad.h on libibumad. */
#include "drivers/hal/common/back_end.h"

#include <stdlib.h>

struct hal_mad_port {
    int id;
};

int hal_mad_open(struct hal_hca *hca, unsigned number, struct hal_mad_port **opened)
{
    const struct hal_hca_info *info = hal_hca_info(hca);

    if (number < 1 || number > info->port_count)
        return -EINVAL;
    struct hal_mad_port *port = malloc(sizeof(*port));
    if (!port)
        return -ENOMEM;
    errno = 0;
    port->id = umad_open_port(info->name, (int)number);
    if (port->id < 0) {
        /* The library says EIO for any failure of open(). */
        int error = errno == EACCES ? -EACCES : port->id;
        free(port);
        return error;
    }
    *opened = port;
    return 0;
}

void hal_mad_close(struct hal_mad_port *port)
{
    umad_close_port(port->id);
    free(port);
}

int hal_mad_register(struct hal_mad_port *port, const struct hal_mad_class *mad_class)
{
    struct umad_reg_attr attr = {.mgmt_class = mad_class->mgmt_class,
                                 .mgmt_class_version = mad_class->version,
                                 .method_mask = {mad_class->methods[0], mad_class->methods[1]},
                                 .oui = mad_class->oui,
                                 .rmpp_version = hal_mad_rmpp_version(mad_class)};
    uint32_t agent;
    int error = umad_register2(port->id, &attr, &agent);

    return error ? -error : (int)agent;
}

void hal_mad_unregister(struct hal_mad_port *port, int agent)
{
    umad_unregister(port->id, agent);
}

int hal_mad_send(struct hal_mad_port *port, ib_user_mad_t *message, size_t mad_bytes)
{
    return umad_send(port->id, (int)message->agent_id, message, (int)mad_bytes, (int)message->timeout_ms,
                     (int)message->retries)
               ? -errno
               : 0;
}

int hal_mad_receive(struct hal_mad_port *port, ib_user_mad_t *message, size_t *mad_bytes)
{
    int length = (int)*mad_bytes;
    int result = umad_recv(port->id, message, &length, 0);

    *mad_bytes = result == -ENOSPC ? message->length - sizeof(*message) : (size_t)length;
    return result < 0 ? result : 0;
}

int hal_mad_fd(const struct hal_mad_port *port)
{
    return umad_get_fd(port->id);
}
