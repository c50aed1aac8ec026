/*
 * drive CGROUP PINS: the loader's half for the wire, with no node around it, so that tests see each
 * record as the kernel wrote it. It answers each line of stdin with one of JSON.
 *
 *   apply FILE          puts the plan of t/x in force -> "" or the fault
 *   drain               -> the observations since the last time, and all the losses
 *   stream|datagram HEX -> what the supervisor's classifier makes of those bytes
 *   denies ADDRESS      -> the supervisor's verdict under the last plan
 */
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <jansson.h>

#include "conf/policy/read.h"
#include "conf/runtime/evaluate.h"
#include "privsep/bpf/wire.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/protocol/classify.h"

#define RING_SIZE (1 << 20)
#define POD 7

static struct loader loader;
static struct policy *policy;
static struct runtime_set *set;
static const struct runtime_rules *rules;
static json_t *seen;

static json_t *
apply(const struct wire_pod *pod, const char *path)
{
	const int fd = open(path, O_RDONLY | O_CLOEXEC);
	struct runtime_program *program = NULL;
	struct report report = { 0 };
	struct buffer text = { 0 };

	if (fd < 0 || file_read(fd, POLICY_FILE_MAX, &text) != 0)
		errx(1, "cannot read %s", path);
	close(fd);
	const struct policy_file file = { path, buffer_slice(&text) };

	runtime_set_free(set);
	policy_free(policy);
	if (policy_read(&(struct policy_source){ .files = &file, .count = 1 }, &policy, &report) !=
	        0 ||
	    runtime_compile(policy, NULL, &program, &report) != 0)
		errx(1, "%.900s", buffer_slice(&report.lines).data);
	runtime_evaluate_all(program, NULL);
	set = runtime_program_set(program);
	runtime_program_free(program);
	report_free(&report);
	buffer_free(&text);
	if ((rules = runtime_rules_for(set, policy_find_workload(policy, "t", "x"))) == NULL)
		errx(1, "no policy selects t/x");
	return json_string(wire_apply(&loader, pod, &rules->plan) == 0 ? "" : loader.fault);
}

static int
take_record(void *context, void *record, size_t size)
{
	const struct observation *head = record;
	const char *target = (const char *)(head + 1);
	char text[ADDRESS_TEXT_SIZE];
	struct address address;

	if (size != sizeof(*head) + head->target_length + head->detail_length || head->pod != POD)
		errx(1, "a record is malformed");
	memcpy(&address, head->address, sizeof(address));
	return json_array_append_new(seen,
	    json_pack("{ss ss% ss% ss si si ss sb ss}", "behavior",
	        runtime_behavior_name(head->behavior), "target", target,
	        (size_t)head->target_length, "detail", target + head->target_length,
	        (size_t)head->detail_length, "address", address_format(&address, text), "port",
	        head->port, "transport", head->transport, "protocol",
	        runtime_class_name(head->flow_class), "denied",
	        (head->flags & OBSERVATION_DENIED) != 0, "command", head->command));
}

static json_t *
drain(struct ring_buffer *ring)
{
	const uint32_t only = 0;
	struct losses losses;
	json_int_t lost = 0;

	seen = json_array();
	if (ring_buffer__consume(ring) < 0 ||
	    bpf_map_lookup_elem(loader.losses, &only, &losses) != 0)
		errx(1, "cannot read the ring");
	for (size_t probe = 0; probe < PROBES; probe++) {
		for (size_t loss = 0; loss < LOSSES; loss++)
			lost += (json_int_t)losses.counts[probe][loss];
	}
	return json_pack("{so sI}", "seen", seen, "lost", lost);
}

static json_t *
classify(bool stream, char *hex)
{
	const struct slice bytes = { hex, strlen(hex) / 2 };
	struct classification result = { 0 };

	for (size_t i = 0; i < bytes.length; i++)
		hex[i] = (char)strtoul((char[]){ hex[2 * i], hex[2 * i + 1], '\0' }, NULL, 16);
	if (!stream)
		result.flow_class = classify_datagram(bytes, FLOW_UNCLASSIFIED);
	else if (!classify_stream(bytes, &result))
		return json_null();
	return json_pack("[ss]", runtime_class_name(result.flow_class), result.alpn);
}

static json_t *
denies(const char *text)
{
	struct address address;
	const struct runtime_act act = {
		.behavior = BEHAVIOR_NETWORK, .text = SLICE(""), .address = &address
	};

	if (address_parse(slice_of(text), &address) != 0)
		errx(1, "%s is no address", text);
	return json_boolean(marks_deny(runtime_marks(rules, &act)));
}

static json_t *
answer(const struct wire_pod *pod, struct ring_buffer *ring, char *line)
{
	const char *verb = strsep(&line, " ");

	if (line == NULL)
		return drain(ring);
	if (strcmp(verb, "apply") == 0)
		return apply(pod, line);
	return strcmp(verb, "denies") == 0 ? denies(line)
	                                   : classify(strcmp(verb, "stream") == 0, line);
}

int
main(int count, char **arguments)
{
	char *line = NULL;
	size_t size = 0;

	if (count != 3)
		errx(2, "usage: drive CGROUP PINS");
	const struct wire_pod pod = { POD, open(arguments[1], O_RDONLY | O_CLOEXEC), arguments[2] };

	log_init("drive", true);
	if (loader_open(&loader, false, RING_SIZE) != 0)
		errx(1, "%s", loader.fault);
	struct ring_buffer *ring = ring_buffer__new(loader.ring, take_record, NULL, NULL);

	if (pod.cgroup < 0 || ring == NULL)
		errx(1, "cannot open the cgroup, or the ring");
	while (getline(&line, &size, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		json_t *reply = answer(&pod, ring, line);

		json_dumpf(reply, stdout, JSON_ENCODE_ANY);
		json_decref(reply);
		putchar('\n');
		fflush(stdout);
	}
	free(line);
	ring_buffer__free(ring);
	runtime_set_free(set);
	policy_free(policy);
	return 0;
}
