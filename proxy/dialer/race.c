#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/dialer/origin.h"
#include "proxy/dialer/race.h"

#define HEAD_START_MS 250

struct attempt {
	struct race *race;
	struct address address;
	int fd;
	struct event *writable;
	struct origin_receipt origin;
};

struct race {
	struct dial *dial;
	race_done *done;
	void *owner;
	uint16_t port;
	struct event *timer;
	size_t count, started, running;
	int error;             /* of the last attempt to fail */
	struct address failed; /* and its address */
	struct attempt attempts[];
};

static bool
needs_origin(const struct endpoint *callee, uint16_t number)
{
	const struct policy_workload *workload = callee != NULL ? view_workload(callee) : NULL;
	const struct policy_port *port = workload ? policy_find_port(workload, number) : NULL;

	return port != NULL && port->mode != MODE_MTLS;
}

static int
connect_socket(struct attempt *attempt)
{
	const struct race *race = attempt->race;
	const struct endpoint *caller = table_find(&view.table, race->dial->id);
	const struct endpoint *callee = caller != NULL
	    ? table_find_address(&view.table, caller->network, &attempt->address)
	    : NULL;

	attempt->fd = dial_connect(race->dial, TRANSPORT_TCP, &attempt->address, race->port);
	if (attempt->fd < 0)
		return attempt->fd;
	if (!needs_origin(callee, race->port))
		return 0;
	return origin_record(race->dial, attempt->fd, callee, race->port, &attempt->origin);
}

static void
close_attempt(struct attempt *attempt)
{
	origin_forget(&attempt->origin);
	if (attempt->writable != NULL)
		event_free(attempt->writable);
	if (attempt->fd >= 0)
		close(attempt->fd);
	*attempt = (struct attempt){ .fd = -1 };
}

static void
fail_attempt(struct attempt *attempt, int error)
{
	struct race *race = attempt->race;

	/* That one family has no route says less than what happened on the other. */
	if (race->error == 0 || (error != -ENETUNREACH && error != -EADDRNOTAVAIL)) {
		race->error = error;
		race->failed = attempt->address;
	}
	race->running--;
	close_attempt(attempt);
	child_timer_set(race->timer, 0);
}

static void
finish(const struct race *race, const struct dial_answer *answer)
{
	if (race->done != NULL)
		race->done(race->owner, answer);
	else
		dial_finish(race->dial, answer);
}

static void
on_writable(evutil_socket_t fd, short events, void *argument)
{
	struct attempt *attempt = argument;
	int error = 0;
	socklen_t length = sizeof(error);

	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &length) != 0)
		error = errno;
	if (error != 0) {
		fail_attempt(attempt, -error);
		return;
	}
	/* The record outlives the dial. */
	attempt->origin = (struct origin_receipt){ 0 };
	finish(attempt->race,
	    &(struct dial_answer){ .result = DIAL_DONE, .address = attempt->address, .fd = fd });
}

static void
start_next(struct race *race)
{
	struct attempt *attempt = &race->attempts[race->started++];
	int error = connect_socket(attempt);

	race->running++;
	if (error == 0) {
		attempt->writable =
		    event_new(child.base, attempt->fd, EV_WRITE, on_writable, attempt);
		if (attempt->writable == NULL || event_add(attempt->writable, NULL) != 0)
			error = -ENOMEM;
	}
	if (error != 0)
		fail_attempt(attempt, error);
	else if (race->started < race->count)
		child_timer_set(race->timer, HEAD_START_MS);
}

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	struct race *race = argument;

	if (race->started < race->count) {
		start_next(race);
	} else if (race->running == 0) {
		const struct dial_answer answer = { .result = dial_result_of(race->error),
			.reason = strerror(-race->error),
			.address = race->failed };

		finish(race, &answer);
	}
}

struct race *
race_start(
    struct dial *dial, const struct address_list *list, uint16_t port, race_done *done, void *owner)
{
	struct race *race = calloc(1, sizeof(*race) + list->count * sizeof(struct attempt));

	if (race == NULL)
		log_fatal("out of memory");
	race->dial = dial;
	race->done = done;
	race->owner = owner;
	race->port = port;
	race->count = list->count;
	race->timer = child_timer(on_timer, race);
	for (size_t i = 0; i < list->count; i++)
		race->attempts[i] =
		    (struct attempt){ .race = race, .address = list->addresses[i], .fd = -1 };
	start_next(race);
	return race;
}

void
race_free(struct race *race)
{
	if (race == NULL)
		return;
	for (size_t i = 0; i < race->started; i++)
		close_attempt(&race->attempts[i]);
	event_free(race->timer);
	free(race);
}
