#include "emu/kernel/guest/umad.h"

#include <errno.h>
#include <rdma/ib_user_mad.h>
#include <string.h>

static int register_agent(struct guest_file *file, struct ib_user_mad_reg_req *request)
{
    struct umad_registration registration = {
        .qpn = request->qpn,
        .oui = (uint32_t)(request->oui[0] << 16 | request->oui[1] << 8 | request->oui[2]),
        .mgmt_class = request->mgmt_class,
        .class_version = request->mgmt_class_version,
        .rmpp_version = request->rmpp_version,
    };

    memcpy(registration.methods, request->method_mask, sizeof(registration.methods));
    int number = umad_add_agent(file, &registration, false);
    if (number < 0)
        return number;
    request->id = (uint32_t)number;
    return 0;
}

static int register_agent2(struct guest_file *file, struct ib_user_mad_reg_req2 *request)
{
    struct umad_registration registration = {
        .methods = {request->method_mask[0], request->method_mask[1]},
        .qpn = request->qpn,
        .oui = request->oui,
        .mgmt_class = request->mgmt_class,
        .class_version = request->mgmt_class_version,
        .rmpp_version = request->rmpp_version,
        .own_rmpp = request->flags & IB_USER_MAD_USER_RMPP,
    };

    /* The caller learns which flags there are. */
    if (request->flags & ~(uint32_t)IB_USER_MAD_REG_FLAGS_CAP) {
        request->flags = IB_USER_MAD_REG_FLAGS_CAP;
        return -EINVAL;
    }
    int number = umad_add_agent(file, &registration, true);
    if (number < 0)
        return number;
    request->id = (uint32_t)number;
    return 0;
}

int umad_ioctl(struct guest_file *file, int fd, unsigned long request, void *argument)
{
    switch ((unsigned)request) {
    case IB_USER_MAD_REGISTER_AGENT:
        return argument ? register_agent(file, argument) : -EFAULT;
    case IB_USER_MAD_REGISTER_AGENT2:
        return argument ? register_agent2(file, argument) : -EFAULT;
    case IB_USER_MAD_UNREGISTER_AGENT:
        return argument ? umad_remove_agent(file, *(const uint32_t *)argument) : -EFAULT;
    case IB_USER_MAD_ENABLE_PKEY:
        return umad_enable_pkey_index(file);
    default:
        return -ENOTTY;
    }
}
