#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "privsep/slice.h"
#include "proxy/child/peers.h"
#include "proxy/engine/control/metrics.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/fleet/director.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/stream.h"
#include "proxy/engine/policy/bundles.h"
#include "proxy/engine/publish.h"
#include "proxy/engine/runtime/conditions.h"
#include "proxy/engine/runtime/observer.h"
#include "proxy/engine/vpc/overlay.h"

#define SERIES_MAX 65536 /* of one metric */
#define LABEL_MAX 1024

static const struct family {
	const char *name, *type;
	const char *label; /* the name of the sample's own label */
	const char *help;
	const char *direction; /* another name for that label, or NULL */
} families[METRIC_COUNT] = {
	[METRIC_CONNECTIONS] = { "nova_connections_total", "counter", NULL,
	    .help = "Connections accepted." },
	[METRIC_CONNECTIONS_OPEN] = { "nova_connections_open", "gauge", NULL,
	    .help = "Connections that are open." },
	[METRIC_REQUESTS] = { "nova_requests_total", "counter", "verdict",
	    .help = "Decisions taken." },
	[METRIC_DENIALS] = { "nova_denials_total", "counter", "rule",
	    .help = "Denials, by rule; an empty rule is the default deny." },
	[METRIC_BYTES_IN] = { "nova_bytes_in_total", "counter", NULL,
	    .help = "Bytes carried towards the workload." },
	[METRIC_BYTES_OUT] = { "nova_bytes_out_total", "counter", NULL,
	    .help = "Bytes carried from the workload." },
	[METRIC_UPSTREAM_FAILURES] = { "nova_upstream_failures_total", "counter", NULL,
	    .help = "Allowed calls that failed upstream." },
	[METRIC_HANDSHAKE_FAILURES] = { "nova_handshake_failures_total", "counter", NULL,
	    .help = "TLS handshakes that failed or were refused." },
	[METRIC_CAPPED] = { "nova_capped_total", "counter", NULL,
	    .help = "Connections and streams refused at a pod's cap." },
	[METRIC_HANDSHAKES_OPEN] = { "nova_handshakes_open", "gauge", NULL,
	    .help = "TLS handshakes in flight." },
	[METRIC_AUDIT_LOST] = { "nova_audit_lost_total", "counter", NULL,
	    .help = "Audit lines that could not be written." },
	[METRIC_SYSCALL_DENIALS] = { "nova_syscall_denials_total", "counter", "syscall",
	    .help = "System calls that were refused." },
	[METRIC_SYSCALL_QUESTIONS] = { "nova_syscall_questions_total", "counter", "verdict",
	    .help = "Decisions on calls of the notify tier." },
	[METRIC_FINDINGS] = { "nova_findings_total", "counter", "policy",
	    .help = "Acts that a runtime policy reported.", .direction = "behavior" },
	[METRIC_FILTER_ERRORS] = { "nova_monitor_filter_errors_total", "counter", "expression",
	    .help = "Filters that failed, and so let a finding through.", .direction = "policy" },
};

/* Each metric's values, by their labels as they are printed. */
static struct hash series[METRIC_COUNT];
static uint64_t samples_dropped, collect_serial, observer_serial;
static uint64_t fetches[FETCH_FEED + 1][2]; /* those that failed, then the rest */

static struct source {
	struct hash gauges; /* its share of each, by the address of the sum */
	uint64_t asked, collected;
} sources[PUBLISH_WORKERS_MAX + 1];

void
metrics_append_label(struct buffer *labels, const char *name, struct slice value)
{
	buffer_printf(labels, "%s%s=\"", buffer_length(labels) > 0 ? "," : "", name);
	for (size_t i = 0; i < value.length; i++) {
		const char byte = value.data[i];

		if (byte == '\n')
			buffer_append_slice(labels, SLICE("\\n"));
		else if (byte == '\\' || byte == '"')
			buffer_printf(labels, "\\%c", byte);
		else
			buffer_append(labels, (uint8_t)byte < ' ' ? "?" : &byte, 1);
	}
	buffer_append_slice(labels, SLICE("\""));
}

/* The key's number, which starts at 0, or NULL if the table is full. */
static uint64_t *
number_of(struct hash *hash, const void *key, size_t length, size_t limit)
{
	uint64_t *number = hash_get(hash, key, length);

	if (number == NULL && hash->count < limit) {
		number = engine_allocate(sizeof(*number));
		engine_require(hash_put(hash, key, length, number));
	}
	return number;
}

static void
record(uint32_t worker, uint32_t metric, struct slice labels, uint64_t value)
{
	uint64_t *sum = number_of(&series[metric], labels.data, labels.length, SERIES_MAX);

	if (sum == NULL) {
		samples_dropped++;
		return;
	}
	*sum += value;
	if (strcmp(families[metric].type, "gauge") == 0) {
		uint64_t *share = number_of(&sources[worker].gauges, &sum, sizeof(sum), SIZE_MAX);

		*sum -= *share;
		*share = value;
	}
}

int
metrics_take_sample(uint32_t worker, struct message *message)
{
	const char *names[] = { "tenant", "workload", "direction" };
	struct slice values[COUNT(names) + 1];
	struct buffer labels = { 0 };
	uint32_t metric;
	uint64_t value;
	size_t length = 0;

	message_get_u32(message, &metric);
	for (size_t i = 0; i < COUNT(values); length += values[i++].length)
		message_get_bytes(message, &values[i]);
	message_get_u64(message, &value);
	if (message_end(message) != 0 || metric >= METRIC_COUNT)
		return -EBADMSG;
	if (length > LABEL_MAX) {
		samples_dropped++;
		return 0;
	}
	if (families[metric].direction != NULL)
		names[2] = families[metric].direction;
	for (size_t i = 0; i < COUNT(names); i++) {
		if (values[i].length > 0)
			metrics_append_label(&labels, names[i], values[i]);
	}
	if (families[metric].label != NULL)
		metrics_append_label(&labels, families[metric].label, values[COUNT(names)]);
	engine_require(labels.failed ? -ENOMEM : 0);
	record(worker, metric, buffer_slice(&labels), value);
	buffer_free(&labels);
	return 0;
}

void
metrics_forget_worker(uint32_t worker)
{
	struct source *source = &sources[worker];

	HASH_FOREACH (entry, &source->gauges) {
		uint64_t *sum;

		memcpy(&sum, entry->key, sizeof(sum));
		*sum -= *(const uint64_t *)entry->value;
	}
	hash_free(&source->gauges, free);
	*source = (struct source){ 0 };
}

uint64_t
metrics_collect(void)
{
	collect_serial++;
	observer_serial = observer_collect();
	for (uint32_t worker = METRICS_SYSCALLS; worker <= publish_last_worker(); worker++) {
		struct link *link =
		    publish_link(worker == METRICS_SYSCALLS ? ROLE_SYSCALLS : ROLE_WORKER, worker);
		struct message message;

		if (!link_is_open(link) || link->channel.queued > 0)
			continue;
		message_start(&message, PEER_COLLECT);
		message_put_number(&message, collect_serial);
		if (link_send(link, &message) == 0)
			sources[worker].asked = collect_serial;
	}
	return collect_serial;
}

int
metrics_take_collected(uint32_t worker, struct message *message)
{
	message_get_u64(message, &sources[worker].collected);
	engine_review_soon();
	return message_end(message);
}

int
metrics_take_fetched(struct message *message)
{
	uint32_t kind;
	bool succeeded;

	message_get_u32(message, &kind);
	message_get_bool(message, &succeeded);
	if (message_end(message) != 0 || kind >= COUNT(fetches))
		return -EBADMSG;
	fetches[kind][succeeded]++;
	return 0;
}

bool
metrics_collected(uint64_t serial)
{
	for (uint32_t worker = METRICS_SYSCALLS; worker <= publish_last_worker(); worker++) {
		if (sources[worker].asked >= serial && sources[worker].collected < serial)
			return false;
	}
	return observer_has_answered(observer_serial);
}

void
metrics_render_head(struct buffer *text, const char *name, const char *type, const char *help)
{
	buffer_printf(text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void
render_fetches(struct buffer *text)
{
	static const char *const kinds[] = {
		[FETCH_TOKEN] = "token",
		[FETCH_KEYS] = "jwks",
		[FETCH_VAULT] = "vault",
		[FETCH_BUNDLE] = "bundle",
		[FETCH_FEED] = "http_get",
	};
	static const char *const results[] = { "failed", "ok" };

	metrics_render_head(
	    text, "nova_fetches_total", "counter", "The fetcher's calls, by kind and result.");
	for (size_t kind = 0; kind < COUNT(kinds); kind++) {
		for (size_t result = 0; result < COUNT(results); result++)
			buffer_printf(text,
			    "nova_fetches_total{kind=\"%s\",result=\"%s\"} %" PRIu64 "\n",
			    kinds[kind], results[result], fetches[kind][result]);
	}
}

static void
render_node(struct buffer *text)
{
	static const char *const roles[] = { ROLE_NAMES };
	size_t counts[ENDPOINT_DRAINING + 1], elders = 0;

	pods_count(counts);
	metrics_render_head(text, "nova_endpoints", "gauge", "Pods on this node, by state.");
	for (enum endpoint_state state = 0; state <= ENDPOINT_DRAINING; state++)
		buffer_printf(text, "nova_endpoints{state=\"%s\"} %zu\n", pod_state_name(state),
		    counts[state]);
	metrics_render_head(text, "nova_reloads_total", "counter", "Reloads, by result.");
	buffer_printf(text, "nova_reloads_total{result=\"applied\"} %" PRIu64 "\n", engine.reloads);
	buffer_printf(
	    text, "nova_reloads_total{result=\"refused\"} %" PRIu64 "\n", engine.reloads_refused);
	metrics_render_head(text, "nova_upgrades_total", "counter", "Upgrades in place.");
	buffer_printf(text, "nova_upgrades_total %" PRIu64 "\n", engine.upgrades);
	for (uint32_t number = WORKERS_MAX + 1; number <= publish_last_worker(); number++)
		elders += publish_elder_index(number) != 0;
	metrics_render_head(
	    text, "nova_old_workers", "gauge", "Workers still draining after an upgrade.");
	buffer_printf(text, "nova_old_workers %zu\n", elders);
	metrics_render_head(
	    text, "nova_child_restarts_total", "counter", "Children that died, by role.");
	for (size_t role = ROLE_ENGINE; role < ROLE_COUNT; role++)
		buffer_printf(text, "nova_child_restarts_total{role=\"%s\"} %" PRIu64 "\n",
		    roles[role], engine.deaths[role]);
	metrics_render_head(text, "nova_samples_dropped_total", "counter",
	    "Samples past the limits on series and labels.");
	buffer_printf(text, "nova_samples_dropped_total %" PRIu64 "\n", samples_dropped);
	if (engine.ruleset->config.endpoint_stream[0] != '\0') {
		metrics_render_head(
		    text, "nova_endpoint_stream_up", "gauge", "Whether the agent is heard.");
		buffer_printf(text, "nova_endpoint_stream_up %d\n", stream_is_up());
	}
	metrics_render_head(text, "nova_ready", "gauge", "Whether the node is ready.");
	buffer_printf(text, "nova_ready %d\n", engine_unready() == NULL);
	metrics_render_head(text, "nova_build_info", "gauge", "The version of novad.");
	buffer_printf(text, "nova_build_info{version=\"" NOVA_VERSION "\"} 1\n");
}

void
metrics_render(struct buffer *text)
{
	/* Shown from the start, so that an alert on it has something to watch. */
	record(0, METRIC_AUDIT_LOST, SLICE(""), 0);
	for (size_t metric = 0; metric < METRIC_COUNT; metric++) {
		const struct family *family = &families[metric];

		metrics_render_head(text, family->name, family->type, family->help);
		HASH_FOREACH (entry, &series[metric]) {
			buffer_printf(text, "%s%s%.*s%s %" PRIu64 "\n", family->name,
			    entry->length > 0 ? "{" : "", (int)entry->length, entry->key,
			    entry->length > 0 ? "}" : "", *(const uint64_t *)entry->value);
		}
	}
	render_fetches(text);
	director_render_metrics(text);
	overlays_render_metrics(text);
	bundles_render_metrics(text);
	confine_render_metrics(text);
	conditions_render_metrics(text);
	observer_render_metrics(text);
	render_node(text);
}
