/* The run's LANai cards and their networks, as emu->options.nics lists them. */
#pragma once

#include "emu/server/emu.h"

/* Fails if the topology cannot be such a network. */
struct lanais *lanais_new(struct emu *emu, GError **error);
void lanais_free(struct lanais *lanais);

/* What a trunk brings for a card of ours, or from another part's. They return false for what cannot be. */
bool lanais_receive(struct lanais *lanais, const struct trunk_frame *frame, const uint8_t *bytes,
                    size_t length);
bool lanais_note_stop(struct lanais *lanais, unsigned part, uint32_t card, bool stop);
/* How many cards of ours say STOP. */
unsigned lanais_count_stopping(const struct lanais *lanais);
void lanais_set_absent(struct lanais *lanais, unsigned part, bool absent);

/* Adds their traffic, mapping aside. */
void lanais_add_totals(const struct lanais *lanais, struct fabric_totals *totals);
