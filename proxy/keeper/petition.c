#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/stored.h"
#include "proxy/child/view.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/bundle.h"
#include "proxy/keeper/liaison.h"
#include "proxy/keeper/petition.h"
#include "proxy/keeper/spire.h"
#include "proxy/keeper/subscription.h"
#include "proxy/keeper/vouch.h"
#include "proxy/protocol/spiffe.h"

/* The file is a message of this type: for each pod, its tag, when to renew, and the DER. */
#define FILE_VERSION 1
#define FILE_MAX ((size_t)32 << 20)
#define UNANSWERED_MAX 16
#define ANSWER_MS 5000
#define SAVE_MS 1000 /* for a renewal, since the certificate that is stored still serves */

/* A tag is the pod's id, and then 32 random bits. It names a request, and the key in it. */
struct petition {
	uint32_t id;
	uint64_t held, asked; /* tags, or 0 */
	struct buffer certificate;
	time_t renewal;
	uint64_t due, backoff; /* of the answer, or of the next request */
	char fault[FETCH_FAILURE_SIZE];
};

static struct hash petitions; /* by endpoint id */
static uint64_t save_due = UINT64_MAX;

static uint32_t
id_of(uint64_t tag)
{
	return (uint32_t)(tag >> 32);
}

static struct petition *
find(uint32_t id)
{
	return hash_get(&petitions, &id, sizeof(id));
}

static EVP_PKEY *
derive_key(uint64_t tag)
{
	char purpose[NAME_SIZE + ENDPOINT_TOKEN_SIZE];

	snprintf(purpose, sizeof(purpose), "nova pod key %s %" PRIu64,
	    table_find(&view.table, id_of(tag))->token, tag);
	return authority_derive_key(purpose);
}

static const char *
judge(struct svid *svid, const struct endpoint *endpoint)
{
	X509 *leaf = svid->pair.chain[0];
	char uri[SPIFFE_OWN_SIZE];
	struct keypair_fault fault;

	if (leaf == NULL)
		return "it is not a certificate of the pod's key";
	spiffe_format_workload(
	    view.ruleset->config.trust_domain, endpoint->tenant, endpoint->workload, uri);
	if (!certificate_has_uri(leaf, uri))
		return "it has another identity";
	if (!vouch_is_signed(leaf, bundle_der()))
		return "it is not from the workloads' root";
	svid->expires = vouch_end(leaf);
	return keypair_check(&svid->pair, time(NULL), &fault) != 0 ? fault.cause : NULL;
}

/* Returns NULL, or why the certificate is refused. */
static const char *
install(struct petition *petition, uint64_t tag, struct slice der)
{
	struct svid svid = { .pair = { .key = derive_key(tag), .count = 1 } };

	svid.pair.chain[0] = vouch_read(der, svid.pair.key);
	const char *fault = judge(&svid, table_find(&view.table, petition->id));

	if (fault == NULL) {
		subscription_install(petition->id, &svid);
		buffer_free(&petition->certificate);
		buffer_append_slice(&petition->certificate, der);
		petition->held = tag;
		petition->renewal = (time(NULL) + svid.expires) / 2;
		petition->fault[0] = '\0';
		petition->backoff = 0;
	}
	keypair_free(&svid.pair);
	return fault;
}

static int
restore(struct message *file)
{
	while (file->fields > 0) {
		uint64_t tag, renewal;
		struct slice der;

		message_get_u64(file, &tag);
		message_get_u64(file, &renewal);
		if (message_get_bytes(file, &der) != 0)
			return -EBADMSG;
		struct petition *petition = find(id_of(tag));

		if (petition != NULL && install(petition, tag, der) == NULL)
			petition->renewal = (time_t)MIN(renewal, (uint64_t)petition->renewal);
	}
	return message_end(file);
}

static int
take(struct slice contents, void *context)
{
	struct message file = { .fd = -1 };
	int error = buffer_append_slice(&file.bytes, contents);

	if (error == 0)
		error = message_open(&file) == 0 && file.type == FILE_VERSION ? restore(&file)
		                                                              : -EBADMSG;
	message_free(&file);
	return error;
}

/* The director has others, so a file that cannot be used does not stop the start. */
static void
load(void)
{
	static const struct stored_file file = { SLOT_SVIDS, "svids", FILE_MAX, .take = take };
	const int error = stored_load(&file, view.ruleset->config.state_dir, NULL);

	if (error != 0 && error != -ENOENT)
		log_warn("%s/svids: %s; pods wait for the director to certify them again",
		    view.ruleset->config.state_dir,
		    error == -EBADMSG ? "it is damaged, or from another version"
		                      : strerror(-error));
}

static void
save(void)
{
	static bool failing;
	struct message file;

	message_start(&file, FILE_VERSION);
	HASH_FOREACH (entry, &petitions) {
		const struct petition *petition = entry->value;
		const struct slice der = buffer_slice(&petition->certificate);

		if (petition->held == 0)
			continue;
		message_put_number(&file, petition->held);
		message_put_number(&file, (uint64_t)petition->renewal);
		message_put_bytes(&file, der.data, der.length);
	}
	int error = message_finish(&file);

	if (error == 0)
		error = stored_save(SLOT_SVIDS, buffer_slice(&file.bytes));
	message_free(&file);
	if (error != 0 && !failing)
		log_warn("cannot write %s/svids: %s; after a restart, pods will need the director",
		    view.ruleset->config.state_dir, strerror(-error));
	failing = error != 0;
	save_due = failing ? clock_ms() + SAVE_MS : UINT64_MAX;
}

static void
add(uint32_t id)
{
	struct petition *petition = entry_add(&petitions, &id, sizeof(id), sizeof(*petition));

	petition->id = id;
}

void
petition_update(void)
{
	static uint64_t roots; /* the trust bundle's revision, as it was last seen */

	HASH_FOREACH (entry, &petitions) {
		struct petition *petition = entry->value;

		if (roots != bundle_revision())
			petition->renewal = 0;
		if (table_find(&view.table, petition->id) != NULL)
			continue;
		hash_remove(&petitions, &petition->id, sizeof(petition->id));
		buffer_free(&petition->certificate);
		free(petition);
	}
	for (size_t i = 0; i < view.table.count; i++) {
		if (find(view.table.endpoints[i].id) == NULL)
			add(view.table.endpoints[i].id);
	}
	if (roots == 0)
		load();
	roots = bundle_revision();
}

static void
ask(struct petition *petition)
{
	const struct endpoint *endpoint = table_find(&view.table, petition->id);
	const uint64_t seconds = (view.ruleset->config.certificate_lifetime + 999) / 1000;
	struct session_certify request = { .tag = (uint64_t)petition->id << 32 | arc4random(),
		.address = endpoint->address,
		.seconds = (uint32_t)MIN(seconds, UINT32_MAX) };
	EVP_PKEY *key = derive_key(request.tag);
	uint8_t room[SESSION_KEY_MAX];
	struct message frame;

	memcpy(request.tenant, endpoint->tenant, sizeof(request.tenant));
	memcpy(request.workload, endpoint->workload, sizeof(request.workload));
	request.key = vouch_public_key(key, room);
	EVP_PKEY_free(key);
	session_put_certify(&frame, &request);
	liaison_send(&frame);
	petition->asked = request.tag;
	petition->due = clock_ms() + ANSWER_MS;
}

void
petition_review(void)
{
	const uint64_t now = clock_ms();
	const time_t date = time(NULL);
	size_t unanswered = 0;

	/* After an upgrade, the file is the new keeper's. */
	if (now >= save_due && !child.superseded)
		save();
	if (!liaison_is_connected() || bundle_der().length == 0)
		return;
	HASH_FOREACH (entry, &petitions) {
		const struct petition *petition = entry->value;

		unanswered += petition->asked != 0 && now < petition->due;
	}
	HASH_FOREACH (entry, &petitions) {
		struct petition *petition = entry->value;

		if (unanswered < UNANSWERED_MAX && date >= petition->renewal &&
		    now >= petition->due) {
			ask(petition);
			unanswered++;
		}
	}
}

void
petition_start_over(void)
{
	HASH_FOREACH (entry, &petitions) {
		struct petition *petition = entry->value;

		petition->asked = petition->due = petition->backoff = 0;
	}
	if (petitions.count > 0)
		subscription_review_soon();
}

void
petition_renew_all(void)
{
	HASH_FOREACH (entry, &petitions) {
		struct petition *petition = entry->value;

		petition->renewal = 0;
	}
	petition_start_over();
}

static void
fail(struct petition *petition, const char *step, const char *cause)
{
	char fault[FETCH_FAILURE_SIZE];

	snprintf(fault, sizeof(fault), "%s: %.140s", step, cause);
	if (petition->held != 0 && strcmp(fault, petition->fault) != 0)
		log_warn("pod %s: %s; its SVID serves until it expires",
		    table_find(&view.table, petition->id)->pod, fault);
	memcpy(petition->fault, fault, sizeof(fault));
	petition->due = clock_ms() + spire_backoff(&petition->backoff);
}

void
petition_take_answer(const struct session_certified *answer)
{
	struct petition *petition = find(id_of(answer->tag));
	const char *fault;

	if (petition == NULL || petition->asked != answer->tag)
		return;
	const uint64_t wait = petition->held != 0 ? SAVE_MS : 0;

	petition->asked = 0;
	/* However short its life, a certificate is not replaced at once. */
	petition->due = clock_ms() + SAVE_MS / 2;
	if (answer->certificate.length == 0)
		fail(petition, "the director gives no SVID", answer->why);
	else if ((fault = install(petition, answer->tag, answer->certificate)) != NULL)
		fail(petition, "the director's SVID is refused", fault);
	else
		save_due = MIN(save_due, clock_ms() + wait);
	subscription_review_soon();
}

const char *
petition_fault(uint32_t id)
{
	const struct petition *petition = find(id);

	return petition != NULL ? petition->fault : "";
}
