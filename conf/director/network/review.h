/*
 * The check of a batch's network objects against each other, for this folder alone. It reads each
 * list once, chooses addresses and sets statuses, but writes nothing: the batch may yet be refused
 * or held. The kinds' "written" hooks make the claims, in the same transaction.
 */
#ifndef CONF_DIRECTOR_NETWORK_REVIEW_H
#define CONF_DIRECTOR_NETWORK_REVIEW_H

#include "conf/director/network/claim.h"
#include "conf/director/network/values.h"

/* An object as it would be after the batch. */
struct entry {
	const char *name;
	json_t *spec, *status;   /* the status as stored, or NULL */
	const struct edit *edit; /* NULL unless the batch changes it */
	struct entry *next;
};

/* After an error of the store's, which it keeps, every list reads as empty. */
struct review {
	struct batch *batch;
	int error;
	struct hash known;
	json_t *kept;
};

/* The "review" hook of every network kind. */
int review_network(struct batch *batch);

/* Notes that last for the review. The first returns what stood there before, and then leaves it. */
void *review_note(struct review *review, const void *value, const char *format, ...)
    PRINTF_LIKE(3, 4);
#define review_recall(review, ...) review_note(review, NULL, __VA_ARGS__)
/* True the first time that it is asked so. */
#define review_once(review, ...) (review_note(review, "", __VA_ARGS__) == NULL)

/* Every object of a kind in that very namespace. */
const struct entry *review_list(struct review *review, const char *kind, const char *namespace);
/* The same of every namespace, where each is named "namespace/name". For operators' edits. */
const struct entry *review_everywhere(struct review *review, const char *kind);
/* By uid or name; or NULL. */
const struct entry *review_find(
    struct review *review, const char *kind, const char *namespace, const char *name);
/* By name, in the edit's namespace; if there is none, it refuses the edit. */
const struct entry *review_require(
    struct review *review, const struct edit *edit, const char *kind, const char *name);
const struct entry *review_subnets(struct review *review, const char *namespace, const char *vpc);
/* With what the review has set so far. */
const json_t *review_status(const struct entry *entry);
/* Whether the batch makes, changes or deletes it. */
bool review_changes(
    const struct batch *batch, const char *kind, const char *namespace, const char *name);
/* Refuses a change of that key of the spec. */
void review_fixed(struct review *review, const struct edit *edit, const char *key);

/* Of a public pool, or of a VPC, by its spec. */
struct stock *review_stock(
    struct review *review, const char *namespace, const char *pool, const json_t *spec);

/* use.c: refusals in place of cascades. */

/* Of a VPC, Subnet or SecurityGroup that something else will still name. */
void use_refuse_named(struct review *review, const struct edit *edit);
/* Of a Subnet or a public pool that would no longer offer an address that is held. */
void use_refuse_held(struct review *review, const struct edit *edit, const char *pool);

/* Each kind's part, for an edit that changes something; in the order in which they are called. */

void pool_review(struct review *review, struct edit *edit);
void vpc_review(struct review *review, struct edit *edit);
void subnet_review(struct review *review, struct edit *edit);
void group_review(struct review *review, struct edit *edit);
void group_review_machine(struct review *review, struct edit *edit);
/* What a VM asks for by number goes before what any VM leaves to the director. */
void interface_reserve(struct review *review, struct edit *edit);
void interface_complete(struct review *review, struct edit *edit);
void port_review_machine(struct review *review, struct edit *edit);
void floating_review(struct review *review, struct edit *edit);
void port_review(struct review *review, struct edit *edit);

/* Refuses a public pool or a VPC that overlaps a public pool. */
void pool_refuse_overlap(struct review *review, const struct edit *edit);
/* Whether one of a status's interfaces has that address. */
bool interface_has(const json_t *interfaces, const char *vpc, uint32_t address);
/* Once a VM is written: its floating IPs follow their interfaces, or are detached. */
int floating_follow(struct batch *batch, const struct edit *machine);

#endif
