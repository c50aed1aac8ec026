/* The rule that would allow a denied call. */
#include "conf/policy/model.h"
#include "conf/policy/path.h"
#include "privsep/text.h"

#define METHOD_SHOWN_MAX 64
#define PATH_SHOWN_MAX 512

/* The denials that one more allow rule would not lift. */
static const struct {
	const char *reason, *hint;
} fixed_hints[] = {
	{ REASON_NO_CALLER, "declare the caller under workloads" },
	{ REASON_NO_WORKLOAD, "call a declared workload, as NAME or NAME.TENANT.nova" },
	{ REASON_NO_CONSENT, "add the same rule in the callee's tenant" },
	{ REASON_FORBIDDEN, "no rule can allow such an address" },
	{ REASON_PRIVATE,
	    "add the address to the rule's to.allow_ips, or allow it by a cidr rule" },
	{ REASON_OWNED, "call that workload by its own name, under a rule to it" },
	{ REASON_READING,
	    "send the path without dot segments, %2F, ; or \\, or allow every reading" },
	{ REASON_INTRICATE, "send a shorter path, or one without dot segments, %2F, ; or \\" },
};

static void
append_destination(const struct egress_query *query, const struct decision *decision, uint16_t port,
    struct buffer *hint)
{
	const struct policy_workload *target = decision->target;
	char text[ADDRESS_TEXT_SIZE];

	if (target != NULL) {
		buffer_printf(hint, "workload: %s", target->name);
		if (strcmp(target->tenant, query->source->tenant) != 0)
			buffer_printf(hint, ".%s", target->tenant);
	} else if (query->address != NULL) {
		const struct prefix one = { policy_address_judged(query->address), 128 };

		buffer_printf(hint, "cidr: \"%s\"", prefix_format(&one, text));
	} else {
		buffer_printf(hint, "external: %s", query->host);
	}
	if (query->transport != TRANSPORT_ICMP)
		buffer_printf(hint, ", port: %u", port);
	if (query->transport != TRANSPORT_TCP)
		buffer_printf(hint, ", protocol: %s", policy_transport_name(query->transport));
}

static void
append_http(const struct policy_request *request, struct buffer *hint)
{
	const struct slice path = request->path;

	if (request->method.length == 0 || request->method.length >= METHOD_SHOWN_MAX)
		return;
	buffer_printf(hint, ", http: { methods: [");
	text_append_json(hint, request->method);
	/* A star in a path would widen the rule, and other readings need their own rules. */
	if (path.length > 0 && path.length <= PATH_SHOWN_MAX && path.data[0] == '/' &&
	    memchr(path.data, '*', path.length) == NULL && !(path_steps(path) & READ_DOTS)) {
		buffer_printf(hint, "], paths: [");
		text_append_json(hint, path);
	}
	buffer_printf(hint, "] }");
}

static void
append_rule(const struct egress_query *query, const struct decision *decision, struct buffer *hint)
{
	const struct policy_workload *source = query->source, *target = decision->target;
	const bool secure = query->transport == TRANSPORT_TCP && decision->port == PORT_HTTP &&
	    decision->target_port == NULL && strcmp(decision->reason, REASON_NO_RULE) == 0 &&
	    (target != NULL || query->address == NULL);
	const uint16_t port = secure ? PORT_HTTPS : decision->port;
	const struct policy_port *declared = policy_find_port(target, port);

	buffer_printf(hint, "add a rule with tenant: %s, from: { workload: %s }, to: { ",
	    source->tenant, source->name);
	append_destination(query, decision, port, hint);
	buffer_printf(hint, " }");
	if (query->request != NULL && (declared == NULL || declared->protocol != PROTOCOL_TCP))
		append_http(query->request, hint);
	if (secure && target == NULL)
		buffer_printf(hint, "; or with port: 80, if the host has no TLS");
	if (target != NULL && strcmp(target->tenant, source->tenant) != 0)
		buffer_printf(hint, "; tenant %s needs a rule for it too", target->tenant);
}

void
policy_hint(const struct policy *policy, const struct egress_query *query,
    const struct decision *decision, struct buffer *hint)
{
	for (size_t i = 0; i < COUNT(fixed_hints); i++) {
		if (strcmp(decision->reason, fixed_hints[i].reason) == 0) {
			buffer_printf(hint, "%s", fixed_hints[i].hint);
			return;
		}
	}
	if (strcmp(decision->reason, REASON_DENIED) == 0)
		buffer_printf(hint,
		    "narrow or remove the deny rule \"%s\", which beats every allow",
		    decision->rule);
	else if (query->transport == TRANSPORT_UDP && decision->target != NULL)
		buffer_printf(hint, "call the workload over TCP; UDP goes only to hosts outside");
	else if (strcmp(decision->reason, REASON_NO_PORT) == 0)
		buffer_printf(hint,
		    "call one of the ports of %s, or declare port %u and add a rule to it",
		    decision->target != NULL ? decision->target->name : query->host, query->port);
	else if (query->source != NULL)
		append_rule(query, decision, hint);
}
