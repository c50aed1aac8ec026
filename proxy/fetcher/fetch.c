#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include <curl/mprintf.h>
#include <openssl/x509.h>

#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/dialled.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/fetch.h"
#include "proxy/fetcher/library.h"
#include "proxy/fetcher/loop.h"

#define HEAD_MAX 65536
#define DIALER_MARGIN_MS 2000 /* past the connect timeout, within which it should answer */

#define SET(fetch, option, value) require(curl_easy_setopt((fetch)->easy, option, value), #option)

struct fetch {
	fetch_done *done;
	void *owner;
	uint64_t tag;
	char host[HOST_SIZE];
	uint16_t port;
	struct event *dial_deadline;
	int fd; /* from the dialer, until libcurl takes it; or -1 */
	CURL *easy;
	struct curl_slist *headers;
	size_t head_length, body_length, body_limit;
	char *body;
	int sink; /* the owner's, to take the body instead; or -1 */
};

static struct link dialer;
static struct hash dialling; /* by tag */

static void
require(CURLcode code, const char *option)
{
	if (code != CURLE_OK)
		log_fatal("libcurl: %s: %s", option, curl_easy_strerror(code));
}

void
fetch_cancel(struct fetch *fetch)
{
	if (fetch == NULL)
		return;
	hash_remove(&dialling, &fetch->tag, sizeof(fetch->tag));
	event_free(fetch->dial_deadline);
	loop_remove(fetch->easy);
	curl_easy_cleanup(fetch->easy);
	curl_slist_free_all(fetch->headers);
	if (fetch->fd >= 0)
		close(fetch->fd);
	library_free(fetch->body);
	library_free(fetch);
	library_wipe_stack();
}

static void
fail(struct fetch *fetch, const char *failure)
{
	const struct slice none = SLICE("");

	fetch->done(fetch->owner, &(struct fetch_result){ failure, none, none, none, none, 0 });
	fetch_cancel(fetch);
}

/* libcurl's longer messages are not used, since they may quote the server. */
static const char *
describe(const struct fetch *fetch, CURLcode code, char text[FETCH_FAILURE_SIZE])
{
	long result = X509_V_OK;

	if (fetch->head_length > HEAD_MAX || fetch->body_length > fetch->body_limit) {
		snprintf(text, FETCH_FAILURE_SIZE, "the reply is larger than %zu KiB",
		    (fetch->head_length > HEAD_MAX ? HEAD_MAX : fetch->body_limit) >> 10);
		return text;
	}
	if (code == CURLE_OPERATION_TIMEDOUT)
		return "the server did not answer in time";
	if (code != CURLE_PEER_FAILED_VERIFICATION)
		return curl_easy_strerror(code);
	/* libcurl checks the name itself, and leaves the result as it was if that fails. */
	curl_easy_getinfo(fetch->easy, CURLINFO_SSL_VERIFYRESULT, &result);
	snprintf(text, FETCH_FAILURE_SIZE, "the server's certificate is refused: %s",
	    X509_verify_cert_error_string(
	        result > X509_V_ERR_UNSPECIFIED ? result : X509_V_ERR_HOSTNAME_MISMATCH));
	return text;
}

static struct slice
find_header(CURL *easy, const char *name)
{
	struct curl_header *header;

	if (curl_easy_header(easy, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
		return SLICE("");
	return slice_of(header->value);
}

static void
on_finished(CURL *easy, CURLcode code)
{
	struct fetch_result result = { .body = SLICE("") };
	char text[FETCH_FAILURE_SIZE];
	void *private = NULL;
	long status = 0;

	require(curl_easy_getinfo(easy, CURLINFO_PRIVATE, &private), "CURLINFO_PRIVATE");
	struct fetch *fetch = private;
	if (code != CURLE_OK) {
		fail(fetch, describe(fetch, code, text));
		return;
	}
	curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
	result.status = (uint32_t)status;
	if (status != 200) {
		snprintf(text, sizeof(text), "the server answered %ld%s", status,
		    status / 100 == 3 ? ", and redirects are not followed" : "");
		result.failure = text;
	}
	if (fetch->body != NULL)
		result.body = (struct slice){ fetch->body, fetch->body_length };
	result.cache_control = find_header(easy, "Cache-Control");
	result.etag = find_header(easy, "ETag");
	result.content_type = find_header(easy, "Content-Type");
	fetch->done(fetch->owner, &result);
	fetch_cancel(fetch);
}

static size_t
take_head(char *data, size_t size, size_t count, void *argument)
{
	struct fetch *fetch = argument;

	fetch->head_length += count;
	return fetch->head_length > HEAD_MAX ? 0 : count;
}

static size_t
take_body(char *data, size_t size, size_t count, void *argument)
{
	struct fetch *fetch = argument;

	fetch->body_length += count;
	if (fetch->body_length > fetch->body_limit)
		return 0;
	if (fetch->sink >= 0)
		return file_write(fetch->sink, (struct slice){ data, count }) == 0 ? count : 0;
	if (fetch->body == NULL)
		fetch->body = library_allocate(FETCH_BODY_MAX);
	memcpy(fetch->body + fetch->body_length - count, data, count);
	return count;
}

static curl_socket_t
give_socket(void *argument, curlsocktype purpose, struct curl_sockaddr *address)
{
	struct fetch *fetch = argument;
	const int fd = fetch->fd;

	fetch->fd = -1;
	return fd;
}

static int
say_connected(void *argument, curl_socket_t fd, curlsocktype purpose)
{
	return CURL_SOCKOPT_ALREADY_CONNECTED;
}

/*
 * libcurl 7.88 calls connect(2) even after that answer. The jail kills for the real call, with
 * which a socket could be pointed elsewhere, so this takes the C library's place.
 */
int fetch_skip_connect(int fd, const struct sockaddr *address, socklen_t length) __asm__("connect");

int
fetch_skip_connect(int fd, const struct sockaddr *address, socklen_t length)
{
	return 0;
}

static void
configure(struct fetch *fetch, const char *url)
{
	const struct config_timeouts *timeouts = &view.ruleset->config.timeouts;

	SET(fetch, CURLOPT_PRIVATE, fetch);
	SET(fetch, CURLOPT_URL, url);
	SET(fetch, CURLOPT_PROTOCOLS_STR, "https");
	SET(fetch, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	SET(fetch, CURLOPT_USERAGENT, "nova-fetcher/" NOVA_VERSION);
	fetch_add_header(fetch, "Accept", SLICE("application/json, */*;q=0.1"));
	SET(fetch, CURLOPT_NOSIGNAL, 1L);
	SET(fetch, CURLOPT_CONNECTTIMEOUT_MS, (long)timeouts->handshake);
	SET(fetch, CURLOPT_TIMEOUT_MS, (long)timeouts->request_head);

	/* With a path, libcurl resolves no name. Nothing connects to it. */
	SET(fetch, CURLOPT_UNIX_SOCKET_PATH, "dialer");
	SET(fetch, CURLOPT_PROXY, "");
	SET(fetch, CURLOPT_OPENSOCKETFUNCTION, give_socket);
	SET(fetch, CURLOPT_OPENSOCKETDATA, fetch);
	SET(fetch, CURLOPT_SOCKOPTFUNCTION, say_connected);
	SET(fetch, CURLOPT_FRESH_CONNECT, 1L);
	SET(fetch, CURLOPT_FORBID_REUSE, 1L);

	SET(fetch, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	SET(fetch, CURLOPT_SSL_SESSIONID_CACHE, 0L);
	SET(fetch, CURLOPT_CAINFO, NULL);
	SET(fetch, CURLOPT_CAPATH, NULL);
	SET(fetch, CURLOPT_SSL_CTX_FUNCTION, library_set_roots);

	SET(fetch, CURLOPT_HEADERFUNCTION, take_head);
	SET(fetch, CURLOPT_HEADERDATA, fetch);
	SET(fetch, CURLOPT_WRITEFUNCTION, take_body);
	SET(fetch, CURLOPT_WRITEDATA, fetch);
}

void
fetch_set_body(struct fetch *fetch, const char *body)
{
	SET(fetch, CURLOPT_COPYPOSTFIELDS, body);
}

void
fetch_add_header(struct fetch *fetch, const char *name, struct slice value)
{
	char *line = curl_maprintf("%s: %.*s", name, (int)value.length, value.data);

	if (line == NULL || (fetch->headers = curl_slist_append(fetch->headers, line)) == NULL)
		log_fatal("out of memory");
	curl_free(line);
	SET(fetch, CURLOPT_HTTPHEADER, fetch->headers);
}

void
fetch_set_vault(struct fetch *fetch)
{
	SET(fetch, CURLOPT_PROTOCOLS_STR, "http,https");
	if (view.ruleset->vault_roots.length > 0)
		SET(fetch, CURLOPT_SSL_CTX_FUNCTION, library_set_vault_roots);
}

void
fetch_set_sink(struct fetch *fetch, int fd, size_t limit)
{
	fetch->sink = fd;
	fetch->body_limit = limit;
	SET(fetch, CURLOPT_PROTOCOLS_STR, "http,https");
}

void
fetch_set_bundle(struct fetch *fetch, int fd, size_t limit)
{
	const struct config *config = &view.ruleset->config;

	fetch_set_sink(fetch, fd, limit);
	SET(fetch, CURLOPT_TIMEOUT_MS, (long)(config->bundle.wait + config->timeouts.request_head));
	if (buffer_length(&view.ruleset->bundle.roots) > 0)
		SET(fetch, CURLOPT_SSL_CTX_FUNCTION, library_set_bundle_roots);
}

void
fetch_set_basic(struct fetch *fetch, const char *user, const char *password)
{
	SET(fetch, CURLOPT_USERNAME, user);
	SET(fetch, CURLOPT_PASSWORD, password);
}

static void
ask_dialer(const struct fetch *fetch)
{
	struct message request;

	message_start(&request, PEER_DIAL_FETCH);
	message_put_number(&request, fetch->tag);
	message_put_string(&request, fetch->host);
	message_put_number(&request, fetch->port);
	link_send(&dialer, &request);
}

static void
on_dial_deadline(evutil_socket_t fd, short events, void *argument)
{
	fail(argument, "the dialer did not answer");
}

struct fetch *
fetch_start(const struct policy_url *url, fetch_done *done, void *owner)
{
	static uint64_t last_tag;
	struct fetch *fetch = library_allocate(sizeof(*fetch));

	*fetch = (struct fetch){ .done = done,
		.owner = owner,
		.tag = ++last_tag,
		.port = url->port,
		.dial_deadline = child_timer(on_dial_deadline, fetch),
		.fd = -1,
		.body_limit = FETCH_BODY_MAX,
		.sink = -1,
		.easy = curl_easy_init() };
	if (fetch->easy == NULL || hash_put(&dialling, &fetch->tag, sizeof(fetch->tag), fetch) != 0)
		log_fatal("out of memory");
	snprintf(fetch->host, sizeof(fetch->host), "%s", url->host);
	configure(fetch, url->text);
	child_timer_set(
	    fetch->dial_deadline, view.ruleset->config.timeouts.connect + DIALER_MARGIN_MS);
	ask_dialer(fetch);
	return fetch;
}

static int
handle_dialled(struct link *link, struct message *message)
{
	struct dialled answer;
	const int error = dialled_read(message, &answer);
	struct fetch *fetch =
	    error == 0 ? hash_remove(&dialling, &answer.tag, sizeof(answer.tag)) : NULL;

	if (fetch == NULL) {
		close(answer.fd);
	} else if (answer.fd < 0) {
		fail(fetch, answer.cause);
	} else {
		evtimer_del(fetch->dial_deadline);
		fetch->fd = answer.fd;
		loop_add(fetch->easy);
	}
	return error;
}

int
fetch_attach_dialer(int fd)
{
	static const struct link_handler handlers[] = { { PEER_DIALLED, handle_dialled } };
	static const struct link_kind kind = { "the dialer", handlers, COUNT(handlers), NULL };
	const int error = link_open(&dialer, child.base, fd, &kind);

	HASH_FOREACH (entry, &dialling)
		ask_dialer(entry->value);
	return error;
}

void
fetch_init(void)
{
	loop_init(on_finished);
}
