/* A header of its own, because the kernel's ib_user_mad.h and libibumad's umad.h cannot meet in one file. */
#pragma once

#include <stdint.h>

struct umad_registration {
    uint64_t methods[2];
    uint32_t qpn, oui;
    uint8_t mgmt_class, class_version, rmpp_version;
    bool own_rmpp;
};
