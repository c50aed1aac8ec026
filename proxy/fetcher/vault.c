#include <errno.h>

#include <curl/mprintf.h>

#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/engine.h"
#include "proxy/fetcher/fetch.h"
#include "proxy/fetcher/library.h"
#include "proxy/fetcher/vault.h"
#include "proxy/protocol/vault.h"

_Static_assert(VAULT_VALUE_MAX <= SECRET_MAX, "workers take the value as it is");

struct order {
	LIST_ENTRY(order) entry;
	struct link *keeper;
	uint64_t tag;
	enum vault_call call;
	char field[POLICY_VAULT_FIELD_SIZE];
	struct fetch *fetch;
};

static LIST_HEAD(, order) orders;

static void
on_fetched(void *owner, const struct fetch_result *result)
{
	struct vault_answer *answer = library_allocate(sizeof(*answer));
	struct order *order = owner;
	struct message reply;

	vault_read_answer(order->call, order->field, result->status, result->body, answer);
	if (answer->outcome != VAULT_DONE && answer->fault == NULL)
		answer->fault = result->failure;
	engine_count(FETCH_VAULT, answer->outcome == VAULT_DONE);
	message_start(&reply, PEER_VAULT_ANSWER);
	reply.sensitive = true;
	message_put_number(&reply, order->tag);
	message_put_number(&reply, answer->outcome);
	message_put_string(&reply, answer->fault != NULL ? answer->fault : "");
	message_put_number(&reply, answer->lease_s);
	message_put_number(&reply, answer->renewable);
	message_put_bytes(&reply, answer->value, answer->length);
	link_send(order->keeper, &reply);
	LIST_REMOVE(order, entry);
	library_free(order);
	library_free(answer);
}

static char *
make_url(const struct config_vault *vault, enum vault_call call, const char *path)
{
	switch (call) {
	case VAULT_LOGIN:
		return curl_maprintf("%s/v1/auth/%s/login", vault->url, vault->approle_mount);
	case VAULT_LOOK_UP:
		return curl_maprintf("%s/v1/auth/token/lookup-self", vault->url);
	case VAULT_RENEW:
		return curl_maprintf("%s/v1/auth/token/renew-self", vault->url);
	default:
		return curl_maprintf("%s/v1/%s/data/%s", vault->url, vault->mount, path);
	}
}

static void
start(struct order *order, const char *path, struct slice proof)
{
	const struct config_vault *vault = &view.ruleset->config.vault;
	char *url = make_url(vault, order->call, path);
	char *login = curl_maprintf("{\"role_id\":\"%s\",\"secret_id\":\"%.*s\"}", vault->role_id,
	    (int)proof.length, proof.data);

	if (url == NULL || login == NULL)
		log_fatal("out of memory");
	order->fetch =
	    fetch_start(&(struct policy_url){ url, vault->host, vault->port }, on_fetched, order);
	fetch_set_vault(order->fetch);
	fetch_add_header(order->fetch, "X-Vault-Request", SLICE("true"));
	if (vault->namespace[0] != '\0')
		fetch_add_header(order->fetch, "X-Vault-Namespace", slice_of(vault->namespace));
	if (order->call != VAULT_LOGIN)
		fetch_add_header(order->fetch, "X-Vault-Token", proof);
	if (order->call == VAULT_LOGIN || order->call == VAULT_RENEW) {
		fetch_add_header(order->fetch, "Content-Type", SLICE("application/json"));
		fetch_set_body(order->fetch, order->call == VAULT_LOGIN ? login : "{}");
	}
	curl_free(login);
	curl_free(url);
}

int
vault_handle_call(struct link *link, struct message *request)
{
	struct order *order = library_allocate(sizeof(*order));
	char path[VAULT_PATH_SIZE], server[CONFIG_VAULT_URL_SIZE];
	struct slice proof;
	uint32_t call;

	request->sensitive = true;
	message_get_u64(request, &order->tag);
	message_get_u32(request, &call);
	message_get_string(request, server, sizeof(server));
	message_get_string(request, path, sizeof(path));
	message_get_string(request, order->field, sizeof(order->field));
	message_get_bytes(request, &proof);
	if (message_end(request) != 0 || !view.complete || call > VAULT_READ_RECORD ||
	    !vault_is_token(proof)) {
		library_free(order);
		return -EBADMSG;
	}
	order->keeper = link;
	order->call = call;
	LIST_INSERT_HEAD(&orders, order, entry);
	/* The keeper has yet to hear of a reload, and one server's token must not reach another. */
	if (server[0] == '\0' || strcmp(server, view.ruleset->config.vault.url) != 0)
		on_fetched(order,
		    &(struct fetch_result){ .failure = "its URL has changed", .body = SLICE("") });
	else
		start(order, path, proof);
	return 0;
}

void
vault_drop_calls(void)
{
	for (struct order *order = LIST_FIRST(&orders), *next; order != NULL; order = next) {
		next = LIST_NEXT(order, entry);
		fetch_cancel(order->fetch);
		library_free(order);
	}
	LIST_INIT(&orders);
}
