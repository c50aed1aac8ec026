#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/http/http1.h"
#include "privsep/clock.h"
#include "privsep/slice.h"
#include "proxy/engine/control/acceptor.h"
#include "proxy/engine/control/exporter.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"

#define VISITORS_MAX 64 /* one more evicts the oldest, so idle ones cannot shut a scraper out */
#define VISIT_MS 10000
#define COLLECT_MS 1000
#define READ_STEP 4096

struct visitor {
	TAILQ_ENTRY(visitor) entry;
	int fd;
	struct event *readable, *writable;
	struct buffer input, output;
	uint32_t scanned;
	bool asked, head_only;
	uint64_t deadline;
	uint64_t serial,
	    collect_end; /* the serial is not 0 while the workers' samples are awaited */
};

static TAILQ_HEAD(, visitor) visitors = TAILQ_HEAD_INITIALIZER(visitors);
static size_t visitor_count;

static void
dismiss(struct visitor *visitor)
{
	event_free(visitor->readable);
	event_free(visitor->writable);
	close(visitor->fd);
	buffer_free(&visitor->input);
	buffer_free(&visitor->output);
	TAILQ_REMOVE(&visitors, visitor, entry);
	visitor_count--;
	free(visitor);
}

static void
respond(struct visitor *visitor, const char *status, struct slice body)
{
	buffer_printf(&visitor->output,
	    "HTTP/1.1 %s\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
	    "Content-Length: %zu\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
	    status, body.length);
	if (!visitor->head_only)
		buffer_append_slice(&visitor->output, body);
	event_add(visitor->writable, NULL);
}

static void
route(struct visitor *visitor, const struct http_head *head)
{
	visitor->head_only = slice_equal(head->method, SLICE("HEAD"));
	if (!visitor->head_only && !slice_equal(head->method, SLICE("GET"))) {
		respond(visitor, "405 Method Not Allowed", SLICE("only GET and HEAD\n"));
	} else if (slice_equal(head->path, SLICE("/metrics"))) {
		visitor->serial = metrics_collect();
		visitor->collect_end = clock_ms() + COLLECT_MS;
		engine_review_soon();
	} else if (!slice_equal(head->path, SLICE("/healthz"))) {
		respond(visitor, "404 Not Found", SLICE("try /metrics or /healthz\n"));
	} else if (engine_unready() != NULL) {
		respond(visitor, "503 Service Unavailable", SLICE("not ready\n"));
	} else {
		respond(visitor, "200 OK", SLICE("ok\n"));
	}
}

static void
take_request(struct visitor *visitor)
{
	static struct http_field fields[HTTP_FIELDS_MAX];
	const struct slice input = buffer_slice(&visitor->input);
	struct http_head head = { .fields = fields };
	struct http1_fault fault = { 0 };
	const int32_t length = http1_head_length(input, &visitor->scanned, &fault);

	visitor->asked = length != 0;
	if (length > 0 &&
	    http1_parse_request((struct slice){ input.data, (size_t)length }, &head, &fault) == 0)
		route(visitor, &head);
	else if (length != 0)
		respond(visitor,
		    fault.status == 431 ? "431 Request Header Fields Too Large" : "400 Bad Request",
		    slice_of(fault.reason));
}

/* Input is read to its end, since closing with some unread would reset the response away. */
static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	struct visitor *visitor = argument;
	char bytes[READ_STEP];
	const ssize_t count = recv(fd, bytes, sizeof(bytes), 0);
	const bool owed = visitor->serial != 0 || buffer_length(&visitor->output) > 0;

	if (count > 0 && !visitor->asked) {
		engine_require(buffer_append(&visitor->input, bytes, (size_t)count));
		take_request(visitor);
	} else if (count == 0 && owed) {
		event_del(visitor->readable);
	} else if (count == 0 || (count < 0 && errno != EAGAIN)) {
		dismiss(visitor);
	}
}

static void
on_writable(evutil_socket_t fd, short events, void *argument)
{
	struct visitor *visitor = argument;
	const struct slice output = buffer_slice(&visitor->output);
	const ssize_t count = send(fd, output.data, output.length, MSG_NOSIGNAL);

	if (count < 0 && errno != EAGAIN) {
		dismiss(visitor);
		return;
	}
	buffer_consume(&visitor->output, count > 0 ? (size_t)count : 0);
	if (buffer_length(&visitor->output) > 0) {
		event_add(visitor->writable, NULL);
	} else {
		shutdown(fd, SHUT_WR);
		event_add(visitor->readable, NULL);
	}
}

static void
on_accepted(int fd)
{
	struct visitor *visitor = engine_allocate(sizeof(*visitor));

	if (visitor_count == VISITORS_MAX)
		dismiss(TAILQ_FIRST(&visitors));
	visitor->fd = fd;
	visitor->readable = engine_event(fd, EV_READ | EV_PERSIST, on_readable, visitor);
	visitor->writable = engine_event(fd, EV_WRITE, on_writable, visitor);
	visitor->deadline = clock_ms() + VISIT_MS;
	TAILQ_INSERT_TAIL(&visitors, visitor, entry);
	visitor_count++;
	event_add(visitor->readable, NULL);
	engine_reached(visitor->deadline);
}

int
exporter_handle_listener(struct link *link, struct message *notice)
{
	static struct acceptor acceptor = { .accepted = on_accepted };

	return acceptor_start(&acceptor, notice);
}

void
exporter_review(void)
{
	struct buffer text = { 0 };

	for (struct visitor *each = TAILQ_FIRST(&visitors), *next; each != NULL; each = next) {
		next = TAILQ_NEXT(each, entry);
		if (engine_reached(each->deadline)) {
			dismiss(each);
		} else if (each->serial != 0 &&
		    (metrics_collected(each->serial) || engine_reached(each->collect_end))) {
			if (buffer_length(&text) == 0)
				metrics_render(&text);
			each->serial = 0;
			respond(each, text.failed ? "500 Internal Server Error" : "200 OK",
			    text.failed ? SLICE("too many series\n") : buffer_slice(&text));
		}
	}
	buffer_free(&text);
}

bool
exporter_is_busy(void)
{
	const struct visitor *each;

	TAILQ_FOREACH (each, &visitors, entry) {
		if (!each->asked || each->serial != 0 || buffer_length(&each->output) > 0)
			return true;
	}
	return false;
}
