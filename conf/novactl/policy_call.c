/* "novactl policy explain" for people: one call, given as arguments, with both its checks. */
#include <stdio.h>
#include <strings.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "privsep/log.h"
#include "privsep/slice.h"

static const struct scheme {
	const char *prefix, *port, *protocol;
} schemes[] = { { "http://", "80", NULL }, { "https://", "443", NULL }, { "udp://", "", "udp" },
	{ "icmp://", "0", "icmp" }, { "", "80", NULL } };

/* A URL, where http:// goes without saying; or HOST:PORT, which with no method is a connection. */
bool
question_read_url(const char *url, char authority[2 * HOST_SIZE], struct question *question)
{
	const struct scheme *scheme = schemes;

	while (strncasecmp(url, scheme->prefix, strlen(scheme->prefix)) != 0)
		scheme++;
	url += strlen(scheme->prefix);
	const size_t length = strcspn(url, "/?#");

	if (length == 0 || length >= (size_t)2 * HOST_SIZE)
		return false;
	*(char *)mempcpy(authority, url, length) = '\0';
	char *colon = strrchr(authority, ':');

	question->host = authority;
	question->port = scheme->port;
	question->protocol = scheme->protocol;
	const bool has_port = colon != NULL && strchr(colon, ']') == NULL;

	if (has_port) {
		*colon = '\0';
		question->port = colon + 1;
	}
	if (question->method == NULL &&
	    (scheme->prefix[0] != '\0' || !has_port || url[length] != '\0'))
		question->method = "GET";
	if (question->method != NULL && strcmp(question->method, "CONNECT") != 0)
		question->path = url[length] == '/' ? url + length : "/";
	return question->port[0] != '\0';
}

static void
print_line(struct buffer *line)
{
	struct buffer safe = { 0 };

	command_append_printable(&safe, buffer_slice(line));
	printf("%.*s\n", (int)buffer_length(&safe), buffer_slice(&safe).data);
	buffer_free(&safe);
	buffer_free(line);
}

static void
print_answer(const char *direction, const struct answer *answer)
{
	const struct decision *decision = &answer->decision;
	struct buffer line = { 0 };

	if (command_json) {
		answer_print_json(answer, direction);
		return;
	}
	buffer_printf(&line, "%-8s %s: %s", direction, policy_verdict_name(decision->verdict),
	    decision->reason);
	if (decision->rule[0] != '\0')
		buffer_printf(&line, " (%s)", decision->rule);
	if (decision->verdict != VERDICT_DENY && decision->port != 0)
		buffer_printf(&line, ", to port %u%s", decision->port,
		    (decision->inspect ? decision->tls : decision->wrap) ? " with TLS added" : "");
	for (size_t i = 0; i < decision->grant_count; i++)
		buffer_printf(&line, ", with the credential %s", decision->grants[i]->name);
	print_line(&line);
	if (buffer_length(&answer->hint) > 0) {
		buffer_printf(&line, "%-8s ", "hint");
		buffer_append_slice(&line, buffer_slice(&answer->hint));
		print_line(&line);
	}
}

void
question_arrival(struct question question, const struct answer *egress, struct answer *ingress)
{
	char port[sizeof("65535")], address[ADDRESS_TEXT_SIZE];

	snprintf(port, sizeof(port), "%u", egress->decision.port);
	question.port = port;
	question.target = egress->decision.target->host;
	question.peer = egress->caller->host;
	if (question.address == NULL && egress->caller->ip != NULL)
		question.address = address_format(egress->caller->ip, address);
	question_ingress(&question, ingress);
}

int
explain_call(const struct question *blank, const char *source, const char *method, const char *url)
{
	struct question question = *blank;
	struct answer egress = { 0 }, ingress = { 0 };
	char authority[2 * HOST_SIZE];

	question.source = source;
	question.method = method;
	if (!question_read_url(url, authority, &question)) {
		log_info("\"%s\" is not " QUESTION_URL_FORMS, url);
		return EXIT_USAGE;
	}
	question_egress(&question, &egress);
	const bool understood = egress.caller != NULL && !egress.invalid;

	if (understood)
		print_answer("egress", &egress);
	else
		log_info("%s", egress.decision.reason);
	if (understood && egress.decision.verdict != VERDICT_DENY &&
	    egress.decision.target_port != NULL) {
		question_arrival(question, &egress, &ingress);
		print_answer("ingress", &ingress);
	}
	answer_free(&ingress);
	answer_free(&egress);
	return understood ? 0 : 1;
}
