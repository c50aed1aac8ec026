/* Findings on stdout, as a table or as JSON. */
#ifndef CONF_NOVACTL_FINDINGS_TABLE_H
#define CONF_NOVACTL_FINDINGS_TABLE_H

#include "conf/findings/pile.h"

#define FINDINGS_COLUMNS 7

struct findings_table {
	bool json;
	bool endless; /* more may follow, so the JSON is lines and not an array */
	bool headed;
	size_t widths[FINDINGS_COLUMNS];
};

/* In the order in which they were last seen. */
void findings_table_print(struct findings_table *table, const struct pile *findings);

#endif
