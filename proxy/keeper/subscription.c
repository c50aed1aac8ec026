#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/sign/certificate.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/view.h"
#include "proxy/keeper/engine.h"
#include "proxy/keeper/feed.h"
#include "proxy/keeper/liaison.h"
#include "proxy/keeper/petition.h"
#include "proxy/keeper/spire.h"
#include "proxy/keeper/subscription.h"
#include "proxy/keeper/svid.h"
#include "proxy/protocol/spiffe.h"

#define CHECK_MS 250 /* the date can jump, so no timer is set for an expiry */
#define SELECTORS 3
#define SELECTOR_SIZE (TENANT_SIZE + 16)

struct term {
	struct key key;
	time_t expires;
};

/* With neither a key nor a lack, the first answer is on its way, and calls wait for it. */
struct subscription {
	struct feed_item item;
	struct endpoint endpoint;
	struct term current, previous; /* a handshake may still be using the previous */
	struct buffer chain[CHAIN_MAX];
	bool expired;
	char lack[FETCH_FAILURE_SIZE]; /* why it has no SVID, as workers were told */
	bool untold;                   /* the engine has yet to hear how it stands */

	struct rpc_call call;
	char fault[FETCH_FAILURE_SIZE]; /* why its stream gives none */
	uint64_t since, retry, backoff;
};

static struct hash subscriptions; /* by endpoint id */
static struct event *timer;

static bool
uses_spire(void)
{
	return view.ruleset->config.spire_socket[0] != '\0';
}

static bool
has_svid(const struct subscription *subscription)
{
	return subscription->current.key.signer != NULL;
}

static void
free_chain(struct subscription *subscription)
{
	for (size_t i = 0; i < CHAIN_MAX; i++)
		buffer_free(&subscription->chain[i]);
}

static void
drop_svid(struct subscription *subscription)
{
	key_forget(&subscription->current.key);
	key_forget(&subscription->previous.key);
	free_chain(subscription);
}

static void
announce(struct subscription *subscription)
{
	feed_post(&subscription->item);
	feed_repeat_applied();
	subscription->untold = true;
}

static void
install(struct subscription *subscription, const struct svid *svid)
{
	struct buffer leaf = { 0 };
	int error = certificate_append_der(&leaf, svid->pair.chain[0]);
	/* SPIRE repeats an SVID whenever anything near it changes. */
	const bool repeated = subscription->current.expires == svid->expires &&
	    slice_equal(buffer_slice(&leaf), buffer_slice(&subscription->chain[0]));

	buffer_free(&leaf);
	if (repeated)
		return;
	free_chain(subscription);
	for (size_t i = 0; i < svid->pair.count && error == 0; i++)
		error = certificate_append_der(&subscription->chain[i], svid->pair.chain[i]);
	key_forget(&subscription->previous.key);
	subscription->previous = subscription->current;
	subscription->current.expires = svid->expires;
	if (error != 0 || key_adopt(&subscription->current.key, svid->pair.key) != 0)
		log_fatal("cannot take an SVID: %s", certificate_failure());
	if (subscription->lack[0] != '\0')
		log_info("pod %s has an SVID", subscription->endpoint.pod);
	subscription->lack[0] = '\0';
	subscription->expired = false;
	announce(subscription);
}

void
subscription_install(uint32_t id, const struct svid *svid)
{
	install(hash_get(&subscriptions, &id, sizeof(id)), svid);
}

static void
fail_stream(struct subscription *subscription, const char *step, const char *cause)
{
	char fault[FETCH_FAILURE_SIZE];

	snprintf(fault, sizeof(fault), "%s: %.140s", step, cause);
	if (has_svid(subscription) && strcmp(fault, subscription->fault) != 0)
		log_warn("pod %s: %s; its SVID serves until it expires", subscription->endpoint.pod,
		    fault);
	memcpy(subscription->fault, fault, sizeof(fault));
	rpc_cancel(&subscription->call);
	subscription->retry = clock_ms() + spire_backoff(&subscription->backoff);
	subscription_review_soon();
}

static void
on_ended(struct rpc_call *call, const char *reason)
{
	fail_stream(
	    CONTAINER_OF(call, struct subscription, call), "SPIRE ended its stream", reason);
}

static void
on_svids(struct rpc_call *call, const ProtobufCMessage *message)
{
	struct subscription *subscription = CONTAINER_OF(call, struct subscription, call);
	const svid_reply *reply = (const svid_reply *)message;
	const struct endpoint *endpoint = &subscription->endpoint;
	char id[SPIFFE_OWN_SIZE];
	const char *cause;
	struct svid svid;

	spiffe_format_workload(
	    view.ruleset->config.trust_domain, endpoint->tenant, endpoint->workload, id);
	const int error = svid_choose(reply, id, time(NULL), &svid, &cause);
	if (error == 0) {
		subscription->fault[0] = '\0';
		subscription->backoff = 0;
		install(subscription, &svid);
		keypair_free(&svid.pair);
	} else if (error == -ENOENT) {
		drop_svid(subscription);
		subscription->expired = false;
		snprintf(subscription->fault, sizeof(subscription->fault),
		    "no entry in SPIRE gives its selectors the ID %.150s", id);
	} else {
		/* A new stream repeats the SVID, which may only have come early. */
		fail_stream(subscription, "SPIRE's SVID is refused", cause);
	}
	subscription_review_soon();
}

static void
subscribe(struct subscription *subscription, struct rpc_connection *connection)
{
	static const struct rpc_method method = {
		"/spire.api.agent.delegatedidentity.v1.DelegatedIdentity/SubscribeToX509SVIDs",
		&spire__api__agent__delegatedidentity__v1__svid_reply__descriptor, SPIRE_REPLY_MAX,
		on_svids, on_ended
	};
	static char type[] = "nova";
	const struct endpoint *endpoint = &subscription->endpoint;
	const char *const pairs[SELECTORS][2] = { { "tenant", endpoint->tenant },
		{ "workload", endpoint->workload }, { "pod", endpoint->pod } };
	Spire__Api__Agent__Delegatedidentity__V1__Selector selectors[SELECTORS], *list[SELECTORS];
	Spire__Api__Agent__Delegatedidentity__V1__SvidRequest request =
	    SPIRE__API__AGENT__DELEGATEDIDENTITY__V1__SVID_REQUEST__INIT;
	char values[SELECTORS][SELECTOR_SIZE];

	for (size_t i = 0; i < SELECTORS; i++) {
		list[i] = &selectors[i];
		spire__api__agent__delegatedidentity__v1__selector__init(list[i]);
		snprintf(values[i], SELECTOR_SIZE, "%.8s:%.127s", pairs[i][0], pairs[i][1]);
		selectors[i].type = type;
		selectors[i].value = values[i];
	}
	request.selectors = list;
	request.n_selectors = SELECTORS;
	int error = rpc_start(connection, &subscription->call, &method);
	if (error == 0)
		error = rpc_send(&subscription->call, &request.base);
	if (error != 0)
		fail_stream(subscription, "cannot ask SPIRE", strerror(-error));
	rpc_finish(&subscription->call);
}

/* Says why the pod has no SVID, unless it is too early to tell. */
static void
explain(struct subscription *subscription)
{
	const bool spire = uses_spire();
	const char *cause = spire ? spire_failure() : liaison_failure();
	char lack[FETCH_FAILURE_SIZE];

	if (cause == NULL)
		cause = spire ? subscription->fault : petition_fault(subscription->item.id);
	if (cause[0] == '\0' && subscription->expired)
		cause = spire ? "SPIRE has sent no other" : "the director has sent no other";
	else if (cause[0] == '\0' &&
	    clock_ms() - subscription->since >= view.ruleset->config.timeouts.handshake)
		cause =
		    spire ? "the SPIRE agent has not answered" : "the director has not answered";
	else if (cause[0] == '\0')
		return;
	snprintf(lack, sizeof(lack), "%s: %.170s",
	    subscription->expired ? "its SVID has expired" : "it has no SVID", cause);
	if (strcmp(lack, subscription->lack) == 0)
		return;
	log_warn("pod %s: %s", subscription->endpoint.pod, lack);
	memcpy(subscription->lack, lack, sizeof(lack));
	announce(subscription);
}

static void
on_review(evutil_socket_t fd, short events, void *argument)
{
	struct rpc_connection *connection = spire_connection();
	const uint64_t now = clock_ms();
	const time_t date = time(NULL);
	bool outage = false;

	if (!uses_spire())
		petition_review();
	HASH_FOREACH (entry, &subscriptions) {
		struct subscription *subscription = entry->value;

		if (date >= subscription->previous.expires)
			key_forget(&subscription->previous.key);
		if (has_svid(subscription) && date >= subscription->current.expires) {
			drop_svid(subscription);
			subscription->expired = true;
		}
		if (connection != NULL && !rpc_call_is_open(&subscription->call) &&
		    now >= subscription->retry)
			subscribe(subscription, connection);
		if (!has_svid(subscription))
			explain(subscription);
		else if (connection == NULL || subscription->fault[0] != '\0')
			outage = uses_spire();
	}
	engine_note_outage(SUPPLIER_SPIRE, outage);
	/* Workers first, since the engine may make the pod READY. */
	feed_flush();
	HASH_FOREACH (entry, &subscriptions) {
		struct subscription *subscription = entry->value;

		if (subscription->untold)
			subscription->untold =
			    engine_send_identity(subscription->item.id, subscription->lack) != 0;
	}
	if (subscriptions.count > 0)
		child_timer_set(timer, CHECK_MS);
}

void
subscription_review_soon(void)
{
	if (timer == NULL)
		timer = child_timer(on_review, NULL);
	child_timer_set(timer, 0);
}

void
subscription_tell_again(void)
{
	HASH_FOREACH (entry, &subscriptions) {
		struct subscription *subscription = entry->value;

		subscription->untold = subscription->item.revision != 0;
	}
}

static void
write_item(struct feed_item *item, struct message *message)
{
	const struct subscription *subscription = CONTAINER_OF(item, struct subscription, item);

	message_start(message, has_svid(subscription) ? PEER_IDENTITY : PEER_NO_IDENTITY);
	message_put_number(message, item->id);
	if (!has_svid(subscription)) {
		message_put_string(
		    message, subscription->lack[0] != '\0' ? subscription->lack : "it has no SVID");
		return;
	}
	message_put_number(message, subscription->current.key.serial);
	for (size_t i = 0; i < CHAIN_MAX && buffer_length(&subscription->chain[i]) > 0; i++) {
		const struct slice der = buffer_slice(&subscription->chain[i]);

		message_put_bytes(message, der.data, der.length);
	}
}

static void
add_subscription(const struct endpoint *endpoint)
{
	struct subscription *subscription =
	    entry_add(&subscriptions, &endpoint->id, sizeof(endpoint->id), sizeof(*subscription));

	subscription->item = (struct feed_item){ .id = endpoint->id, .write = write_item };
	subscription->endpoint = *endpoint;
	subscription->since = clock_ms();
}

static void
remove_subscription(struct subscription *subscription)
{
	hash_remove(&subscriptions, &subscription->item.id, sizeof(subscription->item.id));
	rpc_cancel(&subscription->call);
	feed_retract(&subscription->item);
	drop_svid(subscription);
	free(subscription);
}

void
subscription_update(void)
{
	HASH_FOREACH (entry, &subscriptions) {
		struct subscription *subscription = entry->value;
		const struct endpoint *endpoint = table_find(&view.table, subscription->item.id);

		if (endpoint == NULL) {
			remove_subscription(subscription);
		} else if (endpoint->worker != subscription->endpoint.worker) {
			subscription->endpoint.worker = endpoint->worker;
			if (subscription->item.revision != 0)
				feed_post(&subscription->item);
		}
	}
	for (size_t i = 0; i < view.table.count; i++) {
		const struct endpoint *endpoint = &view.table.endpoints[i];

		if (hash_get(&subscriptions, &endpoint->id, sizeof(endpoint->id)) == NULL)
			add_subscription(endpoint);
	}
	if (uses_spire())
		spire_start();
	else
		petition_update();
	subscription_review_soon();
}

size_t
subscription_sign(
    uint32_t id, uint64_t serial, struct slice input, uint8_t signature[KEY_SIGNATURE_MAX])
{
	const struct subscription *subscription = hash_get(&subscriptions, &id, sizeof(id));

	if (subscription == NULL)
		return 0;
	const struct term *term = serial == subscription->current.key.serial
	    ? &subscription->current
	    : &subscription->previous;
	return time(NULL) < term->expires ? key_sign(&term->key, serial, input, signature) : 0;
}
