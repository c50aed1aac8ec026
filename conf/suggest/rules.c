/* From pairs to rules. No rule joins a method to a path that it was not seen with. */
#include <stdio.h>
#include <stdlib.h>

#include "conf/policy/model.h"
#include "conf/suggest/fold.h"
#include "conf/suggest/suggester.h"
#include "conf/yaml/json.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define ID_STEM_SIZE (POLICY_ID_SIZE - 16) /* leaves room for a number */

struct writer {
	json_t *suggestions;
	struct arena *arena;
	struct hash ids;    /* to the last number that was put after each */
	struct hash shared; /* from all of a rule but its callers' addresses, to that rule */
};

static bool
crosses_tenants(const struct ends *ends)
{
	return ends->caller != NULL && ends->callee != NULL &&
	    strcmp(ends->caller->tenant, ends->callee->tenant) != 0;
}

static json_t *
make_end(const struct ends *ends, const struct policy_workload *workload)
{
	json_t *end = document_built(json_object());

	if (workload != NULL) {
		document_set(end, "workload", json_string(workload->name));
		if (strcmp(workload->tenant, ends->tenant) != 0)
			document_set(end, "tenant", json_string(workload->tenant));
		return end;
	}
	if (ends->authority != NULL)
		document_set(end, "external_ca", json_string(ends->authority));
	document_set(end, ends->outsider_key, json_string(ends->outsider));
	return end;
}

static json_t *
make_destination(const struct pair *pair)
{
	const struct ends *ends = &pair->ends;
	const struct policy_port *port = policy_find_port(ends->callee, ends->port);
	json_t *to = make_end(ends, ends->callee);

	if (port != NULL && !word_made_of(port->name, WORD_DIGITS))
		document_set(to, "port", json_string(port->name));
	else if (ends->transport != TRANSPORT_ICMP)
		document_set(to, "port", json_integer(ends->port));
	if (ends->transport != TRANSPORT_TCP)
		document_set(to, "protocol", json_string(policy_transport_name(ends->transport)));
	/* Left unsaid, these requests would be carried otherwise than the host's others. */
	if (ends->port != PORT_HTTPS && (pair->signs & SIGN_TLS))
		document_set(to, "tls", json_true());
	else if (ends->port == PORT_HTTPS && (pair->signs & SIGN_PLAINTEXT) &&
	    !(pair->signs & SIGN_TLS))
		document_set(to, "tls", json_false());
	return to;
}

static json_t *
make_notes(const struct pair *pair)
{
	const struct ends *ends = &pair->ends;
	const struct policy_port *port = policy_find_port(ends->callee, ends->port);
	const bool read = (pair->signs & SIGN_REQUEST) != 0;
	const bool raw =
	    ends->transport != TRANSPORT_TCP || (port && port->protocol == PROTOCOL_TCP);
	const struct {
		bool applies;
		const char *text;
	} notes[] = {
		{ crosses_tenants(ends),
		    "A call across tenants: each must agree to its own rule." },
		{ !(pair->signs & (SIGN_REQUEST | SIGN_CONNECTION)),
		    "The log has only a lookup of the name, so the port is a guess." },
		{ !read && !raw, "The log has no request, so this allows any that is sent." },
		{ read && (pair->signs & SIGN_TUNNEL),
		    "The log has tunnels too. They will be read, and held to these requests." },
		{ (pair->signs & SIGN_PORT_RAISED) != 0,
		    "The app called port 80. TLS will be added, as other rules have this host on "
		    "443." },
		{ read && ends->callee == NULL && ends->port == PORT_HTTP &&
		        !(pair->signs & SIGN_TLS),
		    "These requests leave in plaintext. With port 443, TLS would be added." },
		{ (pair->signs & SIGN_CROWDED) != 0,
		    "A star stands here for many different words, which may not be ids." },
		{ ends->authority != NULL && strcmp(ends->outsider_key, "dns") == 0,
		    "If this is the certificate's common name, and not a DNS name, write cn." },
		{ ends->caller == NULL, "The caller is not a workload: check that it is welcome." },
	};
	json_t *list = document_built(json_array());

	for (size_t i = 0; i < COUNT(notes); i++) {
		if (notes[i].applies)
			document_append(list, json_string(notes[i].text));
	}
	return list;
}

/* Appends the text in small letters, with a hyphen for each run of what an id is better without. */
static void
append_words(struct buffer *id, const char *text)
{
	bool gap = true;

	for (; *text != '\0'; text++) {
		const char letter = slice_fold(*text);
		const bool kept = strchr(WORD_LOWER WORD_DIGITS ".", letter) != NULL;

		if (kept)
			buffer_printf(id, "%s%c", gap && buffer_length(id) > 0 ? "-" : "", letter);
		gap = !kept;
	}
}

static void
append_party(struct buffer *id, const struct ends *ends, const struct policy_workload *workload)
{
	if (workload == NULL && ends->caller == NULL && ends->authority == NULL)
		append_words(id, "outside");
	else if (workload == NULL)
		append_words(id, ends->outsider);
	else if (strcmp(workload->tenant, ends->tenant) == 0)
		append_words(id, workload->name);
	else
		buffer_printf(id, "%s%s.%s", buffer_length(id) > 0 ? "-" : "", workload->name,
		    workload->tenant);
}

static json_t *
claim_id(struct writer *writer, const char *stem)
{
	size_t *number = hash_get(&writer->ids, stem, strlen(stem));
	char id[POLICY_ID_SIZE];

	snprintf(id, sizeof(id), "%s", stem);
	while (number != NULL && hash_get(&writer->ids, id, strlen(id)) != NULL)
		snprintf(id, sizeof(id), "%s-%u", stem, (uint32_t)(++*number + 1));
	arena_index(&writer->ids, id, strlen(id), arena_array(writer->arena, 1, sizeof(*number)));
	return json_string(id);
}

/* Such as "x-to-api.example.com-get-head". */
static json_t *
make_id(struct writer *writer, const struct ends *ends, const json_t *methods)
{
	struct buffer text = { 0 };
	char stem[ID_STEM_SIZE];

	append_party(&text, ends, ends->caller);
	append_words(&text, "to");
	append_party(&text, ends, ends->callee);
	if (ends->transport != TRANSPORT_TCP)
		append_words(&text, policy_transport_name(ends->transport));
	if (ends->port != PORT_HTTPS && ends->port != 0)
		buffer_printf(&text, "-%u", ends->port);
	for (size_t i = 0; i < json_array_size(methods); i++)
		append_words(&text, json_string_value(json_array_get(methods, i)));
	snprintf(stem, sizeof(stem), "%.*s", (int)buffer_length(&text), buffer_slice(&text).data);
	buffer_free(&text);
	return claim_id(writer, stem);
}

/* Callers known by their addresses share a rule where they need the same. */
static bool
join_callers(struct writer *writer, const struct ends *ends, json_t *rule)
{
	if (ends->caller != NULL || ends->authority != NULL)
		return false;
	json_t *rest = document_built(json_pack("[OOO?]", json_object_get(rule, "tenant"),
	    json_object_get(rule, "to"), json_object_get(rule, "http")));
	char *key = json_dumps(rest, JSON_COMPACT);

	if (key == NULL)
		log_fatal("out of memory");
	json_t *from = hash_get(&writer->shared, key, strlen(key));

	if (from == NULL)
		arena_index(&writer->shared, key, strlen(key), json_object_get(rule, "from"));
	else if (json_is_string(json_object_get(from, "cidr")))
		document_set(
		    from, "cidr", json_pack("[Os]", json_object_get(from, "cidr"), ends->outsider));
	else
		document_append(json_object_get(from, "cidr"), json_string(ends->outsider));
	free(key);
	json_decref(rest);
	return from != NULL;
}

/* "http" may be NULL. */
static void
add_rule(struct writer *writer, const struct pair *pair, json_t *http)
{
	const struct ends *ends = &pair->ends;
	json_t *rule = document_built(json_pack("{sn ss so so sO*}", "id", "tenant", ends->tenant,
	    "from", make_end(ends, ends->caller), "to", make_destination(pair), "http", http));

	if (join_callers(writer, ends, rule)) {
		json_decref(rule);
		return;
	}
	document_set(rule, "id", make_id(writer, ends, json_object_get(http, "methods")));
	document_append(
	    writer->suggestions, json_pack("{so so}", "rule", rule, "notes", make_notes(pair)));
}

static const char *
pattern_of(const char *request)
{
	return strchr(request, ' ') + 1;
}

static int
compare_requests(const void *one, const void *other)
{
	const char *first = *(const char *const *)one, *second = *(const char *const *)other;
	const int order = strcmp(pattern_of(first), pattern_of(second));

	return order != 0 ? order : strcmp(first, second);
}

/* Adds the pattern of these requests to the "http" that has just their methods. */
static void
add_pattern(json_t *groups, const char *const *requests, size_t count)
{
	json_t *methods = document_built(json_array());
	struct buffer key = { 0 };

	for (size_t i = 0; i < count; i++) {
		const size_t length = strcspn(requests[i], " ");

		document_append(methods, json_stringn(requests[i], length));
		if (buffer_printf(&key, "%.*s ", (int)length, requests[i]) != 0)
			log_fatal("out of memory");
	}
	if (json_object_get(groups, buffer_slice(&key).data) == NULL)
		document_set(groups, buffer_slice(&key).data,
		    json_pack("{sO s[]}", "methods", methods, "paths"));
	document_append(json_object_get(json_object_get(groups, buffer_slice(&key).data), "paths"),
	    json_string(pattern_of(requests[0])));
	json_decref(methods);
	buffer_free(&key);
}

static void
add_request_rules(struct writer *writer, struct pair *pair)
{
	json_t *groups = document_built(json_object());
	size_t count = 0;

	pair->signs |= fold_siblings(&pair->requests) ? SIGN_CROWDED : 0;
	const char **requests = arena_array(writer->arena, pair->requests.count, sizeof(*requests));

	HASH_FOREACH (entry, &pair->requests)
		requests[count++] = entry->key;
	qsort(requests, count, sizeof(*requests), compare_requests);
	for (size_t start = 0, end = 0; start < count; start = end) {
		while (end < count &&
		    strcmp(pattern_of(requests[start]), pattern_of(requests[end])) == 0)
			end++;
		add_pattern(groups, requests + start, end - start);
	}
	for (void *at = json_object_iter(groups); at != NULL;
	     at = json_object_iter_next(groups, at))
		add_rule(writer, pair, json_object_iter_value(at));
	json_decref(groups);
}

static const char *
host_of(const struct policy_workload *workload)
{
	return workload != NULL ? workload->host : "~";
}

static int
compare_parties(const struct ends *one, const struct ends *other)
{
	const char *const texts[][2] = { { one->tenant, other->tenant },
		{ host_of(one->caller), host_of(other->caller) },
		{ host_of(one->callee), host_of(other->callee) },
		{ one->authority ? one->authority : "", other->authority ? other->authority : "" },
		{ one->outsider, other->outsider } };
	int order = 0;

	for (size_t i = 0; i < COUNT(texts) && order == 0; i++)
		order = strcmp(texts[i][0], texts[i][1]);
	return order;
}

static int
compare_pairs(const void *one, const void *other)
{
	const struct ends *first = &(*(const struct pair *const *)one)->ends;
	const struct ends *second = &(*(const struct pair *const *)other)->ends;
	const int order = compare_parties(first, second);

	if (order != 0)
		return order;
	return first->transport != second->transport
	    ? (int)first->transport - (int)second->transport
	    : first->port - second->port;
}

static struct pair **
sort_pairs(struct suggester *suggester)
{
	struct pair **pairs =
	    arena_array(&suggester->arena, suggester->pairs.count, sizeof(void *));
	size_t count = 0;

	HASH_FOREACH (entry, &suggester->pairs)
		pairs[count++] = entry->value;
	qsort(pairs, count, sizeof(void *), compare_pairs);
	return pairs;
}

/* The hosts that some rule reaches on port 443, with TLS. */
static void
find_tls_hosts(const struct policy *policy, struct hash *hosts)
{
	for (struct rule *rule = policy->rules; rule < policy->rules + policy->rule_count; rule++) {
		const struct party *to = &rule->parties[SIDE_TO];

		if (!rule->deny && to->kind == PARTY_HOST && rule->transport == TRANSPORT_TCP &&
		    rule->port == PORT_HTTPS && rule->tls != TLS_OFF)
			arena_index(hosts, to->host, strlen(to->host), rule);
	}
}

/* Denied requests to http://HOST/ get TLS added only if the policy shows that the host has it. */
static void
raise_port(struct suggester *suggester, const struct hash *tls_hosts, struct pair *plain)
{
	const char *host = plain->ends.outsider;
	struct ends ends;

	if (plain->ends.port != PORT_HTTP || plain->ends.callee != NULL ||
	    (plain->signs & SIGN_PORT_FIXED) || hash_get(tls_hosts, host, strlen(host)) == NULL)
		return;
	memcpy(&ends, &plain->ends, sizeof(ends));
	ends.port = PORT_HTTPS;
	struct pair *secure = need_pair(suggester, &ends);

	HASH_FOREACH (entry, &plain->requests)
		arena_index(&secure->requests, entry->key, entry->length, secure);
	secure->signs |= SIGN_REQUEST | SIGN_PORT_RAISED;
	plain->signs = 0;
}

static bool
is_lookup(const struct pair *pair)
{
	return !(pair->signs & (SIGN_REQUEST | SIGN_CONNECTION));
}

/* Any other rule for the same parties lets the name resolve. */
static bool
is_needless(struct pair *const *pairs, size_t count, size_t index)
{
	const struct ends *ends = &pairs[index]->ends;

	return pairs[index]->signs == 0 ||
	    (is_lookup(pairs[index]) &&
	        ((index > 0 && compare_parties(ends, &pairs[index - 1]->ends) == 0) ||
	            (index + 1 < count && compare_parties(ends, &pairs[index + 1]->ends) == 0)));
}

json_t *
suggest_rules(struct suggester *suggester)
{
	struct writer writer = { .suggestions = document_built(json_array()),
		.arena = &suggester->arena };
	struct pair **pairs = sort_pairs(suggester);
	struct hash tls_hosts = { 0 };
	const char *id;

	for (size_t i = 0; (id = policy_rule_id(suggester->policy, i)) != NULL; i++)
		arena_index(
		    &writer.ids, id, strlen(id), arena_array(writer.arena, 1, sizeof(size_t)));
	find_tls_hosts(suggester->policy, &tls_hosts);
	for (size_t i = 0, count = suggester->pairs.count; i < count; i++)
		raise_port(suggester, &tls_hosts, pairs[i]);
	hash_free(&tls_hosts, NULL);
	pairs = sort_pairs(suggester);
	for (size_t i = 0; i < suggester->pairs.count; i++) {
		if (is_needless(pairs, suggester->pairs.count, i))
			continue;
		if (pairs[i]->signs & SIGN_REQUEST)
			add_request_rules(&writer, pairs[i]);
		else
			add_rule(&writer, pairs[i], NULL);
	}
	hash_free(&writer.ids, NULL);
	hash_free(&writer.shared, NULL);
	return writer.suggestions;
}
