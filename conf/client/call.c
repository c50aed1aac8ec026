/* One GraphQL operation, asked again of the next director while none answers. */
#include <poll.h>
#include <stdlib.h>
#include <sys/random.h>

#include "conf/client/client.h"
#include "privsep/clock.h"
#include "privsep/log.h"

#define ANSWER_MAX ((size_t)128 << 20)
#define ANSWER_SECONDS 60L
#define RETRY_MS 15000 /* after the first failure, if a director has been reached at all */
#define PAUSE_MS 250

enum attempt {
	ATTEMPT_ANSWERED,
	ATTEMPT_UNREACHED,
	ATTEMPT_LOST, /* it may have been carried out */
	ATTEMPT_BUSY,
};

json_t *
call_built(json_t *value)
{
	if (value == NULL)
		log_fatal("an argument is not UTF-8, or memory is short");
	return value;
}

static size_t
collect(const char *data, size_t size, size_t count, void *context)
{
	struct buffer *body = context;

	if (buffer_length(body) + count > ANSWER_MAX || buffer_append(body, data, count) != 0)
		return 0;
	return count;
}

/* A command's calls share one connection. */
static CURL *transfer;

static CURLcode
post(const char *request, struct buffer *body, long *status, char why[CURL_ERROR_SIZE])
{
	struct curl_slist *headers = curl_slist_append(NULL, connection_authorization());

	headers = curl_slist_append(headers, "Content-Type: application/json");
	headers = curl_slist_append(headers, "Expect:");
	if (transfer == NULL)
		transfer = connection_open("/graphql");
	curl_easy_setopt(transfer, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(transfer, CURLOPT_POSTFIELDS, request);
	curl_easy_setopt(transfer, CURLOPT_TIMEOUT, ANSWER_SECONDS);
	curl_easy_setopt(transfer, CURLOPT_WRITEFUNCTION, collect);
	curl_easy_setopt(transfer, CURLOPT_WRITEDATA, body);
	curl_easy_setopt(transfer, CURLOPT_ERRORBUFFER, why);
	const CURLcode result = curl_easy_perform(transfer);

	curl_easy_getinfo(transfer, CURLINFO_RESPONSE_CODE, status);
	curl_slist_free_all(headers);
	return result;
}

static bool
is_busy(const json_t *answer)
{
	const json_t *error = json_array_get(json_object_get(answer, "errors"), 0);
	const char *code = document_text(json_object_get(error, "extensions"), "code");

	return strcmp(code, "RATE_LIMITED") == 0 || strcmp(code, "UNAVAILABLE") == 0;
}

static enum attempt
attempt(const char *request, json_t **answer, char why[CURL_ERROR_SIZE])
{
	struct buffer body = { 0 };
	long status = 0;
	const CURLcode result = post(request, &body, &status, why);

	*answer = json_loadb(buffer_slice(&body).data, buffer_length(&body), 0, NULL);
	buffer_free(&body);
	if (result == CURLE_PEER_FAILED_VERIFICATION || result == CURLE_SSL_CACERT_BADFILE)
		log_fatal("cannot verify %s: %s; NOVA_CA_FILE should name the director's ca.crt",
		    connection_url(), why);
	if (result != CURLE_OK) {
		long sent = 0;

		curl_easy_getinfo(transfer, CURLINFO_REQUEST_SIZE, &sent);
		if (why[0] == '\0')
			snprintf(why, CURL_ERROR_SIZE, "%s", curl_easy_strerror(result));
		return sent > 0 ? ATTEMPT_LOST : ATTEMPT_UNREACHED;
	}
	if (json_object_get(*answer, "errors") != NULL || json_object_get(*answer, "data") != NULL)
		return is_busy(*answer) ? ATTEMPT_BUSY : ATTEMPT_ANSWERED;
	snprintf(why, CURL_ERROR_SIZE, "HTTP status %ld, and no GraphQL", status);
	if (status < 500 && status != 429)
		log_fatal("%s is not a director: %s", connection_url(), why);
	return ATTEMPT_LOST;
}

static json_t *
ask(const char *request, bool changes)
{
	static bool reached;
	uint64_t deadline = 0;
	bool lost = false;

	for (size_t tries = 1;; tries++) {
		char why[CURL_ERROR_SIZE] = "";
		json_t *answer;
		const enum attempt outcome = attempt(request, &answer, why);

		reached |= outcome != ATTEMPT_UNREACHED;
		lost |= outcome == ATTEMPT_LOST;
		deadline = deadline != 0 ? deadline : clock_ms() + RETRY_MS;
		const bool last =
		    tries >= connection_count() && (!reached || clock_ms() > deadline);

		if (outcome == ATTEMPT_ANSWERED || (outcome == ATTEMPT_BUSY && last))
			return answer;
		json_decref(answer);
		if (last)
			log_fatal("no answer from %s: %s%s", connection_url(), why,
			    lost && changes ? "; the change may have been made" : "");
		curl_easy_cleanup(transfer);
		transfer = NULL;
		connection_rotate();
		if (tries % connection_count() == 0)
			poll(NULL, 0, PAUSE_MS);
	}
}

static void
print_error(const char *message)
{
	while (*message != '\0') {
		const size_t end = strcspn(message, "\n");
		char *line = strndup(message, end);

		if (line == NULL)
			log_fatal("out of memory");
		const char *cause = strstr(line, ": ");
		const bool ours = strncmp(line, CALL_NO_FILE, strlen(CALL_NO_FILE)) == 0;

		output_lines(stderr, "novactl: ", ours && cause != NULL ? cause + 2 : line);
		free(line);
		message += end + (message[end] == '\n');
	}
}

static json_t *
call(const char *query, json_t *variables, bool changes)
{
	json_t *request = call_built(json_pack("{ssso}", "query", query, "variables", variables));
	char *text = json_dumps(request, JSON_COMPACT);

	if (text == NULL)
		log_fatal("out of memory");
	json_t *answer = ask(text, changes);
	const json_t *errors = json_object_get(answer, "errors"), *error;
	size_t index;

	json_array_foreach (errors, index, error) {
		print_error(document_text(error, "message"));
	}
	json_t *value =
	    json_incref(json_object_iter_value(json_object_iter(json_object_get(answer, "data"))));

	if (json_array_size(errors) > 0) {
		fflush(stdout);
		_Exit(1);
	}
	json_decref(answer);
	json_decref(request);
	free(text);
	return value;
}

json_t *
call_query(const char *query, json_t *variables)
{
	return call(query, variables, false);
}

json_t *
call_mutation(const char *query, json_t *variables)
{
	unsigned long long random[2];

	if (getrandom(random, sizeof(random), 0) != sizeof(random))
		log_fatal("cannot get random bytes: %s", strerror(errno));
	json_object_set_new(call_built(variables), "clientToken",
	    call_built(json_sprintf("%016llx%016llx", random[0], random[1])));
	return call(query, variables, true);
}
