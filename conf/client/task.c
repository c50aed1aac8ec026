/* Following a task to its end. Results go to stdout, and progress to stderr. */
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include "conf/client/client.h"
#include "conf/novactl/novactl.h"
#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define QUIET_MS 1000 /* a task that ends sooner shows no progress */
#define POLL_FIRST_MS 20
#define POLL_LONGEST_MS 500

static uint64_t timeout_ms = UINT64_C(5) * 60 * 1000;

bool
task_option(int option)
{
	if (option == 'W')
		timeout_ms = 0;
	else if (option == 'T' && !command_read_duration("--timeout", optarg, &timeout_ms))
		exit(EXIT_USAGE);
	return option == 'W' || option == 'T';
}

static json_t *
fetch(const char *id)
{
	json_t *task = call_query(
	    "query($id: ID!) { task(id: $id) " TASK_FIELDS " }", json_pack("{ss}", "id", id));

	if (!json_is_object(task))
		log_fatal("there is no task \"%s\"", id);
	return task;
}

static bool
is_in(const json_t *task, const char *state)
{
	return strcmp(document_text(task, "state"), state) == 0;
}

static bool
is_under_way(const json_t *task)
{
	return is_in(task, "PENDING") || is_in(task, "RUNNING");
}

/* Prints those that it has not yet, and returns how many there are. */
static size_t
print_results(const json_t *task, size_t printed)
{
	const json_t *results = json_object_get(task, "results");

	for (; !command_json && printed < json_array_size(results); printed++) {
		const json_t *result = json_array_get(results, printed);
		const char *namespace = document_text(result, "namespace");
		struct buffer line = { 0 };

		buffer_printf(&line, "%s %s%s%s ", document_text(result, "kind"), namespace,
		    namespace[0] != '\0' ? "/" : "", document_text(result, "name"));
		for (const char *letter = document_text(result, "outcome"); *letter != '\0';
		     letter++)
			buffer_printf(&line, "%c", slice_fold(*letter));
		output_lines(stdout, "", buffer_slice(&line).data);
		buffer_free(&line);
	}
	fflush(stdout);
	return printed;
}

/* A terminal gets one line, written over; a log gets a line for each change. */
static void
print_progress(const json_t *task, struct buffer *shown)
{
	struct buffer line = { 0 };

	buffer_printf(&line, "%3.0f%% ", json_number_value(json_object_get(task, "progress")));
	command_append_printable(&line, slice_of(document_text(task, "message")));
	const struct slice text = buffer_slice(&line);

	if (!slice_equal(text, buffer_slice(shown)))
		fprintf(stderr, isatty(STDERR_FILENO) ? "\r\033[K\033[?7l%.*s\033[?7h" : "%.*s\n",
		    (int)text.length, text.data);
	buffer_free(shown);
	*shown = line;
}

static void
clear_progress(struct buffer *shown)
{
	if (buffer_length(shown) > 0 && isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	buffer_free(shown);
}

static int
conclude(const json_t *task)
{
	const json_t *warning;
	size_t index;

	json_array_foreach (json_object_get(task, "warnings"), index, warning) {
		output_lines(stderr, "novactl: ", json_string_value(warning));
	}
	if (command_json)
		output_json(task);
	if (is_in(task, "SUCCEEDED"))
		return 0;
	if (is_under_way(task) && timeout_ms == 0)
		return 0;
	output_lines(stderr, "novactl: ", document_text(task, "message"));
	if (is_in(task, "WAITING")) {
		const char *change = document_text(json_object_get(task, "change"), "id");

		if (change[0] == '\0')
			log_info("it would be held for approval");
		else
			log_info("nothing is applied until someone else runs: novactl approve %s",
			    change);
		return EXIT_HELD;
	}
	if (is_under_way(task))
		log_info("the director goes on; follow it with: novactl task %s",
		    document_text(task, "id"));
	return 1;
}

int
task_follow(json_t *task)
{
	const uint64_t start = clock_ms();
	struct buffer shown = { 0 };
	size_t printed = 0;

	for (int pause = POLL_FIRST_MS; is_under_way(task) && clock_ms() - start < timeout_ms;
	     pause = pause < POLL_LONGEST_MS / 2 ? pause * 2 : POLL_LONGEST_MS) {
		if (json_array_size(json_object_get(task, "results")) > printed && !command_json)
			clear_progress(&shown);
		printed = print_results(task, printed);
		if (clock_ms() - start >= QUIET_MS)
			print_progress(task, &shown);
		poll(NULL, 0, pause);
		json_t *next = fetch(document_text(task, "id"));

		json_decref(task);
		task = next;
	}
	clear_progress(&shown);
	print_results(task, printed);
	const int status = conclude(task);

	json_decref(task);
	return status;
}

static void
read_options(int argc, char **argv)
{
	static const struct option options[] = { TASK_OPTIONS, COMMON_OPTIONS };

	while (task_option(command_option(argc, argv, "", options)))
		continue;
}

int
command_task(int argc, char **argv)
{
	read_options(argc, argv);
	return argc - optind == 1 ? task_follow(fetch(argv[optind])) : command_misused();
}

static int
list_waiting(void)
{
	json_t *kind = resource_kind("Change"), *changes = resource_list("Change", NULL, NULL);

	for (size_t i = json_array_size(changes); i-- > 0;) {
		const json_t *status = json_object_get(json_array_get(changes, i), "status");

		if (strcmp(document_text(status, "phase"), "Waiting") != 0)
			json_array_remove(changes, i);
	}
	if (command_json)
		output_json(changes);
	else
		resource_print_table(kind, changes);
	json_decref(changes);
	json_decref(kind);
	return 0;
}

#define DECISION(verb) \
	"mutation($id: ID!, $clientToken: String) { " verb \
	"(id: $id, clientToken: $clientToken) " TASK_FIELDS " }"

int
command_decide(int argc, char **argv)
{
	const bool approves = strcmp(argv[0], "approve") == 0;

	read_options(argc, argv);
	if (approves && argc == optind)
		return list_waiting();
	if (argc - optind != 1)
		return command_misused();
	json_t *task = call_mutation(approves ? DECISION("approve") : DECISION("reject"),
	    json_pack("{ss}", "id", argv[optind]));

	if (approves)
		return task_follow(task);
	if (command_json)
		output_json(task);
	json_decref(task);
	return 0;
}
