#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"
#include "proxy/child/child.h"
#include "proxy/worker/audit.h"
#include "proxy/worker/caller.h"

#define BATCH_BYTES 16384
#define BATCH_MS 100
#define TEXT_MAX 8192 /* of a method or a path; the line says when one was cut */

static int log_fd = -1;
static struct buffer batch;
static uint64_t batch_lines;
static struct event *timer;
static uint64_t lost_lines;  /* since the last write that lost none */
static bool line_unfinished; /* a write left part of a line in the file */

static void
on_timer(evutil_socket_t fd, short events, void *argument)
{
	audit_flush();
}

void
audit_init(void)
{
	timer = child_timer(on_timer, NULL);
}

void
audit_open(int fd)
{
	if (log_fd >= 0) {
		audit_flush();
		close(log_fd);
	}
	log_fd = fd;
}

static uint64_t
count_lines(struct slice text)
{
	uint64_t count = 0;

	for (size_t i = 0; i < text.length; i++)
		count += text.data[i] == '\n';
	return count;
}

/* Returns how many of the batch's lines did not reach the file. */
static uint64_t
write_batch(void)
{
	struct slice left = buffer_slice(&batch);

	errno = ENOMEM;
	if (batch.failed || (line_unfinished && write(log_fd, "\n", 1) != 1))
		return batch_lines;
	line_unfinished = false;
	while (left.length > 0) {
		const ssize_t count = write(log_fd, left.data, left.length);

		if (count <= 0)
			break;
		line_unfinished = left.data[count - 1] != '\n';
		left = slice_after(left, (size_t)count);
	}
	return count_lines(left);
}

void
audit_flush(void)
{
	if (batch_lines == 0)
		return;
	const uint64_t lost = write_batch();
	if (lost > 0 && lost_lines == 0)
		log_warn("cannot write the audit log: %s; lost lines are counted in the metrics",
		    strerrordesc_np(errno));
	else if (lost == 0 && lost_lines > 0)
		log_info("the audit log can be written again; lines lost: %" PRIu64, lost_lines);
	lost_lines = lost > 0 ? lost_lines + lost : 0;
	counters_audit_lost += lost;
	batch_lines = 0;
	/* It keeps its block: taking any from the pool would in time make all of them resident. */
	batch = (struct buffer){ .storage = batch.storage, .capacity = batch.capacity };
	event_del(timer);
}

static void
put(struct slice literal)
{
	buffer_append_slice(&batch, literal);
}

static void
put_text(struct slice key, struct slice text)
{
	put(key);
	text.length = text.length < TEXT_MAX ? text.length : TEXT_MAX;
	text_append_json(&batch, text);
}

static void
put_number(struct slice key, uint64_t value)
{
	put(key);
	text_append_number(&batch, value);
}

static void
put_time(void)
{
	static char text[] = "0000-00-00T00:00:00.000Z";
	static time_t second;
	struct timespec now;
	struct tm parts;

	clock_gettime(CLOCK_REALTIME, &now);
	if (now.tv_sec != second && gmtime_r(&now.tv_sec, &parts) != NULL) {
		strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts);
		text[19] = '.';
		second = now.tv_sec;
	}
	text[20] = (char)('0' + now.tv_nsec / 100000000);
	text[21] = (char)('0' + now.tv_nsec / 10000000 % 10);
	text[22] = (char)('0' + now.tv_nsec / 1000000 % 10);
	put(SLICE("{\"time\":\""));
	put((struct slice){ text, sizeof(text) - 1 });
}

/* A host that reached this far has no character that JSON would escape. */
static void
put_destination(const char *host, uint16_t port)
{
	const bool brackets = port != 0 && strchr(host, ':') != NULL;

	put(brackets ? SLICE(",\"dest\":\"[") : SLICE(",\"dest\":\""));
	put(slice_of(host));
	if (host[0] != '\0' && port != 0)
		put_number(brackets ? SLICE("]:") : SLICE(":"), port);
	put(SLICE("\""));
}

void
audit_write_line(const struct audit_line *line)
{
	put_time();
	put(line->direction == EGRESS ? SLICE("\",\"direction\":\"egress\"")
	                              : SLICE("\",\"direction\":\"ingress\""));
	put(buffer_slice(&line->pod->audit_fields));
	put_text(SLICE(",\"peer\":"), slice_of(line->peer != NULL ? line->peer : ""));
	put_text(SLICE(",\"src_ip\":"), slice_of(line->source));
	put_destination(line->host, line->port);
	if (line->protocol == NULL)
		put(SLICE(",\"protocol\":\"tcp\""));
	else
		put_text(SLICE(",\"protocol\":"), slice_of(line->protocol));
	put_text(SLICE(",\"method\":"), line->method);
	put_text(SLICE(",\"path\":"), line->path);
	put_text(SLICE(",\"rule\":"), slice_of(line->rule));
	put_text(SLICE(",\"verdict\":"), slice_of(policy_verdict_name(line->verdict)));
	put_text(SLICE(",\"reason\":"), slice_of(line->reason));
	put_number(SLICE(",\"status\":"), line->status);
	put_number(SLICE(",\"bytes_in\":"), line->bytes_in);
	put_number(SLICE(",\"bytes_out\":"), line->bytes_out);
	put_number(SLICE(",\"duration_ms\":"), task_now - line->started);
	if (line->error != NULL)
		put_text(SLICE(",\"error\":"), slice_of(line->error));
	if (line->hint != NULL)
		put_text(SLICE(",\"hint\":"), slice_of(line->hint));
	if (line->dropped > 0)
		put_number(SLICE(",\"dropped\":"), line->dropped);
	if (line->omitted > 0)
		put_number(SLICE(",\"omitted\":"), line->omitted);
	if (line->method.length > TEXT_MAX || line->path.length > TEXT_MAX)
		put(SLICE(",\"truncated\":true"));
	put(line->open ? SLICE(",\"open\":true}\n") : SLICE("}\n"));

	if (batch_lines++ == 0)
		child_timer_set(timer, BATCH_MS);
	if (buffer_length(&batch) >= BATCH_BYTES)
		audit_flush();
}

void
audit_write(const struct exchange *exchange, bool open)
{
	const struct caller *caller = exchange->caller;
	const bool egress = caller->direction == EGRESS;
	const struct audit_line line = {
		.pod = caller->pod,
		.direction = caller->direction,
		.peer = egress ? exchange->callee : exchange_peer(exchange),
		.source = egress ? caller->pod->address_text : caller->arrival->source_text,
		.host = egress ? exchange->destination.host : caller->pod->address_text,
		.port = egress ? exchange->dialled_port : caller->arrival->port,
		.method = exchange->request.method,
		.path = exchange->request.path,
		.rule = exchange->rule,
		.reason = exchange->reason,
		.verdict = exchange->verdict,
		.status = exchange->status,
		.bytes_in = egress ? exchange->response_bytes : exchange->request_bytes,
		.bytes_out = egress ? exchange->request_bytes : exchange->response_bytes,
		.started = exchange->started,
		.error = exchange->error,
		.open = open,
	};

	audit_write_line(&line);
}
