#include <errno.h>
#include <stdio.h>

#include <curl/mprintf.h>

#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/bundle.h"
#include "proxy/fetcher/engine.h"
#include "proxy/fetcher/fetch.h"
#include "proxy/fetcher/library.h"
#include "proxy/fetcher/token.h"
#include "proxy/fetcher/vault.h"
#include "proxy/protocol/issuer.h"

_Static_assert(ISSUER_TOKEN_MAX <= SECRET_MAX, "workers take a token as they take a secret");

struct order {
	LIST_ENTRY(order) entry;
	uint64_t tag;
	struct fetch *fetch;
};

static struct link keeper;
static LIST_HEAD(, order) orders;

static void
answer(uint64_t tag, const char *failure, uint32_t lifetime_s, const char *token)
{
	struct message reply;

	message_start(&reply, PEER_TOKEN);
	reply.sensitive = true;
	message_put_number(&reply, tag);
	message_put_string(&reply, failure);
	message_put_number(&reply, lifetime_s);
	message_put_string(&reply, token);
	link_send(&keeper, &reply);
}

static void
on_fetched(void *owner, const struct fetch_result *result)
{
	struct issuer_token *token = library_allocate(sizeof(*token));
	const char *failure = result->failure;
	struct order *order = owner;
	char text[FETCH_FAILURE_SIZE];

	if (failure == NULL)
		failure = issuer_read_token(result->body, token);
	const char *code = failure != NULL ? issuer_read_error(result->body) : NULL;
	if (code != NULL) {
		snprintf(text, sizeof(text), "%s (%s)", failure, code);
		failure = text;
	}
	engine_count(FETCH_TOKEN, failure == NULL);
	if (failure == NULL)
		answer(order->tag, "", token->lifetime_s, token->value);
	else
		answer(order->tag, failure, 0, "");
	LIST_REMOVE(order, entry);
	library_free(order);
	library_free(token);
}

static char *
require_text(char *text)
{
	if (text == NULL)
		log_fatal("out of memory");
	return text;
}

static char *
escape(struct slice text)
{
	/* To libcurl, a length of 0 means a string that ends with NUL. */
	return require_text(
	    curl_easy_escape(NULL, text.length > 0 ? text.data : "", (int)text.length));
}

/* A field with no value is left out. */
static void
add_field(char **form, const char *name, struct slice value)
{
	char *before = *form;

	if (value.length == 0)
		return;
	char *escaped = escape(value);
	*form = require_text(curl_maprintf("%s&%s=%s", before, name, escaped));
	curl_free(escaped);
	curl_free(before);
}

static void
write_request(struct fetch *fetch, const struct policy_credential *credential, struct slice secret)
{
	const struct slice client = slice_of(credential->oauth2.client_id);
	char *form = require_text(curl_maprintf("grant_type=client_credentials"));

	add_field(&form, "scope", slice_of(credential->oauth2.scope));
	add_field(&form, "audience", slice_of(credential->oauth2.audience));
	if (credential->oauth2.secret_in_body) {
		add_field(&form, "client_id", client);
		add_field(&form, "client_secret", secret);
	} else {
		/* RFC 6749, 2.3.1: each is form-encoded before Basic encodes the pair. */
		char *user = escape(client), *password = escape(secret);

		fetch_set_basic(fetch, user, password);
		curl_free(user);
		curl_free(password);
	}
	fetch_set_body(fetch, form);
	curl_free(form);
}

static const struct policy_credential *
find_credential(const char *tenant, const char *name)
{
	const struct policy_workload *workload;

	for (size_t i = 0; (workload = policy_workload(view.ruleset->policy, i)) != NULL; i++) {
		for (size_t j = 0; j < workload->credential_count; j++) {
			const struct policy_credential *each = workload->credentials[j];

			if (each->kind == CREDENTIAL_OAUTH2 && strcmp(each->name, name) == 0 &&
			    strcmp(each->tenant, tenant) == 0)
				return each;
		}
	}
	return NULL;
}

static int
handle_fetch(struct link *link, struct message *request)
{
	char tenant[TENANT_SIZE], name[NAME_SIZE];
	struct slice secret;
	uint64_t tag;

	request->sensitive = true;
	message_get_u64(request, &tag);
	message_get_string(request, tenant, sizeof(tenant));
	message_get_string(request, name, sizeof(name));
	message_get_bytes(request, &secret);
	if (message_end(request) != 0 || !view.complete)
		return -EBADMSG;
	const struct policy_credential *credential = find_credential(tenant, name);
	if (credential == NULL) {
		answer(tag, "the policy no longer has this credential", 0, "");
		return 0;
	}
	struct order *order = library_allocate(sizeof(*order));
	order->tag = tag;
	order->fetch = fetch_start(&credential->oauth2.token_url, on_fetched, order);
	LIST_INSERT_HEAD(&orders, order, entry);
	write_request(order->fetch, credential, secret);
	return 0;
}

static void
drop_orders(struct link *link)
{
	for (struct order *order = LIST_FIRST(&orders), *next; order != NULL; order = next) {
		next = LIST_NEXT(order, entry);
		fetch_cancel(order->fetch);
		library_free(order);
	}
	LIST_INIT(&orders);
	vault_drop_calls();
	bundle_forget_keeper();
}

int
token_attach_keeper(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_FETCH_TOKEN, handle_fetch },
		{ PEER_CALL_VAULT, vault_handle_call },
		{ PEER_BUNDLE_TOKEN, bundle_handle_token },
	};
	static const struct link_kind kind = { "the keeper", handlers, COUNT(handlers),
		drop_orders };

	drop_orders(&keeper);
	const int error = link_open(&keeper, child.base, fd, &kind);
	token_send_applied();
	return error;
}

int
token_send_keeper(struct message *message)
{
	return link_send(&keeper, message);
}

void
token_send_applied(void)
{
	if (view.complete)
		view_send_applied(&keeper);
}
