/* "novactl logs". */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/placed/attendant.h"
#include "conf/novactl/pod/chunk.h"
#include "conf/novactl/pod/record.h"
#include "conf/yaml/word.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define FOLLOW_MS 100
#define SEGMENT_MAX (2 * RECORD_SEGMENT_SIZE)
#define SEGMENTS_AT_ONCE 16

struct reader {
	struct record record;
	int segment; /* or -1 between two */
	uint64_t number;
	size_t offset;
	struct buffer chunks; /* whole ones, read and not yet shown */
	bool follow, timestamps;
};

/* Standard output, and then standard error. */
static struct stream {
	bool is_terminal, within_line, line_shown;
	struct buffer out;
} streams[2];

/* The first segment from this number on, or UINT64_MAX. */
static uint64_t
find_segment(const struct record *record, uint64_t from)
{
	DIR *folder = fdopendir(openat(record->folder, ".", O_RDONLY | O_CLOEXEC));
	const size_t prefix = strlen(RECORD_SEGMENT);
	uint64_t first = UINT64_MAX, number;

	if (folder == NULL)
		return first;
	for (const struct dirent *entry; (entry = readdir(folder)) != NULL;) {
		if (strncmp(entry->d_name, RECORD_SEGMENT, prefix) == 0 &&
		    word_number(slice_of(entry->d_name + prefix), &number) == 0 && number >= from &&
		    number < first)
			first = number;
	}
	closedir(folder);
	return first;
}

static void
report_loss(const struct reader *reader)
{
	log_info("some output of pod %s was dropped before it could be shown", reader->record.name);
}

static bool
open_segment(struct reader *reader)
{
	uint64_t number;
	char name[32];

	do {
		number = find_segment(&reader->record, reader->number);
		if (number == UINT64_MAX)
			return false;
		snprintf(name, sizeof(name), RECORD_SEGMENT "%ju", (uintmax_t)number);
		reader->segment = openat(reader->record.folder, name, O_RDONLY | O_CLOEXEC);
	} while (reader->segment < 0 && errno == ENOENT);
	if (reader->segment < 0)
		log_fatal(
		    "cannot read the log of pod %s: %s", reader->record.name, strerror(errno));
	if (number > reader->number && reader->number > 0)
		report_loss(reader);
	reader->number = number;
	reader->offset = 0;
	return true;
}

/* Returns whether the segment is finished. */
static bool
read_segment(struct reader *reader)
{
	char *room = buffer_reserve(&reader->chunks, SEGMENT_MAX);
	const ssize_t count =
	    room == NULL ? -1 : pread(reader->segment, room, SEGMENT_MAX, (off_t)reader->offset);
	struct chunk chunk;
	size_t whole = 0;
	int32_t used;

	if (count < 0)
		log_fatal(
		    "cannot read the log of pod %s: %s", reader->record.name, strerror(errno));
	while (
	    (used = chunk_parse((struct slice){ room + whole, (size_t)count - whole }, &chunk)) > 0)
		whole += (size_t)used;
	if (used < 0)
		log_fatal(
		    "the log of pod %s is damaged, or of another version", reader->record.name);
	buffer_commit(&reader->chunks, whole);
	reader->offset += whole;
	return reader->offset >= RECORD_SEGMENT_SIZE;
}

/* Returns false if it stopped short of the end, which a busy pod may keep out of reach. */
static bool
gather(struct reader *reader)
{
	for (int i = 0; i < SEGMENTS_AT_ONCE; i++) {
		if ((reader->segment < 0 && !open_segment(reader)) || !read_segment(reader))
			return true;
		close(reader->segment);
		reader->segment = -1;
		reader->number++;
	}
	return false;
}

/* Cuts off the text's first line, or all of it. */
static struct slice
take_line(struct slice *text)
{
	const char *newline = memchr(text->data, '\n', text->length);
	const struct slice line = { text->data,
		newline == NULL ? text->length : (size_t)(newline + 1 - text->data) };

	*text = slice_after(*text, line.length);
	return line;
}

static uint64_t
count_lines(struct slice chunks)
{
	bool within_line[2] = { false, false };
	struct chunk chunk;
	uint64_t count = 0;

	for (int32_t used; (used = chunk_parse(chunks, &chunk)) > 0;) {
		chunks = slice_after(chunks, (size_t)used);
		while (chunk.text.length > 0) {
			const struct slice line = take_line(&chunk.text);

			count += within_line[chunk.is_error] ? 0 : 1;
			within_line[chunk.is_error] = line.data[line.length - 1] != '\n';
		}
	}
	return count;
}

/* The length of the sequence at the start of the text that only sets a colour, or 0. */
static size_t
colour_length(struct slice text)
{
	size_t length = 2;

	if (text.length < 3 || text.data[0] != '\x1b' || text.data[1] != '[')
		return 0;
	while (length < text.length && text.data[length] >= '0' && text.data[length] <= ';')
		length++;
	return length < text.length && text.data[length] == 'm' ? length + 1 : 0;
}

/* A terminal is to obey nothing in it but tabs and the end of the line. */
static void
append_harmless(struct buffer *out, struct slice line)
{
	while (line.length > 0) {
		size_t length = colour_length(line);

		if (line.data[0] == '\t' || line.data[0] == '\n' ||
		    slice_equal(line, SLICE("\r\n"))) {
			length = 1;
			buffer_append(out, line.data, length);
		} else if (length == 0) {
			for (length = 1; length < line.length && (uint8_t)line.data[length] >= ' ';)
				length++;
			command_append_printable(out, (struct slice){ line.data, length });
		}
		line = slice_after(line, length);
	}
}

static void
append_time(struct buffer *out, uint64_t time_ms)
{
	const time_t seconds = (time_t)(time_ms / 1000);
	struct tm parts;
	char text[64] = "";

	if (gmtime_r(&seconds, &parts) != NULL)
		strftime(text, sizeof(text), "%Y-%m-%dT%H:%M:%S", &parts);
	buffer_printf(out, "%s.%03uZ ", text, (uint32_t)(time_ms % 1000));
}

static void
flush(bool is_error)
{
	struct buffer *out = &streams[is_error].out;
	const int error = out->failed
	    ? -ENOMEM
	    : file_write(is_error ? STDERR_FILENO : STDOUT_FILENO, buffer_slice(out));

	if (error != 0)
		log_fatal("cannot write the output: %s", strerror(-error));
	buffer_free(out);
}

/* Leaves out that many lines at the start. */
static void
show(struct reader *reader, uint64_t skipped)
{
	struct chunk chunk;

	for (int32_t used; (used = chunk_parse(buffer_slice(&reader->chunks), &chunk)) > 0;) {
		struct stream *stream = &streams[chunk.is_error];

		while (chunk.text.length > 0) {
			const struct slice line = take_line(&chunk.text);

			if (!stream->within_line) {
				stream->line_shown = skipped == 0;
				skipped -= stream->line_shown ? 0 : 1;
				if (stream->line_shown && reader->timestamps)
					append_time(&stream->out, chunk.time_ms);
			}
			stream->within_line = line.data[line.length - 1] != '\n';
			if (stream->line_shown && stream->is_terminal)
				append_harmless(&stream->out, line);
			else if (stream->line_shown)
				buffer_append_slice(&stream->out, line);
		}
		flush(chunk.is_error);
		buffer_consume(&reader->chunks, (size_t)used);
	}
}

static void
show_log(struct reader *reader, uint64_t tail)
{
	for (bool more = true; more; tail = UINT64_MAX) {
		/* Asked first, so that nothing is written between the last read and the end. */
		const bool held = record_is_held(&reader->record);
		const bool caught_up = gather(reader);
		const uint64_t lines = count_lines(buffer_slice(&reader->chunks));

		show(reader, lines > tail ? lines - tail : 0);
		more = reader->follow && (held || !caught_up);
		if (more && caught_up)
			poll(NULL, 0, FOLLOW_MS);
		if (!held && caught_up && reader->segment < 0 && reader->number > 0)
			report_loss(reader);
	}
}

int
command_logs(int argc, char **argv)
{
	static const struct option options[] = { { "follow", no_argument, NULL, 'f' },
		{ "tail", required_argument, NULL, 'n' }, { "timestamps", no_argument, NULL, 't' },
		COMMON_OPTIONS };
	struct reader reader = { .segment = -1 };
	uint64_t tail = UINT64_MAX;

	for (int option; (option = command_option(argc, argv, "fn:t", options)) != -1;) {
		reader.follow |= option == 'f';
		reader.timestamps |= option == 't';
		if (option == 'n' && (strcmp(optarg, "all") == 0 || strcmp(optarg, "-1") == 0)) {
			tail = UINT64_MAX;
		} else if (option == 'n' && word_number(slice_of(optarg), &tail) != 0) {
			log_info("--tail \"%s\": expected a number of lines, or \"all\"", optarg);
			return command_misused();
		}
	}
	if (argc - optind != 1)
		return command_misused();
	if (reach_record(argv[optind], &reader.record) != 0)
		return 1;
	streams[0].is_terminal = isatty(STDOUT_FILENO);
	streams[1].is_terminal = isatty(STDERR_FILENO);
	attended_logs_lock(reader.record.folder);
	show_log(&reader, tail);
	buffer_free(&reader.chunks);
	return 0;
}
