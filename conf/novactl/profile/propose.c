/* "novactl profile propose": a profile, widened by the denials in audit logs. */
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/novactl/profile/profile.h"
#include "conf/profile/propose.h"
#include "conf/yaml/mark.h"
#include "privsep/log.h"
#include "privsep/slice.h"

#define LINE_LONGEST ((size_t)1 << 20)
#define READ_STEP 65536

struct reading {
	struct proposal proposal;
	struct buffer pending; /* a line that has not ended */
	bool overlong;         /* its start was dropped */
	size_t denials, damaged;
};

static void
take_line(struct reading *reading, struct slice text)
{
	text = mark_skip(text);
	while (text.length > 0 && strchr(" \t\r", text.data[0]) != NULL)
		text = slice_after(text, 1);
	if (text.length == 0)
		return;
	json_t *line = json_loadb(text.data, text.length, JSON_ALLOW_NUL, NULL);
	const int result =
	    json_is_object(line) ? propose_from_line(&reading->proposal, line) : -EINVAL;

	reading->denials += result > 0;
	reading->damaged += result < 0;
	json_decref(line);
}

static void
take_whole_lines(struct reading *reading)
{
	struct slice text = buffer_slice(&reading->pending);

	for (const char *end; (end = memchr(text.data, '\n', text.length)) != NULL;) {
		const size_t length = (size_t)(end - text.data);

		if (reading->overlong)
			reading->damaged++;
		else
			take_line(reading, (struct slice){ text.data, length });
		reading->overlong = false;
		text = slice_after(text, length + 1);
	}
	reading->overlong |= text.length > LINE_LONGEST;
	buffer_consume(&reading->pending,
	    buffer_length(&reading->pending) - (reading->overlong ? 0 : text.length));
}

static int
read_log(struct reading *reading, const char *path)
{
	const int fd = strcmp(path, "-") == 0 ? dup(STDIN_FILENO)
	                                      : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
	ssize_t count = fd >= 0 ? 1 : -1;

	while (count > 0) {
		char *room = buffer_reserve(&reading->pending, READ_STEP);

		count = room != NULL ? read(fd, room, READ_STEP) : -1;
		if (count > 0)
			buffer_commit(&reading->pending, (size_t)count);
		else if (count == 0)
			buffer_append(&reading->pending, "\n", 1);
		if (count >= 0)
			take_whole_lines(reading);
	}
	if (count < 0)
		log_info("cannot read %s: %s", path, strerror(errno));
	else if (reading->damaged > 0)
		log_warn("%s: damaged lines skipped: %zu", path, reading->damaged);
	reading->damaged = 0;
	if (fd >= 0)
		close(fd);
	return count < 0 ? -EIO : 0;
}

static int
write_proposal(struct reading *reading, const char *output)
{
	struct proposal *proposal = &reading->proposal;
	const struct profile *profile = proposal->profile;
	struct buffer text = { 0 };

	for (struct slice rest = buffer_slice(&proposal->notes); rest.length > 0;) {
		const size_t length = strcspn(rest.data, "\n");

		log_info("%.*s", (int)length, rest.data);
		rest = slice_after(rest, length + 1);
	}
	if (proposal->overflowed) {
		log_info("the denials need more than a profile can hold; nothing was written");
		return -E2BIG;
	}
	if (reading->denials == 0)
		log_info("no call of %s.%s with the image %s was refused; the profile is unchanged",
		    profile->workload, profile->tenant, profile->image);
	else if (proposal->changes == 0)
		log_info("the denials add nothing; the profile is unchanged");
	propose_write(proposal, &text);
	const int error = text.failed ? -ENOMEM : profile_save(output, buffer_slice(&text));
	buffer_free(&text);
	return error;
}

int
command_profile_propose(int argc, char **argv)
{
	static const struct option options[] = { { "output", required_argument, NULL, 'o' },
		COMMON_OPTIONS };
	struct profile profile = { 0 };
	struct reading reading = { .proposal.profile = &profile };
	const char *output = NULL;

	while (command_option(argc, argv, "o:", options) != -1)
		output = optarg;
	if (argc - optind < 2)
		return command_misused();
	int error = profile_load(argv[optind], &profile);
	for (int i = optind + 1; i < argc && error == 0; i++) {
		if (output != NULL && files_are_same(output, argv[i])) {
			log_info("the proposal would replace the log %s", argv[i]);
			error = -EINVAL;
		} else {
			error = read_log(&reading, argv[i]);
		}
	}
	if (error == 0)
		error = write_proposal(&reading, output);
	buffer_free(&reading.pending);
	propose_free(&reading.proposal);
	profile_free(&profile);
	return error == 0 ? 0 : 1;
}
