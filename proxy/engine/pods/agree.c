#include <stdio.h>

#include "conf/yaml/word.h"
#include "privsep/slice.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/agree.h"
#include "proxy/protocol/spiffe.h"

_Static_assert(SPEC_PORTS_MAX == ENDPOINT_PORTS_MAX, "an endpoint has room for what is declared");

static const char *const modes[] = { "mtls", "tls", "tcp" };
static const char *const protocols[] = { "tcp", "http", "grpc", "http2" };

static const struct policy_workload *
resolve(const struct endpoint_spec *spec, struct apply_result *result)
{
	const char *domain = engine.ruleset->config.trust_domain;
	const bool named = spec->workload[0] != '\0';
	const char *given = named ? spec->workload : spec->spiffe_id;
	const enum spec_field field = named ? SPEC_WORKLOAD : SPEC_SPIFFE_ID;
	char tenant[TENANT_SIZE], name[NAME_SIZE], text[SPEC_TEXT_SIZE + TENANT_SIZE];
	struct buffer why = { 0 };

	if (given[0] == '\0') {
		apply_refuse(result, SPEC_WHOLE, "\"workload_id\" is missing");
		return NULL;
	}
	const bool is_identity = spiffe_parse_workload(slice_of(given), domain, tenant, name) == 0;
	if (!named && !is_identity) {
		apply_refuse(
		    result, field, "spiffe_id must be spiffe://%s/t/TENANT/w/NAME", domain);
		return NULL;
	}
	/* A bare name takes its tenant from either of the other two fields. */
	if (strpbrk(given, "./") == NULL && spec->tenant[0] != '\0')
		snprintf(text, sizeof(text), "%s/%s", spec->tenant, given);
	else if (is_identity ||
	    (spiffe_parse_workload(slice_of(spec->spiffe_id), domain, tenant, name) == 0 &&
	        strcmp(name, given) == 0 &&
	        policy_find_workload(engine.ruleset->policy, tenant, name)))
		snprintf(text, sizeof(text), "%s/%s", tenant, name);
	else
		snprintf(text, sizeof(text), "%s", given);
	const struct policy_workload *workload =
	    policy_resolve_workload(engine.ruleset->policy, text, &why);
	if (workload != NULL && !pod_may_run(workload, &why))
		workload = NULL;
	if (workload == NULL)
		apply_refuse(
		    result, field, "%.*s", (int)buffer_length(&why), buffer_slice(&why).data);
	buffer_free(&why);
	return workload;
}

const struct policy_workload *
agree_workload(const struct endpoint_spec *spec, struct apply_result *result)
{
	const struct policy_workload *workload = resolve(spec, result);
	char identity[SPIFFE_OWN_SIZE];

	if (workload == NULL)
		return NULL;
	spiffe_format_workload(
	    engine.ruleset->config.trust_domain, workload->tenant, workload->name, identity);
	if (spec->tenant[0] != '\0' && strcmp(spec->tenant, workload->tenant) != 0)
		apply_refuse(result, SPEC_TENANT, "this %s is in the tenant %s", workload->name,
		    workload->tenant);
	else if (spec->spiffe_id[0] != '\0' && strcmp(spec->spiffe_id, identity) != 0)
		apply_refuse(result, SPEC_SPIFFE_ID, "the spiffe_id of %s is %s, and no other",
		    workload->name, identity);
	else
		return workload;
	return NULL;
}

static const struct policy_port *
find_port(const struct policy_workload *workload, const struct spec_port *given,
    struct apply_result *result)
{
	struct nearest nearest = { .wanted = given->name };

	for (const struct policy_port *port = workload->ports;
	     port < workload->ports + workload->port_count; port++) {
		if (given->port != 0 ? port->port == given->port
		                     : strcmp(port->name, given->name) == 0)
			return port;
		nearest_offer(&nearest, port->name);
	}
	if (given->port != 0)
		apply_refuse(result, SPEC_PORTS, "the policy gives %s no port %u", workload->name,
		    given->port);
	else
		apply_refuse(result, SPEC_PORTS, "the policy gives %s no port \"%s\"%s",
		    workload->name, given->name, nearest_advice(&nearest));
	return NULL;
}

static bool
agree_port(const struct policy_workload *workload, const struct policy_port *port,
    const struct spec_port *given, struct apply_result *result)
{
	/* The stream has one word for both versions of HTTP. */
	const bool same_protocol = given->protocol == port->protocol + 1 ||
	    (given->protocol == PROTOCOL_HTTP + 1 && port->protocol == PROTOCOL_HTTP2);
	char wanted[2 * NAME_SIZE + 32];

	if (given->name[0] != '\0' && strcmp(given->name, port->name) != 0 &&
	    !word_made_of(port->name, WORD_DIGITS))
		snprintf(wanted, sizeof(wanted), "name %s, not %s", port->name, given->name);
	else if (given->target_port != 0 && given->target_port != port->target_port)
		snprintf(wanted, sizeof(wanted), "target_port %u, not %u", port->target_port,
		    given->target_port);
	else if (given->mode != 0 && given->mode != port->mode + 1)
		snprintf(wanted, sizeof(wanted), "mode %s, not %s", modes[port->mode],
		    modes[given->mode - 1]);
	else if (given->protocol != 0 && !same_protocol)
		snprintf(wanted, sizeof(wanted), "protocol %s, not %s", protocols[port->protocol],
		    protocols[given->protocol - 1]);
	else
		return true;
	return apply_refuse(result, SPEC_PORTS, "the policy gives port %u of %s the %s", port->port,
	    workload->name, wanted);
}

bool
agree_ports(const struct endpoint_spec *spec, const struct policy_workload *workload,
    struct endpoint *endpoint, struct apply_result *result)
{
	for (uint32_t i = 0; i < spec->port_count; i++) {
		const struct policy_port *port = find_port(workload, &spec->ports[i], result);

		result->port = i;
		if (port == NULL || !agree_port(workload, port, &spec->ports[i], result))
			return false;
		if (i > 0 && endpoint_serves_port(endpoint, port->port))
			return apply_refuse(
			    result, SPEC_PORTS, "port %u is listed twice", port->port);
		endpoint->ports[endpoint->port_count++] = port->port;
	}
	return true;
}

bool
agree_isolation(const struct endpoint_spec *spec, const struct policy_workload *workload,
    const struct pod *staying, struct apply_result *result)
{
	const bool dedicated =
	    staying != NULL ? staying->endpoint.worker != WORKERS_SHARED : workload->dedicated;
	const char *word = dedicated ? "dedicated" : "shared";

	if (spec->isolation == 0 || (spec->isolation == SPEC_DEDICATED) == dedicated)
		return true;
	if (dedicated != workload->dedicated)
		return apply_refuse(result, SPEC_ISOLATION,
		    "pod %s keeps the isolation %s until a newer generation", staying->endpoint.pod,
		    word);
	return apply_refuse(
	    result, SPEC_ISOLATION, "the policy gives %s the isolation %s", workload->name, word);
}
