/* The generators and the readers. Each states its topology to a builder, which keeps any failure. */
#pragma once

#include "fabric/topology/builder.h"

bool is_generator(const char *source);
void generate(struct builder *builder, const char *source);

/* Whether a line can come only from this format. Each may change the line. */
bool is_ibnetdiscover_line(char *line);
bool is_port_table_line(char *line);
bool is_ibdm_line(char *line);
bool is_slurm_line(char *line);
bool is_score_line(char *line);

/* Plain and grouped output, and ibsim's net files. */
void read_ibnetdiscover(struct builder *builder);
/* The output of ibnetdiscover -p. */
void read_port_table(struct builder *builder);
void read_ibdm(struct builder *builder);
void read_slurm(struct builder *builder);
/* SCore's PM/Myrinet configuration. */
void read_score(struct builder *builder);

/* Whether a terminal may have mixed this line into a file: a shell prompt, or a tool's progress or warning.
 */
bool is_terminal_noise(const char *line);
