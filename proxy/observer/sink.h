/* Where findings go. A sink sees nothing but findings, so it has nothing to redact. */
#ifndef PROXY_OBSERVER_SINK_H
#define PROXY_OBSERVER_SINK_H

#include "conf/findings/finding.h"

#define SINK_EXIT_MS 1000 /* the longest that an exit waits for the sinks */

/* Each but "take" may be NULL. None may wait for another program. */
struct sink {
	/* Once: after child_init(), and before the jail is locked. */
	void (*prepare)(void);
	/* view.ruleset is new. This comes before any finding. */
	void (*configure)(void);
	/*
	 * Repeats within 200 ms come as one. Its count and times are those of the acts since this
	 * fingerprint last came. It is borrowed: keep a finding_copy().
	 */
	void (*take)(const struct finding *finding);
	/* At exit, between turns of the loop, until it returns true: is all delivered? */
	bool (*drain)(void);
	/* Last of all, and before the counts go to the engine: count what is left as lost. */
	void (*abandon)(void);
};

/* These are for the observer itself. The table of sinks is in sink.c. */
void sinks_prepare(void);
void sinks_configure(void);
void sinks_offer(struct finding *finding); /* takes it */
/* Hands over at once what was held back in case of repeats. */
void sinks_flush(void);
void sinks_finish(void);

#endif
