#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <seccomp.h>

#include "privsep/slice.h"
#include "privsep/text.h"
#include "proxy/syscalls/line.h"

const char *
line_call_name(int32_t number, char name[NAME_SIZE])
{
	char *known = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);

	if (known != NULL)
		snprintf(name, NAME_SIZE, "%s", known);
	else
		snprintf(name, NAME_SIZE, "%d", number);
	free(known);
	return name;
}

const char *
line_reason(enum syscall_cause cause)
{
	static const char *const reasons[SYSCALL_CAUSES] = {
		[SYSCALL_BY_GUARD] = "no pod may make this call, whatever its profile",
		[SYSCALL_BY_BASELINE] = "the call is on the risk list, which the baseline denies",
		[SYSCALL_BY_PLAN] = "the profile does not allow this call",
		[SYSCALL_BY_PATHS] = "the program is outside the profile's execute paths",
		[SYSCALL_BY_NO_ANSWER] = "the syscall supervisor did not answer",
		[SYSCALL_BY_UNREADABLE] = "the program could not be read, to be checked",
		[SYSCALL_BY_CONGESTION] = "too many of the pod's calls were waiting",
	};

	return reasons[cause] != NULL ? reasons[cause] : "the pod's shim refused the call";
}

static void
put_text(struct buffer *text, const char *key, struct slice value)
{
	buffer_printf(text, ",\"%s\":", key);
	text_append_json(text, value);
}

static void
put_hash(struct buffer *text, const uint8_t hash[SYSCALL_HASH_SIZE])
{
	buffer_printf(text, ",\"sha256\":\"");
	for (size_t i = 0; i < SYSCALL_HASH_SIZE; i++)
		buffer_printf(text, "%02x", hash[i]);
	buffer_printf(text, "\"");
}

/* Every line of the log has these, so that one reader serves for all. */
static void
put_common(struct buffer *text, const struct line *line)
{
	char time[sizeof("0000-00-00T00:00:00")] = "";
	struct tm parts;

	if (gmtime_r(&line->time.tv_sec, &parts) != NULL)
		strftime(time, sizeof(time), "%Y-%m-%dT%H:%M:%S", &parts);
	buffer_printf(text, "{\"time\":\"%s.%03ldZ\",\"direction\":\"syscall\"", time,
	    line->time.tv_nsec / 1000000);
	put_text(text, "tenant", slice_of(line->tenant));
	put_text(text, "workload", slice_of(line->workload));
	put_text(text, "pod", slice_of(line->pod));
	buffer_printf(text,
	    ",\"peer\":\"\",\"src_ip\":\"\",\"dest\":\"\",\"protocol\":\"\",\"method\":\"\","
	    "\"path\":\"\",\"rule\":\"\",\"verdict\":\"deny\"");
	put_text(text, "reason", slice_of(line->reason));
	buffer_printf(text, ",\"status\":0,\"bytes_in\":0,\"bytes_out\":0,\"duration_ms\":0");
}

static void
put_files(struct buffer *text, const struct line *line)
{
	const struct syscall_event *event = line->event;
	const struct syscall_file *file = line->file;

	if (file == NULL && event->file_count > 0)
		file = &event->files[0];
	if (file != NULL) {
		put_text(text, "file", file->path);
		put_hash(text, file->hash);
	} else if (event->subject.length > 0) {
		put_text(text, "file", event->subject);
	}
	for (uint32_t i = 0; i < event->file_count; i++) {
		buffer_printf(text, "%s{\"path\":", i == 0 ? ",\"programs\":[" : ",");
		text_append_json(text, event->files[i].path);
		put_hash(text, event->files[i].hash);
		buffer_printf(text, "}%s", i + 1 == event->file_count ? "]" : "");
	}
}

void
line_write(struct buffer *text, const struct line *line)
{
	const struct syscall_call *call = &line->event->call;
	char name[NAME_SIZE];

	put_common(text, line);
	put_text(text, "image", slice_of(line->image));
	put_text(text, "syscall", slice_of(line_call_name(call->number, name)));
	/* As text, since many readers of JSON would round 64 bits. */
	for (size_t i = 0; i < SYSCALL_ARGUMENTS; i++)
		buffer_printf(
		    text, "%s\"0x%" PRIx64 "\"", i == 0 ? ",\"args\":[" : ",", call->arguments[i]);
	buffer_printf(text, "],\"errno\":%u,\"pid\":%u", line->error, line->event->process);
	put_text(text, "cause", slice_of(line->cause));
	put_files(text, line);
	buffer_printf(text, ",\"count\":%" PRIu64 "}\n", line->count);
}
