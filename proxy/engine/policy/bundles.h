/*
 * Policy from signed bundles: which one is in force, and what became of the last that was offered.
 * The engine verifies each itself, so neither the fetcher nor the server need be trusted.
 */
#ifndef PROXY_ENGINE_POLICY_BUNDLES_H
#define PROXY_ENGINE_POLICY_BUNDLES_H

#include "conf/ruleset/ruleset.h"
#include "privsep/link.h"

/* Gives a policy to a ruleset that has its config and its keys. With no bundle, an empty one. */
int bundles_load(struct ruleset *next, struct report *report);
/* Whenever engine.ruleset is new: notes its revision, and keeps its bundle on disk. */
void bundles_follow_ruleset(void);
/* From the server. Gives 1 if it is now in force, 0 if it is old news or refused, or an errno. */
int bundles_offer(struct slice archive);
/* Why the last that was offered was refused, or "". */
const char *bundles_refusal(void);
/* Why the last fetch failed, or "". */
void bundles_note_fetch(const char *failure);
void bundles_review(void);

/* Why the node has no policy yet, or NULL. */
const char *bundles_lack(void);
/* Neither says anything on a node that takes no bundles. */
void bundles_send_status(struct link *link);
void bundles_render_metrics(struct buffer *text);

#endif
