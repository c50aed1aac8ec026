/* Findings read back, from a report or from the output of "novactl findings --json". */
#ifndef CONF_FINDINGS_READ_H
#define CONF_FINDINGS_READ_H

#include "conf/findings/finding.h"

#define FINDINGS_FILE_MAX ((size_t)128 << 20)
#define FINDINGS_WHY_SIZE 256

struct findings_reader {
	/* It owns the finding. A result other than 0 ends the reading, and is returned. */
	int (*take)(struct finding *finding, void *context);
	void *context;
	uint64_t dropped;            /* set: the acts that the reports had no room for */
	char why[FINDINGS_WHY_SIZE]; /* set on -EBADMSG and -EPROTONOSUPPORT: place and cause */
};

/*
 * The text is any number of JSON values: reports, findings, or arrays of them. A report of a later
 * format gives -EPROTONOSUPPORT. A fingerprint that comes again has the count up to then.
 */
int findings_read(struct slice text, struct findings_reader *reader);

#endif
