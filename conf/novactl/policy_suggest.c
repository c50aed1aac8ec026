/* "novactl policy suggest": logs and findings in, policy out, and all else on stderr. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/findings/read.h"
#include "conf/novactl/commands.h"
#include "conf/novactl/policy.h"
#include "conf/runtime/evaluate.h"
#include "conf/suggest/promote.h"
#include "conf/suggest/suggest.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define READ_STEP 65536

struct intake {
	struct suggester *suggester;
	struct promoter *promoter;
	struct report report;
	struct place place; /* the file being read */
	bool has_log, has_findings;
};

/* Reads until the input has that much, or the file ends. */
static int
fill(int fd, struct buffer *input, size_t wanted)
{
	char block[READ_STEP];
	ssize_t count = 1;

	while (buffer_length(input) < wanted && (count = read(fd, block, sizeof(block))) > 0) {
		if (buffer_append(input, block, (size_t)count) != 0)
			return -ENOMEM;
	}
	return count < 0 ? -errno : 0;
}

/* Keeps one byte past the limit, by which the suggester knows that the line is too long. */
static void
extend_line(struct buffer *line, struct slice more)
{
	const size_t room = SUGGEST_LINE_MAX + 1 - buffer_length(line);

	if (buffer_append(line, more.data, more.length < room ? more.length : room) != 0)
		log_fatal("out of memory");
}

static int
read_lines(struct suggester *suggester, int fd, struct buffer *input, const char *name)
{
	struct place place = { name, 1, 1 };
	struct buffer line = { 0 };
	int error = 0;

	while (error == 0 && buffer_length(input) > 0) {
		struct slice rest = buffer_slice(input);

		for (const char *end; (end = memchr(rest.data, '\n', rest.length)) != NULL;
		     place.line++) {
			extend_line(&line, (struct slice){ rest.data, (size_t)(end - rest.data) });
			suggest_take_line(suggester, place, buffer_slice(&line));
			buffer_free(&line);
			rest = slice_after(rest, (size_t)(end - rest.data) + 1);
		}
		extend_line(&line, rest);
		buffer_free(input);
		error = fill(fd, input, 1);
	}
	suggest_take_line(suggester, place, buffer_slice(&line));
	buffer_free(&line);
	return error;
}

static int
read_log(struct intake *intake, int fd, struct buffer *input)
{
	const struct suggest_counts *counts = suggest_counts(intake->suggester), before = *counts;
	const int error = read_lines(intake->suggester, fd, input, intake->place.file);

	intake->has_log |= counts->records > before.records;
	if (error == 0 && counts->records == before.records && counts->damaged > before.damaged)
		report_error(&intake->report, intake->place,
		    "no line is an audit record; give the log as novad wrote it, not compressed");
	return error;
}

static int
take_finding(struct finding *finding, void *context)
{
	const struct intake *intake = context;
	const int error = promote_take(intake->promoter, intake->place, finding);

	finding_free(finding);
	return error;
}

static int
read_findings(struct intake *intake, int fd, struct buffer *input)
{
	struct findings_reader reader = { .take = take_finding, .context = intake };
	int error = fill(fd, input, FINDINGS_FILE_MAX + 1);

	intake->has_findings = true;
	if (error != 0 || buffer_length(input) > FINDINGS_FILE_MAX)
		return error != 0 ? error : -EFBIG;
	if ((error = findings_read(buffer_slice(input), &reader)) == -E2BIG)
		report_error(&intake->report, intake->place,
		    "over %d targets; allow their folders in the policy, and monitor again",
		    PROMOTE_TARGETS_MAX);
	else if (error != 0 && reader.why[0] != '\0')
		report_error(&intake->report, intake->place, "%s", reader.why);
	else if (error != 0)
		return error;
	if (reader.dropped > 0)
		report_warning(&intake->report, intake->place,
		    "a full report left out %" PRIu64 " acts, which will be denied",
		    reader.dropped);
	return 0;
}

static bool
has(struct slice text, struct slice word)
{
	return text.length > 0 && memmem(text.data, text.length, word.data, word.length) != NULL;
}

/* Whatever a workload put in an audit log, a quote in it is escaped. */
static bool
holds_findings(struct slice start)
{
	return !has(start, SLICE("\"direction\"")) &&
	    (has(start, SLICE("\"behavior\"")) || has(start, SLICE("\"openreports.io/")));
}

static void
read_file(struct intake *intake, const char *path)
{
	const bool piped = strcmp(path, "-") == 0;
	const int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct buffer input = { 0 };
	int error = fd < 0 ? -errno : fill(fd, &input, READ_STEP);

	intake->place = (struct place){ .file = piped ? "stdin" : path };
	if (error == 0 && holds_findings(buffer_slice(&input)))
		error = read_findings(intake, fd, &input);
	else if (error == 0)
		error = read_log(intake, fd, &input);
	if (error != 0)
		report_error(
		    &intake->report, intake->place, "cannot read it: %s", strerror(-error));
	if (fd >= 0 && !piped)
		close(fd);
	buffer_free(&input);
}

static void
print_suggestions(const struct intake *intake, json_t *rules, json_t *policies)
{
	struct buffer yaml = { 0 };

	if (command_json) {
		json_t *all = json_copy(rules);

		if (json_array_extend(all, policies) != 0)
			log_fatal("out of memory");
		json_dumpf(all, stdout, JSON_COMPACT | JSON_ENSURE_ASCII);
		putchar('\n');
		json_decref(all);
	} else {
		if (intake->has_log || json_array_size(policies) == 0)
			suggest_append_yaml(rules, &yaml);
		suggest_append_documents(policies, &yaml);
		if (yaml.failed)
			log_fatal("the suggestions do not fit in memory");
		fwrite(buffer_slice(&yaml).data, 1, buffer_length(&yaml), stdout);
	}
	fflush(stdout);
	buffer_free(&yaml);
}

static int
sum_up_rules(const struct suggest_counts *counts, size_t count)
{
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
	return counts->overflowed > 0 ? 1 : 0;
}

static int
conclude(struct intake *intake)
{
	json_t *policies = promote_policies(intake->promoter);
	const size_t count = json_array_size(policies);
	int status = intake->report.errors > 0;

	file_write(STDERR_FILENO, buffer_slice(&intake->report.lines));
	json_t *rules = status == 0 ? suggest_rules(intake->suggester) : NULL;

	if (rules != NULL) {
		print_suggestions(intake, rules, policies);
		if (intake->has_log || !intake->has_findings)
			status =
			    sum_up_rules(suggest_counts(intake->suggester), json_array_size(rules));
		if (intake->has_findings)
			log_info("%zu runtime polic%s promoted", count, count == 1 ? "y" : "ies");
	}
	json_decref(rules);
	json_decref(policies);
	return status;
}

int
suggest_from_logs(const struct question *blank, char *const *paths, size_t count)
{
	struct intake intake = { 0 };
	struct runtime_program *program;

	runtime_compile(blank->policy, NULL, &program, &intake.report);
	runtime_evaluate_all(program, NULL);
	struct runtime_set *set = runtime_program_set(program);

	intake.suggester = suggest_new(blank->policy, blank->trust_domain, &intake.report);
	intake.promoter = promote_new(blank->policy, set, &intake.report);
	for (size_t i = 0; i < count; i++)
		read_file(&intake, paths[i]);
	const int status = conclude(&intake);

	promote_free(intake.promoter);
	suggest_free(intake.suggester);
	runtime_set_free(set);
	runtime_program_free(program);
	report_free(&intake.report);
	return status;
}
