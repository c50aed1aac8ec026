/* Findings with one for each fingerprint, in the order in which they were last seen. */
#ifndef CONF_FINDINGS_PILE_H
#define CONF_FINDINGS_PILE_H

#include "conf/findings/finding.h"
#include "privsep/hash.h"

struct pile_entry {
	struct pile_entry *older, *newer;
	struct finding *finding;
};

/* A zeroed pile is empty and ready. */
struct pile {
	struct hash entries; /* by fingerprint */
	struct pile_entry *oldest, *newest;
	size_t size; /* of its findings */
};

/* Takes the finding, even on failure; NULL fails. It absorbs one with the same fingerprint. */
int pile_add(struct pile *pile, struct finding *finding);
/* The same, but what was there is dropped. */
int pile_replace(struct pile *pile, struct finding *finding);
/* The one with the same fingerprint, or NULL. */
const struct finding *pile_find(const struct pile *pile, const struct finding *finding);
/* Removes the oldest, which the caller then owns. NULL if there is none. */
struct finding *pile_take(struct pile *pile);
/* Drops the oldest until the rest are within both limits. Returns the sum of their counts. */
uint64_t pile_trim(struct pile *pile, size_t count, size_t size);
void pile_free(struct pile *pile);

#define PILE_FOREACH(entry, pile) \
	for (const struct pile_entry *(entry) = (pile)->oldest; (entry) != NULL; \
	     (entry) = (entry)->newer)

#endif
