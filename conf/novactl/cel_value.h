/* CEL's values as "novactl cel" reads and prints them. */
#ifndef CONF_NOVACTL_CEL_VALUE_H
#define CONF_NOVACTL_CEL_VALUE_H

#include "conf/cel/cel.h"
#include "privsep/buffer.h"

/* From JSON such as {"int": "1"}. Returns an error for anything else. */
struct cel_value cel_read_typed(struct cel_run *run, const struct json_t *typed);
/* Each charges the run, and leaves the text unfinished if that halts. */
void cel_print_typed(struct cel_run *run, struct buffer *text, struct cel_value value);
/* As an expression would spell it. */
void cel_print_plain(struct cel_run *run, struct buffer *text, struct cel_value value);

#endif
