/* /dev/infiniband/uverbsN: Linux's verbs commands, carried out on the HCA. */
#pragma once

#include "emu/server/emu.h"

struct uverbs *uverbs_new(struct emu *emu);
void uverbs_free(struct uverbs *uverbs);
