#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/http/http1.h"
#include "conf/http/syntax.h"
#include "conf/policy/range.h"
#include "privsep/base64.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/dialer/password.h"
#include "proxy/dialer/race.h"
#include "proxy/dialer/tunnel.h"

#define READ_STEP 2048
#define INTERIM_MAX 8
#define REASON_SIZE 256
#define REQUEST_MAX 8192 /* with the longest host, user and password */
#define WARNING_EVERY_MS 10000

struct tunnel {
	struct dial *dial;
	const char *name; /* or NULL, to ask for the addresses */
	struct address_list targets;
	size_t turn; /* among the targets */
	uint16_t port;

	uint64_t generation; /* of the settings with which this try began */
	struct resolver_waiter waiter;
	struct race *race;
	struct event *event; /* the timer that begins a try; then, on the socket */
	int fd;
	struct buffer head;
	uint32_t scanned, interims;
};

static uint64_t generation;

static void begin_try(struct tunnel *tunnel);

static const struct config_proxy *
settings(void)
{
	return &view.ruleset->config.upstream_proxy;
}

void
tunnel_configure(void)
{
	generation++;
	password_forget();
}

static bool
is_within(const char *host, const char *domain)
{
	const size_t length = strlen(host), tail = strlen(domain);

	return tail > 0 && length >= tail && strcmp(host + length - tail, domain) == 0 &&
	    (length == tail || host[length - tail - 1] == '.');
}

bool
tunnel_covers(const char *host)
{
	const struct config_proxy *proxy = settings();

	for (uint32_t i = 0; i < proxy->bypass_count; i++) {
		if (is_within(host, proxy->bypass[i].name))
			return false;
	}
	return proxy->host[0] != '\0' && strcmp(host, "localhost") != 0;
}

static bool
is_loopback(const struct address *address)
{
	static const struct address ipv6 = { { [15] = 1 } };

	return address_is_ipv4(address) ? address->bytes[12] == IN_LOOPBACKNET
	                                : address_equal(address, &ipv6);
}

bool
tunnel_bypasses(const struct endpoint *caller, const struct address *address, bool by_name)
{
	const struct config_proxy *proxy = settings();

	for (uint32_t i = 0; i < proxy->bypass_count; i++) {
		if (proxy->bypass[i].name[0] == '\0' &&
		    prefix_contains(&proxy->bypass[i].prefix, address))
			return true;
	}
	/* To the proxy, a VPC's address would mean some host of its own network. */
	if (caller != NULL && caller->network != 0)
		return range_kind_of(address) != RANGE_PUBLIC;
	/* The proxy would take a loopback address for its own. */
	return prefix_contains(&view.ruleset->config.subnet, address) ||
	    (!by_name && is_loopback(address));
}

/* For faults that are the operator's to mend, and that every call will meet. */
static void PRINTF_LIKE(3, 4)
    fail_loudly(const struct tunnel *tunnel, enum dial_result result, const char *format, ...)
{
	static uint64_t quiet_until;
	char reason[REASON_SIZE];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(reason, sizeof(reason), format, arguments);
	va_end(arguments);
	if (clock_ms() >= quiet_until) {
		log_warn("%s", reason);
		quiet_until = clock_ms() + WARNING_EVERY_MS;
	}
	dial_fail(tunnel->dial, result, reason);
}

static void
end_try(struct tunnel *tunnel)
{
	resolver_cancel(&tunnel->waiter);
	race_free(tunnel->race);
	if (tunnel->event != NULL)
		event_free(tunnel->event);
	if (tunnel->fd >= 0)
		close(tunnel->fd);
	buffer_free(&tunnel->head);
	tunnel->race = NULL;
	tunnel->event = NULL;
	tunnel->fd = -1;
	tunnel->interims = 0;
}

/* Is there a challenge, but none for Basic? */
static bool
lacks_basic(const struct http_head *head)
{
	bool challenged = false;

	for (size_t i = 0; i < head->field_count; i++) {
		struct slice rest = head->fields[i].value, challenge, scheme;

		if (!slice_equal_folded(head->fields[i].name, SLICE("Proxy-Authenticate")))
			continue;
		challenged = true;
		while (rest.length > 0) {
			syntax_cut(&rest, ',', &challenge);
			challenge = syntax_trim(challenge);
			syntax_cut(&challenge, ' ', &scheme);
			if (slice_equal_folded(scheme, SLICE("Basic")))
				return false;
		}
	}
	return challenged;
}

static const char *
explain_challenge(const struct http_head *head)
{
	if (lacks_basic(head))
		return "does not offer Basic authentication, the only kind that novad speaks";
	if (settings()->user[0] == '\0')
		return "wants a user and a password, and upstream_proxy has no user";
	return "refused the user and password";
}

/* Of all that the proxy says, only the status is repeated: the rest could quote the password. */
static void
take_answer(struct tunnel *tunnel, const struct http_head *head)
{
	char reason[REASON_SIZE];

	if (head->status >= 200 && head->status < 300) {
		dial_finish(tunnel->dial,
		    &(struct dial_answer){ .result = DIAL_DONE,
		        .address = tunnel->targets.addresses[tunnel->turn],
		        .fd = tunnel->fd });
	} else if (head->status == 407 || head->status == 401) {
		/* tinyproxy answers a wrong password with 401. */
		password_forget();
		fail_loudly(tunnel, DIAL_FAILED, "the upstream proxy %s (%u)",
		    explain_challenge(head), head->status);
	} else if (head->status >= 500 && ++tunnel->turn < tunnel->targets.count) {
		end_try(tunnel);
		begin_try(tunnel);
	} else {
		snprintf(reason, sizeof(reason), "the upstream proxy %s (%u)",
		    head->status >= 500 ? "could not connect" : "refused the tunnel", head->status);
		dial_fail(tunnel->dial, head->status == 504 ? DIAL_TIMED_OUT : DIAL_FAILED, reason);
	}
}

/* Takes bytes up to the end of a head, and none after it. Returns as http1_head_length() does. */
static int32_t
read_head(struct tunnel *tunnel, struct http1_fault *fault)
{
	const size_t before = buffer_length(&tunnel->head);
	char bytes[READ_STEP];
	const ssize_t seen = recv(tunnel->fd, bytes, sizeof(bytes), MSG_PEEK);

	if (seen < 0 && errno == EAGAIN)
		return 0;
	fault->reason = "it closed the connection";
	if (seen <= 0)
		return -1;
	if (buffer_append(&tunnel->head, bytes, (size_t)seen) != 0)
		log_fatal("out of memory");
	const int32_t length =
	    http1_head_length(buffer_slice(&tunnel->head), &tunnel->scanned, fault);
	const ssize_t wanted = length > 0 ? length - (ssize_t)before : seen;
	return recv(tunnel->fd, bytes, (size_t)wanted, 0) == wanted ? length : -1;
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	struct tunnel *tunnel = argument;
	struct http_head head = { .fields = fields };
	struct http1_fault fault;
	const int32_t length = read_head(tunnel, &fault);

	if (length == 0)
		return;
	const struct slice bytes = { buffer_slice(&tunnel->head).data, (size_t)length };
	/* As after HEAD, no field of the answer can give it a body. */
	if (length < 0 || http1_parse_response(bytes, true, &head, &fault) != 0)
		fail_loudly(
		    tunnel, DIAL_FAILED, "bad answer from the upstream proxy: %s", fault.reason);
	else if (head.status < 200 && head.status != 101 && ++tunnel->interims <= INTERIM_MAX)
		buffer_free(&tunnel->head);
	else
		take_answer(tunnel, &head);
}

static void
wipe(struct buffer *buffer)
{
	if (buffer->storage != NULL)
		explicit_bzero(buffer->storage, buffer->capacity);
	buffer_free(buffer);
}

static void
append_credentials(struct buffer *request, struct slice password)
{
	struct buffer pair = { 0 };

	/* A buffer that grew would leave a copy behind. */
	buffer_reserve(request, REQUEST_MAX);
	buffer_reserve(&pair, REQUEST_MAX);
	buffer_printf(&pair, "%s:", settings()->user);
	buffer_append_slice(&pair, password);
	buffer_printf(request, "Proxy-Authorization: Basic ");
	base64_encode(request, buffer_slice(&pair));
	buffer_printf(request, "\r\n");
	request->failed |= pair.failed;
	wipe(&pair);
}

/* A new socket has room for all of it. */
static int
send_request(const struct tunnel *tunnel, struct slice password)
{
	char target[HOST_SIZE + ADDRESS_TEXT_SIZE];
	struct buffer request = { 0 };

	if (tunnel->name != NULL)
		snprintf(target, sizeof(target), "%s:%u", tunnel->name, tunnel->port);
	else
		address_format_port(&tunnel->targets.addresses[tunnel->turn], tunnel->port, target);
	buffer_printf(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
	if (password.length > 0)
		append_credentials(&request, password);
	if (buffer_printf(&request, "\r\n") != 0 || request.failed)
		log_fatal("out of memory");
	const struct slice bytes = buffer_slice(&request);
	const ssize_t count = send(tunnel->fd, bytes.data, bytes.length, MSG_NOSIGNAL);
	const int error = count < 0 ? -errno : 0;
	wipe(&request);
	return error == 0 && (size_t)count < bytes.length ? -ENOBUFS : error;
}

static int
start_conversation(struct tunnel *tunnel, int fd, struct slice password)
{
	const int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return -errno;
	end_try(tunnel);
	tunnel->fd = copy;
	tunnel->event = event_new(child.base, copy, EV_READ | EV_PERSIST, on_readable, tunnel);
	if (tunnel->event == NULL || event_add(tunnel->event, NULL) != 0)
		return -ENOMEM;
	tunnel->dial->overdue = "the upstream proxy did not answer within the connect timeout";
	return send_request(tunnel, password);
}

static void
on_connected(void *owner, const struct dial_answer *answer)
{
	struct tunnel *tunnel = owner;
	struct slice password = SLICE("");

	/* After a reload, the password may be another proxy's. */
	if (tunnel->generation != generation && settings()->host[0] != '\0') {
		end_try(tunnel);
		begin_try(tunnel);
		return;
	}
	if (answer->result != DIAL_DONE) {
		fail_loudly(tunnel, answer->result, "no connection to the upstream proxy: %s",
		    answer->reason);
		return;
	}
	const char *fault = settings()->user[0] != '\0' ? password_get(&password) : NULL;
	if (fault != NULL) {
		fail_loudly(tunnel, DIAL_FAILED,
		    "cannot use the password file upstream_proxy in secrets_dir: %s", fault);
		return;
	}
	const int error = start_conversation(tunnel, answer->fd, password);
	if (error != 0)
		fail_loudly(tunnel, dial_result_of(error), "cannot ask the upstream proxy: %s",
		    strerror(-error));
}

/*
 * The operator named the proxy, so its address needs no rule. But in a VPC a tenant may have any
 * private address, and would be sent the password.
 */
static void
on_resolved(struct resolver_waiter *waiter, int error, const struct address_list *list)
{
	struct tunnel *tunnel = CONTAINER_OF(waiter, struct tunnel, waiter);
	const struct endpoint *caller = table_find(&view.table, tunnel->dial->id);
	const bool in_vpc = caller != NULL && caller->network != 0;
	struct address_list usable = { .count = 0 };

	for (size_t i = 0; i < list->count; i++) {
		if (in_vpc ? range_kind_of(&list->addresses[i]) == RANGE_PUBLIC
		           : policy_address_usable(&list->addresses[i]))
			usable.addresses[usable.count++] = list->addresses[i];
	}
	if (usable.count > 0)
		tunnel->race =
		    race_start(tunnel->dial, &usable, settings()->port, on_connected, tunnel);
	else if (error == 0 && in_vpc)
		fail_loudly(tunnel, DIAL_FAILED,
		    "a pod in a VPC reaches the upstream proxy only at a public address");
	else if (error == 0)
		fail_loudly(tunnel, DIAL_FAILED,
		    "the upstream proxy's address is link-local, multicast or unspecified");
	else
		fail_loudly(tunnel, DIAL_FAILED,
		    "the upstream proxy's name %s; give its full name, or add it to dns.hosts",
		    error == -ENOENT ? "has no address" : "could not be resolved");
}

static void
on_try(evutil_socket_t fd, short events, void *argument)
{
	struct tunnel *tunnel = argument;
	struct address_list literal = { .count = 1 };

	tunnel->generation = generation;
	if (address_parse(slice_of(settings()->host), &literal.addresses[0]) == 0)
		on_resolved(&tunnel->waiter, 0, &literal);
	else
		resolver_ask(&tunnel->waiter, settings()->host, true);
}

static void
begin_try(struct tunnel *tunnel)
{
	tunnel->dial->overdue = "no connection to the upstream proxy within the connect timeout";
	tunnel->event = child_timer(on_try, tunnel);
	child_timer_set(tunnel->event, 0);
}

struct tunnel *
tunnel_start(struct dial *dial, const struct address_list *list, uint16_t port)
{
	struct tunnel *tunnel = malloc(sizeof(*tunnel));

	if (tunnel == NULL)
		log_fatal("out of memory");
	*tunnel = (struct tunnel){
		.dial = dial, .targets = *list, .port = port, .waiter.done = on_resolved, .fd = -1
	};
	begin_try(tunnel);
	return tunnel;
}

struct tunnel *
tunnel_start_named(struct dial *dial, const char *host, const struct address *known, uint16_t port)
{
	struct tunnel *tunnel = tunnel_start(dial, &(struct address_list){ { *known }, 1 }, port);

	tunnel->name = host;
	return tunnel;
}

void
tunnel_free(struct tunnel *tunnel)
{
	if (tunnel == NULL)
		return;
	end_try(tunnel);
	free(tunnel);
}
