/*
 * A pod's share of the node: what it holds, counted against its caps across the workers that serve
 * it, and the queues in which its sockets wait for bandwidth or for their turn to shake hands.
 */
#ifndef PROXY_WORKER_SHARE_H
#define PROXY_WORKER_SHARE_H

#include <sys/queue.h>

#include "conf/policy/policy.h"
#include "privsep/link.h"
#include "proxy/child/ledger.h"
#include "proxy/worker/counters.h"

struct share;
TAILQ_HEAD(meter_queue, meter);

/* One socket's tie to a share, which it keeps alive. A zeroed meter is under no cap. */
struct meter {
	struct share *share;
	struct meter_queue *queue; /* in which it waits, or NULL */
	TAILQ_ENTRY(meter) entry;
	enum direction direction; /* of the call */
	bool from_pod;            /* the bytes that it reads */
	uint8_t holds;            /* a bit for each use */
};

/* "resume" is given each waiting meter whose turn has come. */
void share_init(void (*resume)(struct meter *meter));
/* The handler for PEER_LEDGER. */
int share_handle_ledger(struct link *link, struct message *message);

struct share *share_new(uint32_t id);
/* After each change of the view. The workload may be NULL. */
void share_follow(struct share *share, const struct policy_workload *workload);
/* Its pod has gone. */
void share_close(struct share *share);
uint32_t share_cap(const struct share *share, enum ledger_use use);
/* Returns false at the cap. */
bool share_take(struct share *share, enum ledger_use use);
void share_give(struct share *share, enum ledger_use use);
/* For a datagram to the pod, which cannot wait: pays for it, or returns false. */
bool share_afford(struct share *share, size_t bytes);
/* May one more caller over the cap be told so? If not, it is to be closed at once. */
bool share_may_explain(struct share *share);
/* The sockets that it has in this worker. */
uint32_t share_sockets(const struct share *share);

void meter_open(struct meter *meter, struct share *share, enum direction direction);
/* Gives back all that it holds. Safe to repeat. */
void meter_close(struct meter *meter);
/* These two take the first of a pair of uses. A meter holds each at most once. */
bool meter_take(struct meter *meter, enum ledger_use use);
void meter_give(struct meter *meter, enum ledger_use use);
/* If these return false, the meter waits and will be resumed. */
bool meter_may_shake_hands(struct meter *meter);
bool meter_may_read(struct meter *meter);
/* Is it shaking hands, with no turn left for another? */
bool meter_has_scarce_turn(const struct meter *meter);
void meter_stop_waiting(struct meter *meter);
/* The most that one read should take. */
size_t meter_portion(const struct meter *meter);
void meter_pay(const struct meter *meter, size_t bytes);

#endif
