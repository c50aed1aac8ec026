/*
 * The engine's end of the session with a director. On a node with none, nothing here does anything.
 *
 *   director.c         the channel to the liaison    director_policy.c  trust, profiles, the bundle
 *   director_node.c    what the node offers          directives.c       the table, and the answers
 */
#ifndef PROXY_ENGINE_FLEET_DIRECTOR_H
#define PROXY_ENGINE_FLEET_DIRECTOR_H

#include "privsep/link.h"

bool director_is_configured(void);
/* Takes the channel to a new liaison. */
int director_attach(int fd);
/* The first comes before the ruleset is published, and the second after the pods' reviews. */
void director_review(void);
void director_review_answers(void);

void director_send_status(struct link *client);
void director_render_metrics(struct buffer *text);

#endif
