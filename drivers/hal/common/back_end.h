/* Between the HCA's back ends and the logic that they share. */
#pragma once

#include "drivers/hal/mad.h"

/* Each back end has this. */
int hal_qp_modify(struct hal_qp *qp, struct ibv_qp_attr *attr, int mask);

/* The last step of hal_qp_create(), which destroys the QP if it fails. */
int hal_qp_initialize(struct hal_qp *qp, unsigned port);

/* The kernel's RMPP carries the subnet administrator's tables. */
static inline uint8_t hal_mad_rmpp_version(const struct hal_mad_class *mad_class)
{
    return mad_class->mgmt_class == UMAD_CLASS_SUBN_ADM ? UMAD_RMPP_VERSION : 0;
}

static inline bool hal_mad_class_is_smp(uint8_t mgmt_class)
{
    return mgmt_class == UMAD_CLASS_SUBN_LID_ROUTED || mgmt_class == UMAD_CLASS_SUBN_DIRECTED_ROUTE;
}
