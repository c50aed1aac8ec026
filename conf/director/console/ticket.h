/* Console tickets. Each opens one console, at any director, while its holder may still do so. */
#ifndef CONF_DIRECTOR_CONSOLE_TICKET_H
#define CONF_DIRECTOR_CONSOLE_TICKET_H

#include "conf/director/model/model.h"
#include "conf/director/store/object.h"

#define TICKETS_MAX 256 /* that one subject has yet to use */

/*
 * { ticket path expiresAt }, as the calls of model.h answer. The kind is "SHELL", "LOGS" or NULL.
 * The namespace and the command may be NULL.
 */
json_t *console_ticket(struct model_call *call, const char *namespace, const char *pod,
    const char *kind, const json_t *command);

struct ticket {
	struct caller *caller;
	struct store_object pod;
	bool logs;
	json_t *command;
};

/*
 * Gives -EACCES unless the ticket is good, its holder still has the right, and its pod is there.
 * Free it afterwards, whatever the result.
 */
int ticket_read(struct store *store, struct slice secret, struct ticket *ticket);
/* Spends it, and records that. Gives -EACCES if someone else was quicker. */
int ticket_spend(struct store *store, struct slice secret, const struct ticket *ticket);
/* Gives -EACCES once the holder's token or right has gone. */
int ticket_recheck(struct store *store, const struct ticket *ticket);
void ticket_free(struct ticket *ticket);

#endif
