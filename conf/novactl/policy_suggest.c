/* "novactl policy suggest": the logs in, the rules out, and all else on stderr. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "conf/suggest/suggest.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define READ_STEP 65536

/* Keeps one byte past the limit, by which the suggester knows that the line is too long. */
static void
extend_line(struct buffer *line, struct slice more)
{
	const size_t room = SUGGEST_LINE_MAX + 1 - buffer_length(line);

	if (buffer_append(line, more.data, more.length < room ? more.length : room) != 0)
		log_fatal("out of memory");
}

static int
read_lines(struct suggester *suggester, int fd, const char *name)
{
	struct place place = { name, 1, 1 };
	struct buffer line = { 0 };
	char block[READ_STEP];
	ssize_t count;

	while ((count = read(fd, block, sizeof(block))) > 0) {
		struct slice rest = { block, (size_t)count };

		for (const char *end; (end = memchr(rest.data, '\n', rest.length)) != NULL;
		     place.line++) {
			extend_line(&line, (struct slice){ rest.data, (size_t)(end - rest.data) });
			suggest_take_line(suggester, place, buffer_slice(&line));
			buffer_free(&line);
			rest = slice_after(rest, (size_t)(end - rest.data) + 1);
		}
		extend_line(&line, rest);
	}
	const int error = count < 0 ? -errno : 0;

	suggest_take_line(suggester, place, buffer_slice(&line));
	buffer_free(&line);
	return error;
}

static void
read_log(struct suggester *suggester, const char *path, struct report *report)
{
	const bool piped = strcmp(path, "-") == 0;
	const struct place place = { .file = piped ? "stdin" : path };
	const struct suggest_counts *counts = suggest_counts(suggester), before = *counts;
	const int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	const int error = fd < 0 ? -errno : read_lines(suggester, fd, place.file);

	if (error != 0)
		report_error(report, place, "cannot read it: %s", strerror(-error));
	else if (counts->records == before.records && counts->damaged > before.damaged)
		report_error(report, place,
		    "no line is an audit record; give the log as novad wrote it, not compressed");
	if (fd >= 0 && !piped)
		close(fd);
}

static int
print_rules(struct suggester *suggester)
{
	const struct suggest_counts *counts = suggest_counts(suggester);
	json_t *suggestions = suggest_rules(suggester);
	const size_t count = json_array_size(suggestions);
	struct buffer yaml = { 0 };

	if (command_json) {
		json_dumpf(suggestions, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
	} else {
		suggest_append_yaml(suggestions, &yaml);
		if (yaml.failed)
			log_fatal("the rules do not fit in memory");
		fwrite(buffer_slice(&yaml).data, 1, buffer_length(&yaml), stdout);
	}
	fflush(stdout);
	log_info("%zu rule%s for %" PRIu64 " denial%s; %" PRIu64 " allowed by now, %" PRIu64
	         " left out, %" PRIu64 " damaged line%s",
	    count, count == 1 ? "" : "s", counts->taken, counts->taken == 1 ? "" : "s",
	    counts->allowed, counts->left_out, counts->damaged, counts->damaged == 1 ? "" : "s");
	if (counts->overflowed > 0)
		log_info(
		    "%" PRIu64
		    " more were passed over, beyond %d destinations and requests or %zu MiB of "
		    "them; add these rules and run it again, or filter the log",
		    counts->overflowed, SUGGEST_CALLS_MAX, SUGGEST_BYTES_MAX >> 20);
	buffer_free(&yaml);
	json_decref(suggestions);
	return counts->overflowed > 0 ? 1 : 0;
}

int
suggest_from_logs(const struct question *blank, char *const *paths, size_t count)
{
	struct report report = { 0 };
	struct suggester *suggester = suggest_new(blank->policy, blank->trust_domain, &report);

	for (size_t i = 0; i < count; i++)
		read_log(suggester, paths[i], &report);
	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	const int status = report.errors > 0 ? 1 : print_rules(suggester);

	suggest_free(suggester);
	report_free(&report);
	return status;
}
