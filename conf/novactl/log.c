/* "novactl log": the audit log for people. Its paths and hosts were chosen by workloads. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include <jansson.h>

#include "conf/novactl/commands.h"
#include "conf/yaml/json.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define LINE_LONGEST ((size_t)1 << 20)
#define READ_STEP 65536
#define FOLLOW_MS 100

struct source {
	int fd;
	struct buffer pending; /* a line that has not ended */
	bool overlong;         /* its start was dropped */
};

struct viewer {
	const char *path;
	bool follow, denied;
	bool array; /* JSON that has an end */
	/* After a rotation, workers write to the old file until novad reopens the log. */
	struct source current, rotated;
	size_t shown, damaged;
};

/* Appends the field after its lead, unless it is empty. */
static void
append_field(struct buffer *line, const char *lead, const json_t *entry, const char *key)
{
	const struct slice text = document_slice(entry, key);

	if (text.length > 0) {
		buffer_append_slice(line, slice_of(lead));
		command_append_printable(line, text);
	}
}

static void
append_count(struct buffer *line, const json_t *entry, const char *key)
{
	const double count = json_number_value(json_object_get(entry, key));

	if (count > 0)
		buffer_printf(line, " %.0f %s", count, key);
}

static void
format_entry(struct buffer *line, const json_t *entry)
{
	const double status = json_number_value(json_object_get(entry, "status"));
	const json_int_t network = json_integer_value(json_object_get(entry, "network"));
	const bool inward = slice_equal(document_slice(entry, "direction"), SLICE("ingress"));

	append_field(line, "", entry, "time");
	append_field(line, " ", entry, "verdict");
	append_field(line, " ", entry, "direction");
	append_field(line, " ", entry, "tenant");
	append_field(line, "/", entry, "workload");
	if (network != 0)
		buffer_printf(line, " in vpc-%" JSON_INTEGER_FORMAT, network);
	if (inward)
		append_field(line, " <- ", entry,
		    document_slice(entry, "peer").length > 0 ? "peer" : "src_ip");
	append_field(line, inward ? " on " : " -> ", entry, "dest");
	if (!slice_equal(document_slice(entry, "protocol"), SLICE("tcp")))
		append_field(line, " ", entry, "protocol");
	append_field(line, " ", entry, "method");
	append_field(line, " ", entry, "path");
	if (status > 0)
		buffer_printf(line, " %.0f", status);
	if (json_is_true(json_object_get(entry, "open")))
		buffer_printf(line, " open");
	else
		buffer_printf(
		    line, " %.0fms", json_number_value(json_object_get(entry, "duration_ms")));
	append_count(line, entry, "dropped");
	append_count(line, entry, "omitted");
	append_field(line, " rule ", entry, "rule");
	if (!slice_equal(document_slice(entry, "verdict"), SLICE("allow")))
		append_field(line, ": ", entry, "reason");
	append_field(line, "; ", entry, "hint");
}

static void
format_call(struct buffer *line, const json_t *entry)
{
	const json_t *arguments = json_object_get(entry, "args");
	const double count = json_number_value(json_object_get(entry, "count"));

	append_field(line, "", entry, "time");
	append_field(line, " ", entry, "verdict");
	append_field(line, " syscall ", entry, "tenant");
	append_field(line, "/", entry, "workload");
	append_field(line, " ", entry, "syscall");
	buffer_printf(line, "(");
	for (size_t i = 0; i < json_array_size(arguments); i++) {
		const char *value = json_string_value(json_array_get(arguments, i));

		buffer_printf(line, "%s", i > 0 ? ", " : "");
		command_append_printable(line, slice_of(value != NULL ? value : "?"));
	}
	buffer_printf(line, ")");
	append_field(line, " ", entry, "file");
	append_field(line, " sha256:", entry, "sha256");
	if (count > 1)
		buffer_printf(line, " %.0f times", count);
	append_field(line, ": ", entry, "reason");
}

static void
show_line(struct viewer *viewer, struct slice text)
{
	json_t *entry = json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL);
	const struct slice verdict = document_slice(entry, "verdict");
	struct buffer line = { 0 };

	if (verdict.length == 0) {
		viewer->damaged += text.length > 0 ? 1 : 0;
	} else if (!viewer->denied || !slice_equal(verdict, SLICE("allow"))) {
		if (viewer->array)
			fputs(viewer->shown++ == 0 ? "[\n" : ",\n", stdout);
		if (command_json)
			json_dumpf(entry, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		else if (slice_equal(document_slice(entry, "direction"), SLICE("syscall")))
			format_call(&line, entry);
		else
			format_entry(&line, entry);
		fwrite(buffer_slice(&line).data, 1, buffer_length(&line), stdout);
		if (!viewer->array)
			putchar('\n');
	}
	buffer_free(&line);
	json_decref(entry);
}

/* A full disk tears a line, and another worker may then write a whole one straight after it. */
static void
show_mended(struct viewer *viewer, struct slice text)
{
	static const char start[] = "{\"time\":\"";

	while (text.length > 0) {
		const char *next = memmem(text.data + 1, text.length - 1, start, strlen(start));
		const size_t length = next != NULL ? (size_t)(next - text.data) : text.length;

		show_line(viewer, (struct slice){ text.data, length });
		text = slice_after(text, length);
	}
}

static void
show_whole_lines(struct viewer *viewer, struct source *source)
{
	struct slice text = buffer_slice(&source->pending);

	for (const char *end; (end = memchr(text.data, '\n', text.length)) != NULL;) {
		const size_t length = (size_t)(end - text.data);

		if (source->overlong)
			viewer->damaged++;
		else
			show_mended(viewer, (struct slice){ text.data, length });
		source->overlong = false;
		text = slice_after(text, length + 1);
	}
	source->overlong |= text.length > LINE_LONGEST;
	buffer_consume(&source->pending,
	    buffer_length(&source->pending) - (source->overlong ? 0 : text.length));
}

/* Shows all that the file holds now. */
static int
show_source(struct viewer *viewer, struct source *source)
{
	ssize_t count = source->fd >= 0 ? 1 : 0;

	while (count > 0 && !ferror(stdout)) {
		char *room = buffer_reserve(&source->pending, READ_STEP);

		count = room != NULL ? read(source->fd, room, READ_STEP) : -1;
		if (count < 0)
			return -errno;
		buffer_commit(&source->pending, (size_t)count);
		show_whole_lines(viewer, source);
	}
	return 0;
}

static void
close_source(struct source *source)
{
	if (source->fd >= 0)
		close(source->fd);
	buffer_free(&source->pending);
	*source = (struct source){ .fd = -1 };
}

/* Turns to a new file of that name, or to the start of one that was emptied in place. */
static void
follow_rotation(struct viewer *viewer)
{
	struct source *current = &viewer->current;
	struct stat held, named;

	if (fstat(current->fd, &held) != 0 || stat(viewer->path, &named) != 0)
		return;
	if (held.st_ino != named.st_ino || held.st_dev != named.st_dev) {
		const int fd = open(viewer->path, O_RDONLY | O_CLOEXEC);

		if (fd < 0)
			return;
		close_source(&viewer->rotated);
		viewer->rotated = *current;
		*current = (struct source){ .fd = fd };
	} else if (held.st_size < lseek(current->fd, 0, SEEK_CUR)) {
		lseek(current->fd, 0, SEEK_SET);
		buffer_free(&current->pending);
	}
}

static int
view(struct viewer *viewer)
{
	/* With no events asked for, this reports only that the reader has gone. */
	struct pollfd output = { STDOUT_FILENO, 0, 0 };

	for (;;) {
		int error = show_source(viewer, &viewer->rotated);

		if (error == 0)
			error = show_source(viewer, &viewer->current);
		if (!viewer->follow && !ferror(stdout) &&
		    buffer_length(&viewer->current.pending) > 0)
			show_line(viewer, buffer_slice(&viewer->current.pending));
		if (viewer->array && error == 0)
			puts(viewer->shown == 0 ? "[]" : "\n]");
		if (fflush(stdout) != 0 || ferror(stdout))
			return 0;
		if (viewer->damaged > 0)
			log_warn("%s: damaged lines skipped: %zu", viewer->path, viewer->damaged);
		viewer->damaged = 0;
		if (error != 0 || !viewer->follow || poll(&output, 1, FOLLOW_MS) > 0)
			return error;
		follow_rotation(viewer);
	}
}

int
command_log(int argc, char **argv)
{
	static const struct option options[] = { { "follow", no_argument, NULL, 'f' },
		{ "denied", no_argument, NULL, 'd' }, COMMON_OPTIONS };
	struct viewer viewer = { .rotated.fd = -1 };
	struct node_status status;

	for (int option; (option = command_option(argc, argv, "f", options)) != -1;) {
		viewer.follow |= option == 'f';
		viewer.denied |= option == 'd';
	}
	viewer.array = command_json && !viewer.follow;
	if (argc - optind > 1)
		return command_misused();
	if (optind == argc && command_fetch_status(&status) != 0)
		return 1;
	viewer.path = optind == argc ? status.audit_log : argv[optind];
	signal(SIGPIPE, SIG_IGN);
	viewer.current.fd = open(viewer.path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	const int error = viewer.current.fd < 0 ? -errno : view(&viewer);
	if (error != 0)
		log_info("cannot read %s: %s", viewer.path, strerror(-error));
	close_source(&viewer.current);
	close_source(&viewer.rotated);
	return error == 0 ? 0 : 1;
}
