/* A call in words: as input for "novactl policy explain", and for people. */
#include "conf/gate/compare.h"
#include "privsep/text.h"

static const char *const name_keys[CERTIFICATE_FIELDS] = { "uri", "dns", "cn", "ou" };

static const char *
keep(struct arena *arena, struct buffer *text)
{
	const char *kept = arena_text(arena, buffer_slice(text));

	buffer_free(text);
	return kept;
}

const char *
example_name(struct arena *arena, const struct member *member)
{
	return arena_text(
	    arena, (struct slice){ member->host, strlen(member->host) - strlen(WORKLOAD_SUFFIX) });
}

static void
put_text(struct buffer *json, const char *key, const char *text)
{
	buffer_printf(json, ",\"%s\":", key);
	text_append_json(json, slice_of(text));
}

static void
put_address(struct buffer *json, const char *key, const struct address *address)
{
	char text[ADDRESS_TEXT_SIZE];

	if (address != NULL)
		put_text(json, key, address_format(address, text));
}

static void
put_certificate(struct buffer *json, const struct caller *caller)
{
	const bool single = strcmp(caller->authorities[0]->name, caller->authorities[1]->name) == 0;
	size_t total = 0;

	if (single)
		put_text(json, "external_ca", caller->authorities[0]->name);
	for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS; field++) {
		const struct patterns *names = &caller->names[field];

		for (size_t i = 0; i < names->count; i++, total++) {
			if (i == 0)
				buffer_printf(json, ",\"%s\":[", name_keys[field]);
			text_append_json(json, names->items[i]);
			buffer_printf(json, "%c", i + 1 < names->count ? ',' : ']');
		}
	}
	/* With no authority, only a name says that there is a certificate. */
	if (!single && total == 0)
		buffer_printf(json, ",\"dns\":[\"\"]");
}

static bool
repeats_name(const struct policy_claim *claims, size_t index)
{
	for (size_t i = 0; i < index; i++) {
		if (slice_equal(claims[i].name, claims[index].name))
			return true;
	}
	return false;
}

/* The first is the issuer, which must be text. Each of the rest is a list. */
static void
put_claims(struct buffer *json, const struct policy_claim *claims, size_t count)
{
	buffer_printf(json, ",\"claims\":{\"iss\":");
	text_append_json(json, claims[0].value);
	for (size_t i = 1; i < count; i++) {
		if (repeats_name(claims, i))
			continue;
		buffer_printf(json, ",");
		text_append_json(json, claims[i].name);
		for (size_t j = i; j < count; j++) {
			if (!slice_equal(claims[j].name, claims[i].name))
				continue;
			buffer_printf(json, "%s", j == i ? ":[" : ",");
			text_append_json(json, claims[j].value);
		}
		buffer_printf(json, "]");
	}
	buffer_printf(json, "}");
}

const char *
example_json(struct arena *arena, const struct call *call, const struct policy_request *request)
{
	const struct caller *caller = &call->caller;
	struct buffer json = { 0 };

	buffer_printf(&json, "{\"direction\":\"%s\"", call->ingress ? "ingress" : "egress");
	put_text(&json, call->ingress ? "target" : "source", call->subject->host);
	if (!call->ingress)
		put_text(&json, "dest_host", call->host);
	if (call->transport != TRANSPORT_ICMP)
		buffer_printf(
		    &json, ",\"%s\":%u", call->ingress ? "port" : "dest_port", call->port);
	if (call->transport != TRANSPORT_TCP)
		put_text(&json, "protocol", policy_transport_name(call->transport));
	put_address(&json, "dest_ip", call->resolved);
	if (caller->workload != NULL)
		put_text(&json, "peer", caller->workload->host);
	put_address(&json, "src_ip", caller->source);
	if (caller->authorities[0] != NULL)
		put_certificate(&json, caller);
	if (caller->keys[0] != NULL)
		put_claims(&json, caller->claims, caller->claim_count);
	if (request != NULL) {
		put_text(&json, "method", request->method.data);
		put_text(&json, "path", request->path.data);
	}
	buffer_printf(&json, "}");
	return keep(arena, &json);
}

static void
describe_caller(struct buffer *text, const struct caller *caller)
{
	char address[ADDRESS_TEXT_SIZE];

	buffer_printf(text, ", from");
	if (caller->workload != NULL)
		buffer_printf(text, " %s", caller->workload->host);
	if (caller->authorities[0] != NULL)
		buffer_printf(text, " a certificate of %s", caller->authorities[0]->name);
	for (enum certificate_field field = 0; field < CERTIFICATE_FIELDS; field++) {
		for (size_t i = 0; i < caller->names[field].count; i++)
			buffer_printf(
			    text, " %s=%s", name_keys[field], caller->names[field].items[i].data);
	}
	if (caller->source != NULL)
		buffer_printf(text, " %s%s",
		    caller->workload || caller->authorities[0] ? "at " : "",
		    address_format(caller->source, address));
	if (caller->keys[0] != NULL)
		buffer_printf(
		    text, " %s", caller->workload || caller->source ? "with a token" : "a token");
	for (size_t i = 0; i < caller->claim_count; i++) {
		if (i == 0 || !slice_equal(caller->claims[i].name, SLICE("iss")))
			buffer_printf(text, " %s=%s", caller->claims[i].name.data,
			    caller->claims[i].value.data);
	}
}

const char *
example_summary(struct arena *arena, const struct call *call, const struct policy_request *request)
{
	static const char *const verbs[] = { "connect to", "UDP to", "ping" };
	const char *host = call->ingress ? call->subject->host : call->host;
	const bool bracketed = strchr(host, ':') != NULL && call->transport != TRANSPORT_ICMP;
	char address[ADDRESS_TEXT_SIZE];
	struct buffer text = { 0 };

	buffer_printf(&text, "%s %s%s%s",
	    request != NULL ? request->method.data : verbs[call->transport], bracketed ? "[" : "",
	    host, bracketed ? "]" : "");
	if (call->transport != TRANSPORT_ICMP)
		buffer_printf(&text, ":%u", call->port);
	if (request != NULL)
		buffer_printf(
		    &text, "%s%s", request->path.data[0] == '/' ? "" : " ", request->path.data);
	if (call->resolved != NULL)
		buffer_printf(&text, ", resolved to %s", address_format(call->resolved, address));
	if (call->ingress)
		describe_caller(&text, &call->caller);
	return keep(arena, &text);
}
