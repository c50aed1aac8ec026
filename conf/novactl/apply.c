/* "novactl endpoint apply", and what the launcher of such a pod asks next. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/endpoint/read.h"
#include "conf/novactl/commands.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "privsep/text.h"

struct applying {
	const struct spec_entry *entry;
	struct report report;
	struct buffer output;
};

static int
take_fault(struct message *reply, struct applying *applying)
{
	uint32_t field, index;
	struct slice cause;

	message_get_u32(reply, &field);
	message_get_u32(reply, &index);
	message_get_bytes(reply, &cause);
	report_error(&applying->report, spec_place(applying->entry, (enum spec_field)field, index),
	    "%.*s", (int)cause.length, cause.data);
	return message_end(reply);
}

static int
take_outcome(struct message *reply, void *context)
{
	struct applying *applying = context;
	struct buffer *output = &applying->output;
	char pod[NAME_SIZE], outcome[NAME_SIZE], text[ADDRESS_TEXT_SIZE] = "";
	struct address address;
	uint64_t generation;
	struct slice note;

	if (reply->type == CONTROL_ENDPOINT_FAULT)
		return take_fault(reply, applying);
	message_get_string(reply, pod, sizeof(pod));
	message_get_string(reply, outcome, sizeof(outcome));
	message_get_u64(reply, &generation);
	message_get_address(reply, &address);
	message_get_bytes(reply, &note);
	if (!address_equal(&address, &(struct address){ 0 }))
		address_format(&address, text);
	if (command_json)
		buffer_printf(output,
		    "%s\n  {\"pod_uid\": \"%s\", \"outcome\": \"%s\", \"generation\": %" PRIu64
		    ", \"workload_ip\": \"%s\"}",
		    buffer_length(output) > 0 ? "," : "", pod, outcome, generation, text);
	else
		buffer_printf(output, "%s %s: generation %" PRIu64 "%s%s%s%.*s\n", pod, outcome,
		    generation, text[0] != '\0' ? " at " : "", text, note.length > 0 ? "; " : "",
		    (int)note.length, note.data);
	return message_end(reply);
}

static int
send_entries(
    struct channel *channel, const struct spec_file *file, bool check, struct applying *applying)
{
	int error = 0, unenforced = 0;

	for (size_t i = 0; i < file->count && error == 0; i++) {
		struct message request;

		applying->entry = file->entries[i];
		message_start(&request, CONTROL_ENDPOINT_APPLY);
		message_put_number(&request, check);
		spec_put(&request, &applying->entry->spec);
		error = novactl_request(channel, &request, take_outcome, applying);
		/* One pod's unenforceable runtime policy is no reason to skip another's. */
		if (error == -ENOTSUP) {
			unenforced = error;
			error = 0;
		}
	}
	if (error == 0)
		error = unenforced;
	return error != 0 || applying->report.errors == 0 ? error : -EINVAL;
}

/* Every entry is checked before any is applied, so that a file with a fault changes nothing. */
static int
send_file(const struct spec_file *file, struct applying *applying)
{
	struct channel channel;
	int error = novactl_connect(&channel);

	if (error != 0) {
		novactl_explain_connect(error);
		return error;
	}
	error = send_entries(&channel, file, true, applying);
	if (error == 0)
		error = send_entries(&channel, file, false, applying);
	channel_close(&channel);
	return error;
}

static int
load_file(const char *path, struct spec_file *file, struct report *report)
{
	const bool piped = strcmp(path, "-") == 0;
	const struct place place = { .file = piped ? "stdin" : path };
	const int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	struct buffer text = { 0 };
	int error = fd >= 0 ? file_read(fd, SPEC_FILE_MAX, &text) : -errno;

	if (error == -EFBIG)
		report_error(report, place, "larger than %zu MiB", SPEC_FILE_MAX >> 20);
	else if (error != 0)
		report_error(report, place, "cannot read it: %s", strerror(-error));
	else
		error = spec_file_read(file, place.file, buffer_slice(&text), report);
	if (fd >= 0 && !piped)
		close(fd);
	buffer_free(&text);
	return error;
}

int
command_apply(const char *path)
{
	struct applying applying = { 0 };
	struct spec_file file = { 0 };
	int error = load_file(path, &file, &applying.report);

	if (error == 0)
		error = send_file(&file, &applying);
	const struct slice output = buffer_slice(&applying.output);
	if (error == 0 || output.length > 0)
		printf(command_json ? "[%.*s\n]\n" : "%.*s", (int)output.length, output.data);
	file_write(STDERR_FILENO, buffer_slice(&applying.report.lines));
	report_free(&applying.report);
	buffer_free(&applying.output);
	spec_file_free(&file);
	return error == 0 ? 0 : 1;
}

static int
take_detail(struct message *reply, void *context)
{
	struct buffer *output = context;
	struct slice first, value;

	message_get_bytes(reply, &first);
	if (reply->type == CONTROL_CERTIFICATE) {
		buffer_append_slice(output, first);
		return message_end(reply);
	}
	message_get_bytes(reply, &value);
	if (command_json) {
		buffer_printf(output, "%s\n  ", buffer_length(output) > 0 ? "," : "");
		text_append_json(output, first);
		buffer_printf(output, ": ");
		text_append_json(output, value);
	} else {
		buffer_printf(output, "%.*s=%.*s\n", (int)first.length, first.data,
		    (int)value.length, value.data);
	}
	return message_end(reply);
}

int
command_pod_detail(enum control type, const char *pod)
{
	struct buffer output = { 0 };
	struct message request;

	message_start(&request, type);
	message_put_bytes(&request, pod, strnlen(pod, HOST_SIZE));
	const int error = command_ask(&request, take_detail, &output);
	const struct slice text = buffer_slice(&output);
	if (error == 0)
		printf(command_json && type == CONTROL_ENDPOINT_VARIABLES ? "{%.*s\n}\n" : "%.*s",
		    (int)text.length, text.data);
	buffer_free(&output);
	return error == 0 ? 0 : 1;
}
