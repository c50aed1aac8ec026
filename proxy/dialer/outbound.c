#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "privsep/slice.h"
#include "proxy/child/entry.h"
#include "proxy/child/view.h"
#include "proxy/dialer/echo.h"
#include "proxy/dialer/outbound.h"
#include "proxy/dialer/race.h"
#include "proxy/dialer/ruling.h"
#include "proxy/dialer/tunnel.h"

#define NO_ANSWER "no name server answered"
#define NO_ANSWER_HERE \
	NO_ANSWER "; if only the upstream proxy can resolve names, set resolve: proxy"

struct outbound {
	struct dial dial;
	struct destination destination;
	struct address replica; /* or zeros */
	struct resolver_waiter waiter;
	/* At most one of these. */
	struct race *race;
	struct tunnel *tunnel;
	struct echo *echo;
};

static const struct address nowhere;
static struct hash turns; /* by workload host: how many of its dials went by DNS */

static void
refuse(struct outbound *outbound, const struct decision *decision, const struct address *address)
{
	const struct dial_answer answer = { .result = DIAL_DENIED,
		.reason = decision->reason,
		.rule = decision->rule,
		.address = address != NULL ? *address : nowhere };

	dial_finish(&outbound->dial, &answer);
}

static int
compare_addresses(const void *one, const void *other)
{
	return memcmp(one, other, sizeof(struct address));
}

/* Each dial starts at the next replica. Sorted first, since name servers rotate them too. */
static void
rotate(struct address_list *list, const char *host)
{
	struct address_list sorted = *list;
	size_t *turn = entry_find_or_add(&turns, host, strlen(host), sizeof(*turn));

	qsort(sorted.addresses, sorted.count, sizeof(struct address), compare_addresses);
	for (size_t i = 0; i < list->count; i++)
		list->addresses[i] = sorted.addresses[(*turn + i) % list->count];
	(*turn)++;
}

/* The families take turns, each in its own order. IPv4 leads: only it has the workload's source. */
static void
interleave(struct address_list *list)
{
	for (size_t i = 0; i < list->count; i++) {
		size_t next = i;

		while (
		    next < list->count && address_is_ipv4(&list->addresses[next]) != (i % 2 == 0))
			next++;
		if (next == list->count)
			return;
		const struct address chosen = list->addresses[next];
		memmove(&list->addresses[i + 1], &list->addresses[i], (next - i) * sizeof(chosen));
		list->addresses[i] = chosen;
	}
}

/* With no handshake to tell addresses apart, a flow takes the first that has a route. */
static void
connect_datagrams(struct outbound *outbound, const struct address_list *list)
{
	struct dial_answer answer = { .fd = -ENOENT };

	for (size_t i = 0; i < list->count && answer.fd < 0; i++) {
		answer.address = list->addresses[i];
		answer.fd = dial_connect(
		    &outbound->dial, TRANSPORT_UDP, &answer.address, outbound->destination.port);
	}
	if (answer.fd < 0) {
		answer.result = dial_result_of(answer.fd);
		answer.reason = strerror(-answer.fd);
	}
	dial_finish(&outbound->dial, &answer);
	if (answer.fd >= 0)
		close(answer.fd);
}

static void
go_direct(struct outbound *outbound, const struct address_list *list)
{
	struct dial *dial = &outbound->dial;

	if (outbound->destination.transport == TRANSPORT_UDP)
		connect_datagrams(outbound, list);
	else if (outbound->destination.transport == TRANSPORT_ICMP)
		outbound->echo = echo_start(dial, list);
	else
		outbound->race = race_start(dial, list, outbound->destination.port, NULL, NULL);
}

/* Only streams to hosts outside go by the upstream proxy. */
static bool
is_proxied(const struct ruling *ruling)
{
	return ruling->query.transport == TRANSPORT_TCP && ruling->decision.target == NULL &&
	    tunnel_covers(ruling->query.host);
}

static bool
proxy_gets_name(const struct ruling *ruling)
{
	return ruling->query.address == NULL &&
	    view.ruleset->config.upstream_proxy.resolve != RESOLVE_NODE;
}

static void
tunnel_to_name(struct outbound *outbound, const struct address *known)
{
	outbound->tunnel = tunnel_start_named(
	    &outbound->dial, outbound->destination.host, known, outbound->destination.port);
}

static void
tunnel_unresolved(struct outbound *outbound, const struct ruling *ruling)
{
	struct decision verdict;

	if (ruling_restrain(ruling, &nowhere, &verdict))
		tunnel_to_name(outbound, &nowhere);
	else
		refuse(outbound, &verdict, NULL);
}

/* "failed" is an address of the host that did not pass the guard, or NULL. */
static void
go_proxied(struct outbound *outbound, const struct ruling *ruling,
    const struct address_list *passed, const struct address *failed)
{
	const bool by_name = proxy_gets_name(ruling);
	struct address_list direct = { .count = 0 };
	struct decision verdict;

	for (size_t i = 0; i < passed->count; i++) {
		if (tunnel_bypasses(ruling->caller, &passed->addresses[i], by_name))
			direct.addresses[direct.count++] = passed->addresses[i];
	}
	if (direct.count > 0)
		go_direct(outbound, &direct);
	else if (!by_name)
		outbound->tunnel =
		    tunnel_start(&outbound->dial, passed, outbound->destination.port);
	/* The proxy may choose any address of the name, so one bad one spoils them all. */
	else if (failed != NULL && !ruling_guard(ruling, failed, &verdict))
		refuse(outbound, &verdict, failed);
	else
		tunnel_to_name(outbound, &passed->addresses[0]);
}

static void
dial_checked(struct outbound *outbound, const struct ruling *ruling, const struct address *found,
    size_t count)
{
	struct address_list passed = { .count = 0 };
	const struct address *failed = NULL;
	struct decision verdict;

	outbound->dial.overdue = NULL;
	for (size_t i = 0; i < count; i++) {
		if (ruling_guard(ruling, &found[i], &verdict))
			passed.addresses[passed.count++] = found[i];
		else
			failed = &found[i];
	}
	if (passed.count == 0) {
		ruling_guard(ruling, &found[0], &verdict);
		refuse(outbound, &verdict, &found[0]);
		return;
	}
	if (ruling->decision.target == NULL)
		interleave(&passed);
	else if (passed.count > 1)
		rotate(&passed, ruling->decision.target->host);
	outbound->dial.aim = passed.addresses[0];
	if (is_proxied(ruling))
		go_proxied(outbound, ruling, &passed, failed);
	else
		go_direct(outbound, &passed);
}

static void
on_resolved(struct resolver_waiter *waiter, int error, const struct address_list *list)
{
	struct outbound *outbound = CONTAINER_OF(waiter, struct outbound, waiter);
	struct ruling ruling;

	/* The policy may have changed meanwhile. */
	if (!ruling_decide(&outbound->dial, &outbound->destination, &ruling))
		refuse(outbound, &ruling.decision, NULL);
	else if (error == 0)
		dial_checked(outbound, &ruling, list->addresses, list->count);
	else if (error == -ENOBUFS)
		dial_fail(&outbound->dial, DIAL_BUSY, "too many names are being resolved at once");
	else if (error == -ETIMEDOUT)
		dial_fail(&outbound->dial, DIAL_TIMED_OUT,
		    outbound->dial.overdue != NULL ? outbound->dial.overdue : NO_ANSWER);
	else if (is_proxied(&ruling) && proxy_gets_name(&ruling))
		tunnel_unresolved(outbound, &ruling);
	else
		dial_fail(&outbound->dial, DIAL_UNRESOLVED,
		    error == -ENOENT ? "the name has no address" : "the name servers failed");
}

static void
resolve_outside(struct outbound *outbound, const struct ruling *ruling)
{
	const bool proxied = is_proxied(ruling);

	if (proxied && view.ruleset->config.upstream_proxy.resolve == RESOLVE_PROXY) {
		tunnel_unresolved(outbound, ruling);
		return;
	}
	outbound->dial.overdue = proxied ? NO_ANSWER_HERE : NO_ANSWER;
	resolver_ask(&outbound->waiter, outbound->destination.host, true);
}

static void
start(struct dial *dial)
{
	struct outbound *outbound = CONTAINER_OF(dial, struct outbound, dial);
	const struct config *config = &view.ruleset->config;
	struct ruling ruling;

	if (!ruling_decide(dial, &outbound->destination, &ruling)) {
		refuse(outbound, &ruling.decision, NULL);
		return;
	}
	if (ruling.query.transport == TRANSPORT_ICMP && !echo_admit(dial->id, &ruling.decision)) {
		dial_finish(dial,
		    &(struct dial_answer){ .result = DIAL_LIMITED,
		        .reason = "over the rule's rate of echo requests",
		        .rule = ruling.decision.rule });
		return;
	}
	const struct policy_workload *target = ruling.decision.target;
	const struct address *address = ruling.query.address;
	if (target != NULL && !address_equal(&outbound->replica, &nowhere))
		address = &outbound->replica;

	if (address == NULL && target == NULL) {
		resolve_outside(outbound, &ruling);
	} else if (address == NULL) {
		/* The host's own resolver knows nothing of workloads, and need not hear of them. */
		resolver_ask(
		    &outbound->waiter, target->host, config->servers_given || config->has_network);
	} else if (target == NULL || ruling_check_replica(&ruling, address)) {
		dial_checked(outbound, &ruling, address, 1);
	} else {
		refuse(outbound, &ruling.decision, address);
	}
}

static void
release(struct dial *dial)
{
	struct outbound *outbound = CONTAINER_OF(dial, struct outbound, dial);

	resolver_cancel(&outbound->waiter);
	race_free(outbound->race);
	tunnel_free(outbound->tunnel);
	echo_free(outbound->echo);
}

int
outbound_handle_dial(struct link *link, struct message *request)
{
	static const struct dial_kind kind = { sizeof(struct outbound), start, dial_fail, release };
	const uint32_t type = request->type;
	uint64_t tag;
	uint32_t id = 0;

	message_get_u64(request, &tag);
	if (type != PEER_DIAL_FETCH)
		message_get_u32(request, &id);
	struct outbound *outbound = dial_new(&kind, link, tag, id);
	struct destination *destination = &outbound->destination;
	message_get_string(request, destination->host, sizeof(destination->host));
	if (type != PEER_PING)
		message_get_u16(request, &destination->port);
	if (type == PEER_DIAL || type == PEER_PING)
		message_get_address(request, &outbound->replica);
	if (message_end(request) != 0) {
		dial_end(&outbound->dial);
		return -EBADMSG;
	}
	if (type == PEER_DIAL_UDP || type == PEER_PING)
		destination->transport = type == PEER_PING ? TRANSPORT_ICMP : TRANSPORT_UDP;
	outbound->waiter.done = on_resolved;
	dial_begin(&outbound->dial);
	return dial_check_unread(link);
}

void
outbound_configure(void)
{
	hash_free(&turns, free);
	resolver_configure();
	tunnel_configure();
}
