/* From a call described in text to the query that a worker would make of it. */
#include <stdarg.h>
#include <stdio.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define SPIFFE_SCHEME "spiffe://"
#define ELLIPSIS "\xe2\x80\xa6"

void
answer_refuse(struct answer *answer, bool invalid, const char *format, ...)
{
	char reason[512];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	buffer_free(&answer->text);
	buffer_printf(&answer->text, "%s", reason);
	answer->decision =
	    (struct decision){ .rule = "", .reason = buffer_slice(&answer->text).data };
	answer->invalid = invalid;
}

void
answer_free(struct answer *answer)
{
	buffer_free(&answer->text);
	buffer_free(&answer->hint);
}

/* A bare name is looked for in the question's tenant; with none, first in the likely one. */
static const struct policy_workload *
find_workload(
    const struct question *question, const char *text, const char *likely, struct answer *answer)
{
	const struct policy_workload *workload = NULL;
	struct buffer name = { 0 }, why = { 0 };

	if (question->tenant != NULL && strpbrk(text, "./") == NULL)
		buffer_printf(&name, "%s/", question->tenant);
	else if (likely != NULL)
		workload = policy_find_workload(question->policy, likely, text);
	buffer_printf(&name, "%s", text);
	if (workload == NULL)
		workload =
		    policy_resolve_workload(question->policy, buffer_slice(&name).data, &why);
	if (workload == NULL)
		answer_refuse(answer, false, "%s", buffer_slice(&why).data);
	buffer_free(&name);
	buffer_free(&why);
	return workload;
}

/* With neither a method nor a path, the question is about the connection. */
static bool
read_request(const struct question *question, struct policy_request *room,
    const struct policy_request **request, struct answer *answer)
{
	const char *method = question->method != NULL ? question->method : "";
	const char *path = question->path != NULL ? question->path : "";

	*room = (struct policy_request){ slice_of(method), { path, strcspn(path, "?#") } };
	*request =
	    path[0] == '\0' && (method[0] == '\0' || !strcmp(method, "CONNECT")) ? NULL : room;
	if (path[0] == '\0' || path[0] == '/' || strcmp(path, "*") == 0)
		return true;
	answer_refuse(answer, false, "the path does not start with a slash");
	return false;
}

static bool
read_address(const char *text, struct address *address)
{
	struct slice bare = slice_of(text);

	if (bare.length > 2 && text[0] == '[' && text[bare.length - 1] == ']')
		bare = (struct slice){ text + 1, bare.length - 2 };
	return address_parse(bare, address) == 0;
}

const struct policy_port *
question_find_port(const struct policy_workload *workload, const char *text)
{
	uint64_t number;

	if (word_number(slice_of(text), &number) == 0)
		return number <= UINT16_MAX ? policy_find_port(workload, (uint16_t)number) : NULL;
	for (size_t i = 0; workload != NULL && i < workload->port_count; i++) {
		if (strcmp(workload->ports[i].name, text) == 0)
			return &workload->ports[i];
	}
	return NULL;
}

static bool
read_egress_port(const struct question *question, struct egress_query *query, struct answer *answer)
{
	uint64_t number;

	while (question->protocol != NULL && query->transport <= TRANSPORT_ICMP &&
	    strcasecmp(question->protocol, policy_transport_name(query->transport)) != 0)
		query->transport++;
	if (query->transport == TRANSPORT_ICMP)
		return true;
	if (query->transport > TRANSPORT_ICMP || question->port == NULL) {
		answer_refuse(
		    answer, true, "egress needs a protocol of tcp or udp with dest_port, or icmp");
		return false;
	}
	if (word_number(slice_of(question->port), &number) != 0) {
		/* Even a denial says which workload the host is, and so whose port is named. */
		policy_decide_egress(question->policy, query, &answer->decision);
		const struct policy_port *port =
		    question_find_port(answer->decision.target, question->port);

		number = port != NULL ? port->port : 0;
	}
	query->port = (uint16_t)number;
	if (number > 0 && number <= UINT16_MAX)
		return true;
	answer_refuse(
	    answer, true, "the port must be from 1 to 65535, or the name of a workload's");
	return false;
}

/* The workload of the running pod that has this address, if any. False if the daemon is silent. */
static bool
find_owner(const struct question *question, struct egress_query *query, struct answer *answer)
{
	char tenant[TENANT_SIZE] = "", name[NAME_SIZE] = "";

	if (question->live &&
	    command_find_pod(query->source->network, query->address, tenant, name) != 0) {
		answer_refuse(answer, true, "novad did not list its pods");
		return false;
	}
	query->owner = policy_find_workload(question->policy, tenant, name);
	return true;
}

void
question_egress(const struct question *question, struct answer *answer)
{
	struct decision *decision = &answer->decision;
	struct address literal, resolved;
	struct policy_request request;
	char host[HOST_SIZE];
	struct egress_query query = { .host = host };

	if (question->resolved != NULL && !read_address(question->resolved, &resolved)) {
		answer_refuse(answer, true, "dest_ip is not an address");
		return;
	}
	if (read_address(question->host, &literal)) {
		query.address = &literal;
		address_format(&literal, host);
	} else if (word_host(slice_of(question->host), host) != 0) {
		answer_refuse(answer, false, "the host is neither a DNS name nor an address");
		return;
	}
	answer->caller = query.source = find_workload(question, question->source, NULL, answer);
	if (query.source == NULL ||
	    (query.address != NULL && !find_owner(question, &query, answer)) ||
	    !read_egress_port(question, &query, answer) ||
	    (query.transport == TRANSPORT_TCP &&
	        !read_request(question, &request, &query.request, answer)))
		return;
	policy_decide_egress(question->policy, &query, decision);
	if (decision->verdict != VERDICT_DENY && decision->target == NULL && question->resolved) {
		struct decision guarded = *decision;

		policy_guard(question->policy, &query, &resolved, &guarded);
		if (guarded.verdict == VERDICT_DENY)
			*decision = guarded;
	}
	if (decision->verdict != VERDICT_ALLOW)
		policy_hint(question->policy, &query, decision, &answer->hint);
}

/* The path of a SPIFFE ID whose trust domain is this node's or is elided; otherwise NULL. */
static const char *
own_path(const struct question *question, const char *uri)
{
	if (question->authority != NULL || strncmp(uri, SPIFFE_SCHEME, strlen(SPIFFE_SCHEME)) != 0)
		return NULL;
	uri += strlen(SPIFFE_SCHEME);
	const struct slice domain = { uri, strcspn(uri, "/") };

	if (!slice_equal(domain, slice_of(question->trust_domain)) &&
	    !slice_equal(domain, SLICE("...")) && !slice_equal(domain, SLICE(ELLIPSIS)))
		return NULL;
	return uri + domain.length;
}

/* A name of NULL stands for every authority that the policy declares. */
static bool
add_authority(const struct policy *policy, const char *name, struct policy_certificate *certificate,
    struct answer *answer)
{
	const struct policy_authority *authority;
	const bool own = name != NULL && strcmp(name, "node") == 0;
	uint64_t found = 0;

	for (size_t i = 0; (authority = policy_authority(policy, i)) != NULL; i++) {
		if (name == NULL || strcmp(authority->name, name) == 0)
			found |= UINT64_C(1) << i;
	}
	certificate->issued_here |= own;
	certificate->authorities |= found;
	if (name == NULL || own || found != 0)
		return true;
	answer_refuse(answer, false, "the policy has no authority \"%.64s\"", name);
	return false;
}

static bool
read_authority(
    const struct question *question, struct policy_certificate *certificate, struct answer *answer)
{
	bool known = add_authority(question->policy, question->authority, certificate, answer);

	for (size_t i = 0; i < question->other_authority_count && known; i++)
		known = add_authority(
		    question->policy, question->other_authorities[i], certificate, answer);
	return known;
}

static bool
read_caller(const struct question *question, struct ingress_query *query,
    struct policy_certificate *certificate, struct answer *answer)
{
	static const char external[] = "/external/";
	const char *peer = question->peer != NULL ? question->peer : "";
	const char *path = own_path(question, peer);
	char tenant[TENANT_SIZE], name[NAME_SIZE];
	int length = 0;

	if (path != NULL && sscanf(path, "/t/%127[^/]/w/%63[^/]%n", tenant, name, &length) == 2 &&
	    path[length] == '\0') {
		if ((query->peer = policy_find_workload(question->policy, tenant, name)) == NULL)
			answer_refuse(
			    answer, false, "tenant %s has no workload \"%s\"", tenant, name);
		return query->peer != NULL;
	}
	if (peer[0] != '\0' && strchr(peer, ':') == NULL && question->authority == NULL)
		return (query->peer = find_workload(question, peer, NULL, answer)) != NULL;

	*certificate = question->names;
	if (peer[0] != '\0' && certificate->uri_count < POLICY_NAMES_MAX)
		certificate->uri[certificate->uri_count++] = slice_of(peer);
	if (question->authority == NULL &&
	    certificate->uri_count + certificate->dns_count + certificate->cn_count +
	            certificate->ou_count ==
	        0)
		return true;
	query->certificate = certificate;
	if (path == NULL || strncmp(path, external, sizeof(external) - 1) != 0)
		return read_authority(question, certificate, answer);
	certificate->issued_here = true;
	certificate->cn[0] = slice_of(path + sizeof(external) - 1);
	certificate->cn_count = 1;
	return true;
}

void
question_ingress(const struct question *question, struct answer *answer)
{
	struct policy_certificate certificate;
	struct policy_request request;
	struct address source = { 0 };
	struct ingress_query query = { .source = question->address != NULL ? &source : NULL,
		.token = question->token };

	if (question->address != NULL && !read_address(question->address, &source)) {
		answer_refuse(answer, true, "src_ip is not an address");
		return;
	}
	if (!read_caller(question, &query, &certificate, answer) ||
	    !read_request(question, &request, &query.request, answer))
		return;
	query.target = find_workload(
	    question, question->target, query.peer ? query.peer->tenant : NULL, answer);
	if (query.target == NULL)
		return;
	query.port = question_find_port(query.target, question->port);
	/* With no client certificate, a workload on another node is known by its address. */
	if (query.peer == NULL && query.source != NULL && query.port != NULL &&
	    query.port->mode != MODE_MTLS)
		query.peer = policy_find_address(question->policy, query.target->network, &source);
	policy_decide_ingress(question->policy, &query, &answer->decision);
}
