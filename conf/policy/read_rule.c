/* A rule as a whole: its tenant, its port, its credential, and whether it can ever match. */
#include "conf/policy/range.h"
#include "conf/policy/reader.h"

#define NO_TENANT "" /* the fault has been reported */
#define ECHO_RATE_MAX 1000000

/* How near a workload's port comes to being one that a rule applies to. */
enum fit {
	FIT_NONE,
	FIT_NAMED,
	FIT_PROTOCOL,
	FIT_CALLER,
	FIT_WHOLE,
};

/* A workload names its own ports, so only the first of these holds for one. */
static const struct {
	const char *word;
	uint16_t port;
} port_words[] = { { "*", 0 }, { "http", PORT_HTTP }, { "https", PORT_HTTPS } };

/* What to.protocol may say. */
static const char *const protocol_words[] = { "tcp", "udp", "icmp", "http", "http2", "grpc", NULL };
static const struct {
	enum transport transport;
	bool http2;
} protocols[] = { { TRANSPORT_TCP, false }, { TRANSPORT_UDP, false }, { TRANSPORT_ICMP, false },
	{ TRANSPORT_TCP, false }, { TRANSPORT_TCP, true }, { TRANSPORT_TCP, true } };

struct draft {
	const struct node *node;
	struct end ends[SIDES];
	const char *tenant;
	struct rule *rule;
};

static bool
is_in_tenant(const struct end *end, const char *tenant)
{
	return end->selects && (end->tenant[0] == '\0' || strcmp(end->tenant, tenant) == 0);
}

/* Weighs what would be unknown if the rule were in this tenant: 0 if it could be. */
static uint32_t
count_faults(const struct reader *reader, const struct draft *draft, const char *tenant)
{
	const struct node *credential = field_find(draft->node, "credential");
	const struct end *from = &draft->ends[SIDE_FROM], *to = &draft->ends[SIDE_TO];
	uint32_t faults = is_in_tenant(from, tenant) || is_in_tenant(to, tenant) ? 0 : 8;

	faults += from->selects && !reader_can_select(reader, from, tenant) ? 4 : 0;
	faults += to->selects && !reader_can_select(reader, to, tenant) ? 2 : 0;
	return faults + (credential && !reader_has_credential(reader, tenant, credential->text));
}

/* Where no tenant is possible, the likeliest gives the most useful errors. */
static const char *
choose_tenant(struct reader *reader, const struct draft *draft)
{
	const struct node *stated = field_find(draft->node, "tenant");
	const char *best = reader->tenant_count > 0 ? reader->tenants[0] : DEFAULT_TENANT;
	uint32_t fewest = UINT32_MAX;

	if (stated != NULL) {
		best = read_known_tenant(reader, stated);
		return best != NULL ? best : NO_TENANT;
	}
	for (size_t i = 0; i < reader->tenant_count && reader->tenant_count > 1; i++) {
		const uint32_t faults = count_faults(reader, draft, reader->tenants[i]);

		if (faults == 0 && fewest == 0) {
			field_error(&reader->scope, draft->node,
			    "it could be in tenant %s or %s; add \"tenant\"", best,
			    reader->tenants[i]);
			break;
		}
		if (faults < fewest) {
			fewest = faults;
			best = reader->tenants[i];
		}
	}
	return best;
}

/* A rule speaks for its own tenant's side of a call. */
static bool
choose_directions(struct reader *reader, const struct draft *draft)
{
	const struct end *from = &draft->ends[SIDE_FROM], *to = &draft->ends[SIDE_TO];

	draft->rule->egress = is_in_tenant(from, draft->tenant);
	draft->rule->ingress = is_in_tenant(to, draft->tenant);
	if (draft->rule->egress || draft->rule->ingress)
		return true;
	if (!from->selects && !to->selects)
		field_error(&reader->scope, to->subject,
		    "can never match: from or to must be a workload, by name or by labels");
	else
		field_error(&reader->scope, draft->node,
		    "can never match: neither from nor to is in the rule's tenant, %s",
		    draft->tenant);
	return false;
}

static void
read_rule_credential(struct reader *reader, const struct draft *draft, bool placed)
{
	const struct node *node = field_find(draft->node, "credential");
	struct rule *rule = draft->rule;

	if (node == NULL || draft->tenant[0] == '\0')
		return;
	rule->credential = reader_use_credential(reader, node, draft->tenant);
	if (rule->deny) {
		field_error(&reader->scope, node, "a deny rule cannot carry a credential");
	} else if (placed && !rule->egress) {
		field_error(&reader->scope, node,
		    "a credential goes only with a caller that is a workload of the rule's tenant");
	} else if (placed && rule->credential != NULL) {
		const struct numbers *callers =
		    &reader->policy->groups[rule->parties[SIDE_FROM].number];

		for (size_t i = 0; i < callers->count; i++)
			reader_give_credential(
			    reader, node, &reader->declared[callers->items[i]], rule->credential);
	}
}

static bool
read_port(struct reader *reader, const struct draft *draft, bool may_be_named)
{
	const struct node *node = field_find(draft->ends[SIDE_TO].node, "port");
	struct rule *rule = draft->rule;
	uint32_t number = 0;

	if (node == NULL) {
		const struct node *external = field_find(draft->ends[SIDE_TO].node, "external");

		rule->port = external != NULL && !rule->deny ? PORT_HTTPS : 0;
		return true;
	}
	for (size_t i = 0; i < COUNT(port_words); i++) {
		if (strcmp(node->text, port_words[i].word) == 0 &&
		    (!may_be_named || port_words[i].port == 0)) {
			rule->port = port_words[i].port;
			return true;
		}
	}
	if (may_be_named && node->kind == NODE_SCALAR && !word_made_of(node->text, WORD_DIGITS)) {
		const char *name = field_text(&reader->scope, node, NAME_SIZE);

		rule->port_name = name != NULL ? reader_keep(reader, name) : "";
		return name != NULL;
	}
	field_number(&reader->scope, node, 1, UINT16_MAX, &number);
	rule->port = (uint16_t)number;
	return number != 0;
}

static enum fit
measure_fit(const struct draft *draft, const struct policy_port *port)
{
	const struct rule *rule = draft->rule;
	const enum party_kind caller = rule->parties[SIDE_FROM].kind;

	if (!rule_names_port(rule, port))
		return FIT_NONE;
	if (!rule_covers_port(rule, port))
		return FIT_NAMED;
	if ((caller == PARTY_AUTHORITY && port->mode != MODE_MTLS) ||
	    (caller == PARTY_TOKEN && port->mode == MODE_MTLS) ||
	    (caller == PARTY_CIDR && !rule->deny && port->mode == MODE_MTLS))
		return FIT_PROTOCOL;
	if (rule->tls != TLS_UNSTATED && (rule->tls == TLS_OFF) != (port->mode == MODE_TCP))
		return FIT_CALLER;
	return FIT_WHOLE;
}

static void
report_no_port(struct reader *reader, const struct draft *draft, const struct numbers *members)
{
	const struct end *to = &draft->ends[SIDE_TO];
	const struct node *node = field_find(to->node, "port");
	const char *who = to->name[0] != '\0' ? to->name : "each selected workload";
	struct nearest nearest = { .wanted = node != NULL ? node->text : "" };

	if (node == NULL || strcmp(node->text, "*") == 0) {
		field_error(&reader->scope, to->subject, "can never match: %s has no ports", who);
		return;
	}
	for (size_t i = 0; i < members->count && reader_advises(reader); i++) {
		const struct policy_workload *workload =
		    reader->declared[members->items[i]].workload;

		for (size_t j = 0; j < workload->port_count; j++) {
			nearest_offer(&nearest, workload->ports[j].name);
			/* The port that the app listens on is the likeliest slip. */
			if (draft->rule->port != 0 &&
			    workload->ports[j].target_port == draft->rule->port)
				nearest.best = workload->ports[j].name;
		}
	}
	field_error(&reader->scope, node, "%s has no port \"%s\"%s", who, node->text,
	    nearest_advice(&nearest));
}

static void
report_misfit(struct reader *reader, const struct draft *draft, enum fit fit,
    const struct policy_workload *workload, const struct policy_port *port)
{
	const struct node *node = draft->ends[SIDE_FROM].subject;
	const char *fault = "is mtls, where an address cannot identify a caller; use external_ca, "
	                    "or a port of mode tls or tcp";

	if (fit == FIT_NAMED) {
		if (draft->rule->http || draft->rule->credential != NULL)
			node = field_find(draft->node, draft->rule->http ? "http" : "credential");
		fault = "has protocol tcp, so no request is read; give it protocol http or grpc";
	} else if (fit == FIT_CALLER) {
		node = field_find(draft->ends[SIDE_TO].node, "tls");
		fault = "has a mode that says otherwise; leave tls out";
	} else if (draft->rule->parties[SIDE_FROM].kind == PARTY_AUTHORITY) {
		fault = "asks for no client certificate; give it mode mtls";
	} else if (draft->rule->parties[SIDE_FROM].kind == PARTY_TOKEN) {
		fault = "is mtls, where a certificate identifies the caller; give it mode tls";
	}
	field_error(&reader->scope, node, "%s can never match: port \"%s\" of %s %s", node->key,
	    port->name, workload->name, fault);
}

/* The rule must apply to at least one port of one workload. */
static void
check_ports(struct reader *reader, const struct draft *draft)
{
	struct rule *rule = draft->rule;
	const struct numbers *members = &reader->policy->groups[rule->parties[SIDE_TO].number];
	const struct policy_workload *owner = NULL;
	const struct policy_port *port = NULL;
	enum fit best = FIT_NONE;

	for (size_t i = 0; i < members->count && best != FIT_WHOLE; i++) {
		const struct policy_workload *workload =
		    reader->declared[members->items[i]].workload;

		for (size_t j = 0; j < workload->port_count; j++) {
			const enum fit fit = measure_fit(draft, &workload->ports[j]);

			if (fit > best) {
				best = fit;
				owner = workload;
				port = &workload->ports[j];
			}
		}
	}
	/* A deny rule stays, since it may still match where it fits only in part. */
	if (best != FIT_WHOLE && (rule->deny ? reader->may_lapse : reader_lapses(reader)))
		return;
	if (best == FIT_NONE) {
		report_no_port(reader, draft, members);
		return;
	}
	if (best != FIT_WHOLE)
		report_misfit(reader, draft, best, owner, port);
	else if (rule->credential != NULL && port->mode == MODE_TCP && rule->tls != TLS_OFF)
		field_warning(&reader->scope, field_find(draft->node, "credential"),
		    "port \"%s\" of %s is plaintext, so the secret is withheld unless to.tls is "
		    "false",
		    port->name, owner->name);
	if (members->count == 1 && rule->port_name[0] != '\0') {
		rule->port = port->port;
		rule->port_name = "";
	}
}

static void
check_lone_address(struct reader *reader, const struct draft *draft)
{
	const struct rule *rule = draft->rule;
	const struct party *to = &rule->parties[SIDE_TO];

	if (to->kind == PARTY_CIDR && !rule->deny && !rule->lifts_guard &&
	    rule->allow_ip_count == 0 && range_kind_of(&to->prefix.address) == RANGE_PRIVATE)
		field_warning(&reader->scope, draft->ends[SIDE_TO].subject,
		    "the address guard refuses a private address; write cidr in place of external");
}

/* Only a warning, since the ends of a rule may move to a network one at a time. */
static void
check_networks(struct reader *reader, const struct draft *draft)
{
	const struct party *parties = draft->rule->parties;
	const struct numbers *callers = &reader->policy->groups[parties[SIDE_FROM].number];
	const uint32_t network = reader->declared[callers->items[0]].workload->network;

	for (enum side side = SIDES; side-- > SIDE_FROM;) {
		const struct numbers *members = &reader->policy->groups[parties[side].number];

		for (size_t i = 0; i < members->count; i++) {
			if ((reader->declared[members->items[i]].workload->network == network) ==
			    (side == SIDE_TO))
				return;
		}
	}
	field_warning(&reader->scope, draft->ends[SIDE_TO].subject,
	    "it has no effect: the caller and the callee are in different networks");
}

static void
read_icmp(struct reader *reader, const struct node *icmp, struct rule *rule)
{
	const struct node *types = field_find(icmp, "types");

	rule->rate_per_s = ECHO_RATE_DEFAULT;
	field_map(&reader->scope, icmp, WORDS("types", "rate_per_s"));
	for (size_t i = 0, count = read_choices(reader, types); i < count; i++)
		field_choice(&reader->scope, field_item(types, i), WORDS("echo"), 0);
	field_number(
	    &reader->scope, field_find(icmp, "rate_per_s"), 1, ECHO_RATE_MAX, &rule->rate_per_s);
}

static void
check_datagram_rule(struct reader *reader, const struct draft *draft, enum transport transport)
{
	const char *name = transport == TRANSPORT_UDP ? "UDP" : "ICMP";
	const struct end *from = &draft->ends[SIDE_FROM];
	const struct node *to = draft->ends[SIDE_TO].node;
	const struct node *const misplaced[] = { field_find(draft->node, "http"),
		field_find(draft->node, "credential"), field_find(to, "tls"),
		transport == TRANSPORT_ICMP ? field_find(to, "port") : NULL };

	for (size_t i = 0; i < COUNT(misplaced); i++) {
		if (misplaced[i] != NULL)
			field_error(&reader->scope, misplaced[i], "can never match: %s has no %s",
			    name, misplaced[i]->key);
	}
	if (from->subject != NULL && !from->selects)
		field_error(&reader->scope, from->subject,
		    "can never match: %s is carried only from workloads", name);
	else if (transport == TRANSPORT_UDP && draft->ends[SIDE_TO].selects)
		field_error(&reader->scope, draft->ends[SIDE_TO].subject,
		    "can never match: a workload's ports are TCP; UDP goes to external or cidr");
	else if (transport == TRANSPORT_UDP && !draft->rule->deny && field_find(to, "port") == NULL)
		field_error(&reader->scope, to, "a rule that allows UDP needs a port, or \"*\"");
	if (transport == TRANSPORT_ICMP)
		draft->rule->port = 0;
}

static void
read_destination(struct reader *reader, const struct draft *draft, bool found)
{
	const struct node *to = draft->ends[SIDE_TO].node, *icmp = field_find(draft->node, "icmp");
	const struct node *stated = field_find(to, "protocol");
	const uint32_t protocol = field_choice(&reader->scope, stated, protocol_words, 0);
	const enum transport transport = protocols[protocol].transport;
	struct rule *rule = draft->rule;
	const bool inside = draft->ends[SIDE_TO].selects || draft->ends[SIDE_TO].subject == NULL;
	bool tls;

	if (field_flag(&reader->scope, field_find(to, "tls"), &tls))
		rule->tls = tls ? TLS_ON : TLS_OFF;
	read_allow_ips(reader, field_find(to, "allow_ips"), rule);
	rule->http2 = protocols[protocol].http2;
	rule->transport = transport;
	/* Else a broad rule for UDP would get round it. */
	rule->any_transport = rule->deny && stated == NULL && !rule->http;
	found &= read_port(reader, draft, inside && transport == TRANSPORT_TCP);
	if (transport == TRANSPORT_ICMP)
		read_icmp(reader, icmp, rule);
	else if (icmp != NULL)
		field_error(&reader->scope, icmp, "icmp goes only with \"protocol: icmp\" in to");
	if (transport != TRANSPORT_TCP)
		check_datagram_rule(reader, draft, transport);
	else if (found && inside)
		check_ports(reader, draft);
	if (found && !inside)
		check_lone_address(reader, draft);
}

static const char *
read_id(struct reader *reader, const struct node *node)
{
	const char *id = reader_enter(reader, node, "rule",
	    WORDS("id", "tenant", "from", "to", "http", "credential", "deny", "audit", "icmp"),
	    POLICY_ID_SIZE);

	if (id == NULL)
		return "";
	for (const char *byte = id; *byte != '\0'; byte++) {
		if ((uint8_t)*byte < ' ' || *byte == 0x7f) {
			field_error(&reader->scope, field_find(node, "id"),
			    "an id cannot hold control characters");
			break;
		}
	}
	reader_claim(reader, WORDS("id", id), field_find(node, "id"));
	return reader_keep(reader, id);
}

static void
read_variant(struct reader *reader, const struct node *node, struct rule *rule)
{
	struct draft draft = { .node = node, .rule = rule };
	bool found[SIDES];

	rule->port_name = "";
	if (node->kind != NODE_MAP)
		return;
	field_flag(&reader->scope, field_find(node, "deny"), &rule->deny);
	field_flag(&reader->scope, field_find(node, "audit"), &rule->audit);
	read_http(reader, field_find(node, "http"), rule);
	for (enum side side = SIDE_FROM; side < SIDES; side++)
		read_end(reader, node, side, &draft.ends[side]);
	draft.tenant = choose_tenant(reader, &draft);
	for (enum side side = SIDE_FROM; side < SIDES; side++)
		found[side] = read_party(reader, &draft.ends[side], draft.tenant, side, rule);
	read_rule_credential(reader, &draft,
	    found[SIDE_FROM] && found[SIDE_TO] && choose_directions(reader, &draft));
	read_destination(reader, &draft, found[SIDE_TO]);
	if (found[SIDE_FROM] && found[SIDE_TO] && draft.ends[SIDE_FROM].selects &&
	    draft.ends[SIDE_TO].selects && !rule->deny)
		check_networks(reader, &draft);
}

static void
read_rule(struct reader *reader, const struct node *node)
{
	const char *id = read_id(reader, node);
	const struct node *tenant = field_find(node, "tenant");
	const char *dot = tenant != NULL ? strchr(tenant->text, '.') : NULL;

	reader->organization = dot != NULL && reader->source->own_tenant != NULL ? dot + 1 : NULL;
	for (size_t i = 0, count = variant_count(node); i < count; i++) {
		struct rule *rule = &reader->policy->rules[reader->policy->rule_count++];
		struct arena room = { 0 };
		const struct node variant = variant_of(&room, node, i);

		*rule = (struct rule){ .id = id };
		reader->lapsed = false;
		read_variant(reader, &variant, rule);
		reader->policy->rule_count -= reader->lapsed;
		arena_free(&room);
	}
}

void
read_rules(struct reader *reader, const struct nodes *nodes)
{
	struct policy *policy = reader->policy;
	size_t total = 0;

	for (size_t i = 0; i < nodes->count; i++) {
		total += variant_count(nodes->items[i]);
		if (total > RULES_MAX) {
			report_error(reader->scope.report, nodes->items[i]->place,
			    "more than %d rules, with lists expanded; select by labels or by cidr",
			    RULES_MAX);
			reader->incomplete = true;
			return;
		}
	}
	policy->rules = arena_array(&policy->arena, total, sizeof(*policy->rules));
	for (size_t i = 0; i < nodes->count; i++) {
		reader->may_lapse = i >= reader->first_standing;
		read_rule(reader, nodes->items[i]);
	}
}
