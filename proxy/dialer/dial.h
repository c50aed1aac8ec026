/*
 * What every dial has: someone who asked, a share of their allowance, a deadline and one answer.
 * Each kind of dial embeds struct dial as its first member.
 */
#ifndef PROXY_DIALER_DIAL_H
#define PROXY_DIALER_DIAL_H

#include "conf/policy/policy.h"
#include "privsep/link.h"
#include "privsep/monitor.h"
#include "proxy/child/peers.h"
#include "proxy/child/table.h"

/* Dials, unread answers and unclaimed origins of one asker; and its dials for one endpoint. */
#define DIALS_PER_ASKER 8192
#define DIALS_PER_ENDPOINT 4096

/* Between the first two are the workers, by index. */
#define ASKER_ENGINE 0
#define ASKER_FETCHER (WORKERS_MAX + 1)
#define ASKER_OBSERVER (WORKERS_MAX + 2)
#define ASKER_LIAISON (WORKERS_MAX + 3)

struct asker {
	struct link link;
	LIST_HEAD(, dial) dials;
	uint32_t dial_count, origin_count;
	struct hash shares; /* by endpoint id */
};

extern struct asker askers[ASKER_LIAISON + 1];

struct dial_kind {
	size_t size;
	/* The view is complete, and the asker is within its allowance. */
	void (*start)(struct dial *dial);
	/* Answers and ends the dial. */
	void (*fail)(struct dial *dial, enum dial_result result, const char *reason);
	/* Lets go of all but the dial's own memory. */
	void (*release)(struct dial *dial);
};

struct dial {
	LIST_ENTRY(dial) entry;
	const struct dial_kind *kind;
	struct asker *asker;
	uint64_t tag;
	uint32_t id;     /* 0 for a call of the node's own */
	uint32_t *share; /* how many dials the asker has for this endpoint */
	struct event *deadline;
	const char *overdue; /* the reason to give if the deadline passes now, or NULL */
	struct address aim;  /* the first that it tries, for a failure to name; or zeros */
	bool started;
};

struct dial_answer {
	enum dial_result result;
	const char *reason, *rule; /* each may be NULL */
	struct address address;
	int fd; /* borrowed; for DIAL_DONE only */
};

/* Before the jail. */
void dial_init(void);
/* Returns the kind's struct, zeroed past the dial, for the caller to fill and dial_begin(). */
void *dial_new(const struct dial_kind *kind, struct link *link, uint64_t tag, uint32_t id);
/* The dial may have ended by the time that this returns. */
void dial_begin(struct dial *dial);
/* Starts the dials that came before the first view. */
void dial_begin_waiting(void);
/* These two send PEER_DIALLED, and end the dial. */
void dial_finish(struct dial *dial, const struct dial_answer *answer);
void dial_fail(struct dial *dial, enum dial_result result, const char *reason);
void dial_end(struct dial *dial);
/* Ends, unanswered, all that was asked on this link. */
void dial_abandon(struct link *link);
/* A handler's result: it closes the link of an asker that goes on asking and never reads. */
int dial_check_unread(const struct link *link);

/* NULL unless the endpoint exists and the link's asker serves it. The engine serves them all. */
const struct endpoint *dial_served(const struct link *link, const struct endpoint *endpoint);
/* The workload's address, or NULL if the call leaves from the host's own. */
const struct address *dial_source(const struct endpoint *caller, const struct address *destination);
/* These return a non-blocking socket, or a negative errno. A stream may still be connecting. */
int dial_socket(int family, int type);
/* For a pod in a VPC the socket is made there, and only then may it be for ICMP. */
int dial_connect(const struct dial *dial, enum transport transport, const struct address *address,
    uint16_t port);
enum dial_result dial_result_of(int error);

#endif
