/* /dev/infiniband/umadN and issmN: the server's halves. */
#pragma once

#include "emu/server/emu.h"

struct umad_service *umad_service_new(struct emu *emu);
void umad_service_free(struct umad_service *umad);

struct issm *issm_new(struct emu *emu);
void issm_free(struct issm *issm);
