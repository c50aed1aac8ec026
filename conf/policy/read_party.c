/* A rule's "from" and "to": who they name. */
#include <stdio.h>

#include "conf/policy/range.h"
#include "conf/policy/reader.h"

static const struct shape {
	const char *key;
	size_t subjects; /* the first keys, of which an end takes exactly one */
	const char *choices;
	const char *keys[11];
} shapes[SIDES] = {
	{ "from", 5, "workload, labels, cidr, external_ca and jwt",
	    { "workload", "labels", "cidr", "external_ca", "jwt", "tenant", "uri", "dns", "cn",
	        "ou" } },
	{ "to", 4, "workload, labels, cidr and external",
	    { "workload", "labels", "cidr", "external", "tenant", "port", "protocol", "tls",
	        "allow_ips" } },
};

static const char *const certificate_keys[CERTIFICATE_FIELDS] = {
	[CERTIFICATE_URI] = "uri",
	[CERTIFICATE_DNS] = "dns",
	[CERTIFICATE_CN] = "cn",
	[CERTIFICATE_OU] = "ou",
};

static const struct node *
find_subject(struct reader *reader, const struct node *map, const struct shape *shape)
{
	const struct node *subject = NULL;

	for (size_t i = 0; i < shape->subjects; i++) {
		const struct node *node = field_find(map, shape->keys[i]);

		if (node != NULL && subject != NULL) {
			field_error(&reader->scope, node,
			    "%s has both %s and %s; write a rule for each", shape->key,
			    subject->key, node->key);
			return NULL;
		}
		subject = node != NULL ? node : subject;
	}
	return subject;
}

/* Reads the name or the labels, and the tenant if the end gives one. */
static bool
read_selection(struct reader *reader, struct end *end)
{
	const struct node *stated = field_find(end->node, "tenant");
	const char *tenant = read_known_tenant(reader, stated);

	if (strcmp(end->subject->key, "workload") == 0) {
		const char *text = field_text(&reader->scope, end->subject, HOST_SIZE);

		if (text == NULL)
			return false;
		if (strpbrk(text, "*:") != NULL ||
		    policy_split_name(text, end->tenant, end->name) != 0) {
			field_error(&reader->scope, end->subject,
			    "\"%s\" is not a workload's NAME or NAME.TENANT%s", text,
			    strchr(text, '*') ? "; use labels, where {} is the whole tenant" : "");
			return false;
		}
		const char *whole = reader_qualify(reader, end->tenant);

		if (whole != end->tenant)
			snprintf(end->tenant, sizeof(end->tenant), "%s", whole);
	} else if (end->subject->kind == NODE_NULL) {
		field_error(&reader->scope, end->subject,
		    "labels needs a mapping; {} selects every workload of the tenant");
		return false;
	} else if (!read_labels(reader, end->subject)) {
		return false;
	}
	if (tenant == NULL)
		return stated == NULL;
	if (end->tenant[0] != '\0' && strcmp(end->tenant, tenant) != 0) {
		field_error(
		    &reader->scope, stated, "the workload's name says tenant %s", end->tenant);
		return false;
	}
	snprintf(end->tenant, sizeof(end->tenant), "%s", tenant);
	return true;
}

void
read_end(struct reader *reader, const struct node *rule, enum side side, struct end *end)
{
	const struct shape *shape = &shapes[side];
	const uint32_t before = reader->scope.report->errors;

	*end = (struct end){ .node = field_require(&reader->scope, rule, shape->key) };
	if (!field_map(&reader->scope, end->node, shape->keys))
		return;
	if ((end->subject = find_subject(reader, end->node, shape)) == NULL) {
		if (reader->scope.report->errors == before)
			field_error(&reader->scope, end->node, "%s needs one of %s", shape->key,
			    shape->choices);
		return;
	}
	const char *key = end->subject->key;

	for (size_t i = 0; side == SIDE_FROM && i < CERTIFICATE_FIELDS; i++) {
		const struct node *node = field_find(end->node, certificate_keys[i]);

		if (node != NULL && strcmp(key, "external_ca") != 0)
			field_error(
			    &reader->scope, node, "%s goes only with external_ca", node->key);
	}
	if (strcmp(key, "workload") == 0 || strcmp(key, "labels") == 0) {
		end->selects = read_selection(reader, end);
		end->subject = end->selects ? end->subject : NULL;
	} else if (field_find(end->node, "tenant") != NULL) {
		field_error(&reader->scope, field_find(end->node, "tenant"),
		    "here, tenant goes only with workload or labels");
	}
}

/* A name, "*.name" or "*". */
static bool
read_host_pattern(struct reader *reader, const struct node *node, char pattern[HOST_SIZE + 2])
{
	const char *text = field_text(&reader->scope, node, HOST_SIZE);

	if (text == NULL)
		return false;
	const size_t star = strncmp(text, "*.", 2) == 0 ? 2 : 0;

	snprintf(pattern, HOST_SIZE, "%s", text);
	if (strcmp(text, "*") == 0 || word_host(slice_of(text + star), pattern + star) == 0)
		return true;
	if (strchr(text + star, '*') != NULL)
		field_error(&reader->scope, node,
		    "\"%s\": a star can only be the whole first label, as in \"*.example.com\"",
		    text);
	else if (strpbrk(text, ":/") != NULL)
		field_error(&reader->scope, node,
		    "\"%s\" is not a host name; leave out any scheme, port and path", text);
	else
		field_error(&reader->scope, node,
		    "\"%s\" is not a host name: ASCII letters, digits and hyphens, between dots",
		    text);
	return false;
}

static bool
check_allowable(struct reader *reader, const struct node *node, const struct prefix *prefix)
{
	if (range_forbids(prefix))
		field_error(&reader->scope, node,
		    "%s is link-local, multicast or unspecified, and cannot be allowed",
		    node->text);
	else if (range_carries_ipv4(prefix))
		field_error(&reader->scope, node,
		    "can never match: %s is judged as the IPv4 addresses that it carries; name "
		    "those",
		    node->text);
	else
		return true;
	return false;
}

static bool
read_external(struct reader *reader, const struct node *node, const char *tenant, struct rule *rule)
{
	struct party *party = &rule->parties[SIDE_TO];
	struct slice text = slice_of(node->text);
	char host[HOST_SIZE + 2];

	if (text.length > 2 && text.data[0] == '[' && text.data[text.length - 1] == ']')
		text = (struct slice){ text.data + 1, text.length - 2 };
	if (address_parse(text, &party->prefix.address) == 0) {
		party->kind = PARTY_CIDR;
		party->prefix.bits = 128;
		return rule->deny || check_allowable(reader, node, &party->prefix);
	}
	if (!read_host_pattern(reader, node, host))
		return false;
	const char *dot = strrchr(host, '.');

	party->kind = PARTY_HOST;
	party->host = reader_keep(reader, host);
	if (dot != NULL ? strcmp(dot, WORKLOAD_SUFFIX) != 0
	                : reader_find(reader, WORDS("named", tenant, host)) == NULL)
		return true;
	field_error(&reader->scope, node,
	    "can never match: %s is a name for workloads; use workload or labels", host);
	return false;
}

static void
read_certificate_names(struct reader *reader, const struct node *from, struct rule *rule)
{
	char host[HOST_SIZE + 2];

	for (size_t field = 0; field < CERTIFICATE_FIELDS; field++) {
		const struct node *list = field_find(from, certificate_keys[field]);
		const size_t count = read_choices(reader, list);

		for (size_t i = 0; i < count; i++) {
			const struct node *node = field_item(list, i);

			if (field != CERTIFICATE_DNS && read_pattern(reader, node))
				reader_add_pattern(
				    reader, &rule->names[field], slice_of(node->text));
			else if (field == CERTIFICATE_DNS && read_host_pattern(reader, node, host))
				reader_add_pattern(reader, &rule->names[field], slice_of(host));
		}
	}
}

bool
read_party(struct reader *reader, const struct end *end, const char *tenant, enum side side,
    struct rule *rule)
{
	struct party *party = &rule->parties[side];

	party->host = "";
	if (end->subject == NULL)
		return false;
	if (end->selects && end->name[0] == '\0')
		party->selector = reader_keep_labels(reader, end->subject);
	if (end->selects)
		return tenant[0] != '\0' && reader_select(reader, end, tenant, &party->number);
	if (strcmp(end->subject->key, "external") == 0)
		return read_external(reader, end->subject, tenant, rule);
	if (strcmp(end->subject->key, "jwt") == 0)
		return read_token(reader, end->subject, rule);
	if (strcmp(end->subject->key, "external_ca") == 0) {
		party->kind = PARTY_AUTHORITY;
		read_certificate_names(reader, end->node, rule);
		return reader_use_authority(reader, end->subject, &party->number);
	}
	party->kind = PARTY_CIDR;
	rule->lifts_guard = side == SIDE_TO;
	return field_prefix(&reader->scope, end->subject, &party->prefix) &&
	    (rule->deny || side == SIDE_FROM ||
	        check_allowable(reader, end->subject, &party->prefix));
}

void
read_allow_ips(struct reader *reader, const struct node *list, struct rule *rule)
{
	struct prefix prefix;

	for (size_t i = 0; i < field_count(list); i++) {
		const struct node *node = field_item(list, i);

		if (field_prefix(&reader->scope, node, &prefix) &&
		    check_allowable(reader, node, &prefix))
			ARENA_APPEND(
			    &reader->policy->arena, rule->allow_ips, rule->allow_ip_count, prefix);
	}
	if (rule->allow_ip_count > 0 && (rule->deny || rule->parties[SIDE_TO].kind == PARTY_GROUP))
		field_warning(&reader->scope, list,
		    "allow_ips has an effect only on a rule that allows an external host");
}
