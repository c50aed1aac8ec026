#include <stdlib.h>

#include "proxy/worker/errand.h"
#include "proxy/worker/ping.h"
#include "proxy/worker/replica.h"

#define PINGS_PER_POD 1024 /* that await their echo */

struct ping {
	struct errand errand;
	LIST_ENTRY(ping) entry;
	struct address replica; /* or zeros */
};

static void
answer(const struct session *session, uint32_t id, enum datagram_result result)
{
	session_send(session,
	    &(struct datagram){ .type = DATAGRAM_ANSWER, .result = (uint8_t)result, .id = id });
}

static void
release(struct ping *ping)
{
	errand_cancel(&ping->errand);
	LIST_REMOVE(ping, entry);
	ping->errand.session->pod->datagrams.pings--;
	free(ping);
}

static void
finish(struct ping *ping, enum datagram_result result)
{
	answer(ping->errand.session, ping->errand.id, result);
	release(ping);
}

static void
fail(struct ping *ping, enum datagram_result result, const char *error)
{
	errand_end(&ping->errand, error);
	finish(ping, result);
}

static void
ask_dialer(struct dial *dial, struct message *message)
{
	const struct ping *ping = CONTAINER_OF(dial, struct ping, errand.dial);

	message_start(message, PEER_PING);
	message_put_number(message, dial->tag);
	message_put_number(message, ping->errand.session->pod->endpoint.id);
	message_put_string(message, ping->errand.destination.host);
	message_put_address(message, &ping->replica);
}

static void
on_answer(struct dial *dial, const struct dial_answer *reply)
{
	struct ping *ping = CONTAINER_OF(dial, struct ping, errand.dial);

	if (reply->result == DIAL_ECHOED) {
		ping->errand.reached = reply->address;
		errand_end(&ping->errand, NULL);
		finish(ping, DATAGRAM_DONE);
	} else {
		finish(ping, errand_fail(&ping->errand, reply));
	}
}

/* The kernel would answer for any pod, but an echo is to say that one is READY. */
static bool
choose_replica(struct ping *ping)
{
	struct errand_judgement judgement;

	errand_judge(&ping->errand, &judgement);
	if (judgement.decision.target == NULL || ping->errand.destination.is_address)
		return judgement.pod == NULL || judgement.pod->state == ENDPOINT_READY;
	struct replica_set *set = replica_set(judgement.decision.target);
	if (set == NULL || set->count == 0)
		return false;
	/* The set's own turn is left alone, or pings could steer calls to one replica. */
	ping->replica = set->replicas[ping->errand.id % set->count].address;
	return true;
}

void
ping_start(struct session *session, const struct datagram *frame)
{
	static const struct dial_ops dial_ops = { ask_dialer, on_answer };
	struct pod_datagrams *shared = &session->pod->datagrams;
	struct errand errand;

	if (!errand_begin(&errand, session, frame)) {
		answer(session, frame->id, DATAGRAM_DENIED);
		return;
	}
	struct ping *ping = shared->pings < PINGS_PER_POD ? calloc(1, sizeof(*ping)) : NULL;
	if (ping == NULL) {
		errand_deny(&errand, "", "too many echo requests await an answer", NULL);
		answer(session, frame->id, DATAGRAM_DROPPED);
		return;
	}
	errand_move(&ping->errand, &errand);
	LIST_INSERT_HEAD(&session->pings, ping, entry);
	shared->pings++;
	if (!choose_replica(ping))
		fail(ping, DATAGRAM_UNREACHABLE, "the workload has no such pod that is READY");
	else if (errand_dial(&ping->errand, &dial_ops) != 0)
		fail(ping, DATAGRAM_DROPPED, "too many calls are waiting to connect");
}

void
ping_tick(const struct session *session)
{
	for (struct ping *ping = LIST_FIRST(&session->pings), *next; ping != NULL; ping = next) {
		next = LIST_NEXT(ping, entry);
		if (errand_is_overdue(&ping->errand))
			fail(ping, DATAGRAM_DROPPED, "the dialer did not answer");
		else
			errand_tick(&ping->errand);
	}
}

void
ping_end_all(const struct session *session)
{
	for (struct ping *ping = LIST_FIRST(&session->pings), *next; ping != NULL; ping = next) {
		next = LIST_NEXT(ping, entry);
		errand_end(&ping->errand, "the caller went away");
		release(ping);
	}
}
