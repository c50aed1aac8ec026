#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "privsep/file.h"
#include "proxy/child/peers.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/policy/push.h"
#include "proxy/engine/publish.h"

#define KEEPER_WAIT_MS 5000

/* The answer comes by a pipe of its own, so that nothing else on the link need be handled here. */
static bool
ask_keeper(const struct config_push *push, char answer[1 + PUSH_WHY_SIZE])
{
	struct message request;
	int ends[2];

	if (pipe2(ends, O_NONBLOCK) != 0)
		return false;
	message_start(&request, PEER_CHECK_PUSH);
	for (size_t i = 0; i < PUSH_FILES; i++)
		message_put_string(&request, push->files[i]);
	message_put_fd(&request, ends[1]);
	const int error = link_send(publish_link(ROLE_KEEPER, 0), &request);

	close(ends[1]);
	const bool answered = error == 0 &&
	    poll(&(struct pollfd){ .fd = ends[0], .events = POLLIN }, 1, KEEPER_WAIT_MS) == 1 &&
	    read(ends[0], answer, 1 + PUSH_WHY_SIZE) == 1 + PUSH_WHY_SIZE;

	close(ends[0]);
	answer[PUSH_WHY_SIZE] = '\0';
	return answered;
}

int
push_check(const struct config *config, struct report *report)
{
	const struct place nowhere = { 0 };
	char answer[1 + PUSH_WHY_SIZE] = "";

	if (config->runtime.push.port == 0)
		return 0;
	if (!ask_keeper(&config->runtime.push, answer)) {
		report_error(report, nowhere,
		    "runtime.push: the keeper has not answered about its files; try again");
		return -ETIMEDOUT;
	}
	if (answer[0] == ETIME) {
		report_warning(
		    report, nowhere, "runtime.push: %s/%s", config->secrets_dir, answer + 1);
	} else if (answer[0] != 0) {
		report_error(
		    report, nowhere, "runtime.push: %s/%s", config->secrets_dir, answer + 1);
		return -EINVAL;
	}
	return 0;
}

void
push_check_or_exit(void)
{
	struct report report = { 0 };
	const int error = push_check(&engine.ruleset->config, &report);

	file_write(STDERR_FILENO, buffer_slice(&report.lines));
	report_free(&report);
	if (error != 0)
		_exit(1);
}
