/* mad.h on the emulator's umad device. */
#include "drivers/hal/emulator/hca_private.h"
#include "emu/kernel/guest/umad.h"

#include <fcntl.h>
#include <stdlib.h>

struct hal_mad_port {
    int fd;
    struct guest_file *file;
    uint32_t agents; /* A bit for each. */
};

/* The devices count a host's ports in order. */
static int device_index(const struct hal_hca *hca, unsigned number)
{
    unsigned index = number - 1;

    for (unsigned unit = 0; unit < hca->unit; unit++) {
        struct hal_hca *earlier;
        int error = hal_hca_open(unit, &earlier);

        if (error)
            return error;
        index += earlier->info.port_count;
        hal_hca_close(earlier);
    }
    return (int)index;
}

int hal_mad_open(struct hal_hca *hca, unsigned number, struct hal_mad_port **opened)
{
    int index = number < 1 || number > hca->info.port_count ? -EINVAL : device_index(hca, number);
    int fd = index < 0 ? index : umad_open((unsigned)index, O_NONBLOCK | O_CLOEXEC);

    if (fd < 0)
        return fd;
    struct hal_mad_port *port = malloc(sizeof(*port));
    if (!port) {
        hal_close_device(fd);
        return -ENOMEM;
    }
    *port = (struct hal_mad_port){fd, guest_fd_find(fd)};
    umad_enable_pkey_index(port->file);
    *opened = port;
    return 0;
}

void hal_mad_close(struct hal_mad_port *port)
{
    /* The server hears of a close later, and until then the methods would stay taken. */
    for (unsigned agent = 0; agent < UMAD_CA_MAX_AGENTS; agent++)
        if (port->agents >> agent & 1)
            hal_mad_unregister(port, (int)agent);
    hal_close_device(port->fd);
    free(port);
}

int hal_mad_register(struct hal_mad_port *port, const struct hal_mad_class *mad_class)
{
    struct umad_registration registration = {.methods = {mad_class->methods[0], mad_class->methods[1]},
                                             .qpn = !hal_mad_class_is_smp(mad_class->mgmt_class),
                                             .oui = mad_class->oui,
                                             .mgmt_class = mad_class->mgmt_class,
                                             .class_version = mad_class->version,
                                             .rmpp_version = hal_mad_rmpp_version(mad_class)};
    int agent = umad_add_agent(port->file, &registration, true);

    if (agent >= 0)
        port->agents |= 1U << agent;
    return agent;
}

void hal_mad_unregister(struct hal_mad_port *port, int agent)
{
    if (!umad_remove_agent(port->file, (uint32_t)agent))
        port->agents &= ~(1U << agent);
}

int hal_mad_send(struct hal_mad_port *port, ib_user_mad_t *message, size_t mad_bytes)
{
    ssize_t result = port->file->ops->write(port->file, port->fd, message, sizeof(*message) + mad_bytes);

    return result < 0 ? (int)result : 0;
}

int hal_mad_receive(struct hal_mad_port *port, ib_user_mad_t *message, size_t *mad_bytes)
{
    ssize_t result = port->file->ops->read(port->file, port->fd, message, sizeof(*message) + *mad_bytes);

    if (result >= 0 || result == -ENOSPC)
        *mad_bytes = (result < 0 ? message->length : (size_t)result) - sizeof(*message);
    return result < 0 ? (int)result : 0;
}

int hal_mad_fd(const struct hal_mad_port *port)
{
    return port->fd;
}
