/* "novactl policy explain" for programs: one JSON answer for each JSON line. */
#include <stdio.h>

#include <jansson.h>

#include "conf/novactl/files.h"
#include "conf/novactl/policy.h"
#include "conf/policy/claims.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"

/* Null and "" count as absent. Returns false for anything else that is not text. */
static bool
get_text(const json_t *object, const char *key, const char **text, struct answer *answer)
{
	const json_t *value = json_object_get(object, key);

	if (json_is_string(value) && json_string_length(value) > 0)
		*text = json_string_value(value);
	if (value == NULL || json_is_null(value) || json_is_string(value))
		return true;
	answer_refuse(answer, true, "%s must be a string", key);
	return false;
}

static bool
get_names(const json_t *object, const char *key, struct slice names[POLICY_NAMES_MAX],
    size_t *count, struct answer *answer)
{
	const json_t *value = json_object_get(object, key);
	const size_t size = json_is_array(value) ? json_array_size(value) : 1;

	for (size_t i = 0; i < size && value != NULL && !json_is_null(value); i++) {
		const json_t *item = json_is_array(value) ? json_array_get(value, i) : value;

		if (!json_is_string(item) || i == POLICY_NAMES_MAX) {
			answer_refuse(answer, true, "%s must be a string, or a list of up to %d",
			    key, POLICY_NAMES_MAX);
			return false;
		}
		names[(*count)++] = slice_of(json_string_value(item));
	}
	return true;
}

static bool
get_authorities(const json_t *object, struct question *question, struct answer *answer)
{
	const json_t *list = json_object_get(object, "external_ca");

	if (!json_is_array(list))
		return get_text(object, "external_ca", &question->authority, answer);
	question->authority = json_string_value(json_array_get(list, 0));
	bool valid = question->authority != NULL &&
	    json_array_size(list) <= 1 + COUNT(question->other_authorities);

	for (size_t i = 1; i < json_array_size(list) && valid; i++) {
		question->other_authorities[question->other_authority_count++] =
		    json_string_value(json_array_get(list, i));
		valid = json_is_string(json_array_get(list, i));
	}
	if (!valid)
		answer_refuse(answer, true, "external_ca must be a string, or a list of 1 to %zu",
		    1 + COUNT(question->other_authorities));
	return valid;
}

static bool
get_fields(const json_t *object, struct question *question, struct answer *answer)
{
	struct policy_certificate *names = &question->names;
	const struct {
		const char *key;
		const char **text;
	} fields[] = {
		{ "tenant", &question->tenant },
		{ "method", &question->method },
		{ "path", &question->path },
		{ "source", &question->source },
		{ "dest_host", &question->host },
		{ "dest_ip", &question->resolved },
		{ "protocol", &question->protocol },
		{ "target", &question->target },
		{ "peer", &question->peer },
		{ "src_ip", &question->address },
	};

	for (size_t i = 0; i < COUNT(fields); i++) {
		if (!get_text(object, fields[i].key, fields[i].text, answer))
			return false;
	}
	return get_authorities(object, question, answer) &&
	    get_names(object, "uri", names->uri, &names->uri_count, answer) &&
	    get_names(object, "dns", names->dns, &names->dns_count, answer) &&
	    get_names(object, "cn", names->cn, &names->cn_count, answer) &&
	    get_names(object, "ou", names->ou, &names->ou_count, answer);
}

static void
ask(const json_t *object, struct question question, struct answer *answer)
{
	const char *direction = NULL;
	char digits[32];

	if (!get_fields(object, &question, answer) ||
	    !get_text(object, "direction", &direction, answer))
		return;
	if (direction == NULL)
		direction = question.target != NULL ? "ingress" : "egress";
	const bool egress = strcmp(direction, "egress") == 0;
	const json_t *port = json_object_get(object, egress ? "dest_port" : "port");

	snprintf(digits, sizeof(digits), "%.17g", json_number_value(port));
	question.port = json_is_number(port) ? digits : json_string_value(port);
	if (!egress && strcmp(direction, "ingress") != 0)
		answer_refuse(answer, true, "direction must be \"egress\" or \"ingress\"");
	else if (egress &&
	    (!question.source || !question.host || !(question.port || question.protocol)))
		answer_refuse(answer, true, "egress needs source, dest_host and dest_port");
	else if (!egress && (!question.target || !question.port))
		answer_refuse(answer, true, "ingress needs target and port");
	else
		(egress ? question_egress : question_ingress)(&question, answer);
}

/* The claims are taken as those of a good token, signed by any of its issuer's keys. */
static void
ask_with_claims(const json_t *object, struct question question, struct answer *answer)
{
	json_t *given = json_object_get(object, "claims");
	const char *issuer = json_string_value(json_object_get(given, "iss"));
	const struct policy_key_set *set;
	struct claims claims = { 0 };

	if (given != NULL && (issuer == NULL || claims_flatten(given, &claims) != 0)) {
		answer_refuse(
		    answer, true, "claims must be an object with \"iss\", within a token's limits");
		return;
	}
	struct policy_token token = { .claims = claims.items, .claim_count = claims.count };

	for (size_t i = 0; given != NULL && (set = policy_key_set(question.policy, i)) != NULL; i++)
		token.key_sets |= (uint64_t)(strcmp(set->issuer, issuer) == 0) << i;
	question.token = given != NULL ? &token : NULL;
	ask(object, question, answer);
	claims_free(&claims);
}

static void
append_field(struct buffer *line, const char *key, struct slice text)
{
	buffer_printf(line, "%s\"%s\":", buffer_length(line) == 0 ? "{" : ",", key);
	text_append_json(line, text);
}

void
answer_print_json(const struct answer *answer, const char *direction)
{
	const struct decision *decision = &answer->decision;
	struct buffer line = { 0 };

	if (direction != NULL)
		append_field(&line, "direction", slice_of(direction));
	append_field(&line, "verdict", slice_of(policy_verdict_name(decision->verdict)));
	append_field(&line, "rule", slice_of(decision->rule));
	append_field(&line, "reason", slice_of(decision->reason));
	if (answer->invalid)
		append_field(&line, "error", slice_of(decision->reason));
	if (buffer_length(&answer->hint) > 0)
		append_field(&line, "hint", buffer_slice(&answer->hint));
	if (answer->caller != NULL && decision->verdict != VERDICT_DENY) {
		buffer_printf(&line, ",\"port\":%u,\"tls\":%s,\"inspect\":%s,\"credentials\":[",
		    decision->port, decision->tls ? "true" : "false",
		    decision->inspect ? "true" : "false");
		for (size_t i = 0; i < decision->grant_count; i++)
			buffer_printf(
			    &line, "%s\"%s\"", i > 0 ? "," : "", decision->grants[i]->name);
		buffer_printf(&line, "]");
	}
	buffer_printf(&line, "}");
	puts(buffer_slice(&line).data);
	buffer_free(&line);
}

/* Returns whether the line was a valid question. */
static bool
answer_line(const struct question *blank, struct slice line, size_t number)
{
	struct answer answer = { 0 };
	json_error_t error;
	json_t *root = json_loadb(line.data, line.length, JSON_REJECT_DUPLICATES, &error);
	const json_t *wrapped = json_object_get(root, "input");

	if (line.length > FILES_LINE_MAX)
		answer_refuse(&answer, true, "the line is longer than %zu bytes", FILES_LINE_MAX);
	else if (root == NULL)
		answer_refuse(&answer, true, "not a JSON object: %s", error.text);
	else if (!json_is_object(root))
		answer_refuse(&answer, true, "not a JSON object");
	else
		ask_with_claims(json_is_object(wrapped) ? wrapped : root, *blank, &answer);
	answer_print_json(&answer, NULL);
	if (answer.invalid)
		log_info("line %zu: %s", number, answer.decision.reason);
	answer_free(&answer);
	json_decref(root);
	return !answer.invalid;
}

int
explain_lines(const struct question *blank)
{
	struct buffer room = { 0 };
	struct slice line;
	bool valid = true;

	/* Each answer leaves at once, for a caller that waits for it before it asks again. */
	for (size_t number = 1; fflush(stdout) == 0 && files_next_line(&room, &line); number++) {
		if (line.length > 0)
			valid &= answer_line(blank, line, number);
	}
	buffer_free(&room);
	return valid && !ferror(stdin) ? 0 : 1;
}
