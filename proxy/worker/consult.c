#include "proxy/worker/consult.h"
#include "privsep/slice.h"
#include "privsep/text.h"
#include "proxy/worker/waiter.h"

/* A field that is left out could lift a deny, so any failure spoils the whole. */
struct input {
	json_t *object;
	bool failed;
};

static struct waiters waiters = TAILQ_HEAD_INITIALIZER(waiters);

/* JSON cannot hold a byte that is not part of UTF-8. */
static json_t *
make_text(struct slice text)
{
	json_t *value = json_stringn(text.data, text.length);
	struct buffer quoted = { 0 };

	if (value != NULL)
		return value;
	text_append_json(&quoted, text);
	value = json_loadb(buffer_slice(&quoted).data, buffer_length(&quoted),
	    JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
	buffer_free(&quoted);
	return value;
}

/* Takes the value. */
static void
set(struct input *input, const char *key, json_t *value)
{
	input->failed |= json_object_set_new(input->object, key, value) != 0;
}

/* A second value under one key makes a list. */
static void
add(struct input *input, struct slice key, struct slice text)
{
	json_t *known = json_object_getn(input->object, key.data, key.length);
	json_t *value = make_text(text);

	if (json_is_array(known))
		input->failed |= json_array_append_new(known, value) != 0;
	else
		input->failed |= json_object_setn_new(input->object, key.data, key.length,
		                     known != NULL ? json_pack("[Oo]", known, value) : value) != 0;
}

static void
add_all(struct input *input, struct slice key, const struct slice *texts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		add(input, key, texts[i]);
}

static json_t *
finish(struct input *input, const struct policy_request *request)
{
	if (request != NULL) {
		set(input, "method", make_text(request->method));
		set(input, "path", make_text(request->path));
	}
	if (!input->failed)
		return input->object;
	json_decref(input->object);
	return NULL;
}

json_t *
consult_egress_input(const struct egress_query *query, const struct decision *decision)
{
	struct input input = { .object = json_pack("{ss ss ss ss ss}", "direction", "egress",
		                   "tenant", query->source->tenant, "source", query->source->name,
		                   "dest_host",
		                   decision->target != NULL ? decision->target->host : query->host,
		                   "protocol", policy_transport_name(query->transport)) };

	if (query->transport != TRANSPORT_ICMP)
		set(&input, "dest_port", json_integer(decision->port));
	return finish(&input, query->request);
}

static void
add_certificate(struct input *input, const struct policy_certificate *certificate)
{
	const struct policy_authority *authority;

	if (certificate->issued_here)
		add(input, SLICE("external_ca"), SLICE("node"));
	for (size_t i = 0; (authority = policy_authority(view.ruleset->policy, i)) != NULL; i++) {
		if (certificate->authorities >> i & 1)
			add(input, SLICE("external_ca"), slice_of(authority->name));
	}
	add_all(input, SLICE("uri"), certificate->uri, certificate->uri_count);
	add_all(input, SLICE("dns"), certificate->dns, certificate->dns_count);
	add_all(input, SLICE("cn"), certificate->cn, certificate->cn_count);
	add_all(input, SLICE("ou"), certificate->ou, certificate->ou_count);
}

static json_t *
make_claims(const struct policy_token *token)
{
	struct input claims = { .object = json_object() };

	for (size_t i = 0; i < token->claim_count; i++)
		add(&claims, token->claims[i].name, token->claims[i].value);
	return finish(&claims, NULL);
}

json_t *
consult_ingress_input(const struct ingress_query *query, const char *peer)
{
	char address[ADDRESS_TEXT_SIZE];
	struct input input = { .object = json_pack("{ss ss ss ss ss}", "direction", "ingress",
		                   "tenant", query->target->tenant, "target", query->target->name,
		                   "port", query->port->name, "src_ip",
		                   address_format(query->source, address)) };

	if (query->peer != NULL)
		set(&input, "peer", json_string(peer));
	else if (query->certificate != NULL)
		add_certificate(&input, query->certificate);
	if (query->token != NULL)
		set(&input, "claims", make_claims(query->token));
	return finish(&input, query->request);
}

static void
on_answer(void *owner, enum opa_outcome outcome, const char *reason)
{
	struct exchange *exchange = owner;

	exchange->question = NULL;
	exchange->consented = outcome == OPA_ALLOWED;
	if (exchange->consented) {
		waiter_release(CONTAINER_OF(exchange->back, struct waiter, leg));
	} else if (outcome == OPA_DENIED) {
		exchange_set_verdict(exchange, VERDICT_DENY, "", reason);
		exchange_deny(exchange, "this node's rules allow it; see the agent's policy");
	} else {
		exchange_refuse(exchange, 503, reason);
	}
}

void
consult(struct exchange *exchange, json_t *input, void (*again)(struct exchange *exchange))
{
	exchange_set_verdict(exchange, VERDICT_DENY, "", "the OPA agent had yet to answer");
	exchange->undecided = true;
	if ((exchange->question = agent_ask(input, on_answer, exchange)) == NULL)
		exchange_fail(exchange, 503, "out of memory");
	else
		waiter_add(&waiters, exchange, 0, again);
}
