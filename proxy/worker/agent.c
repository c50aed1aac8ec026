#include <stdio.h>
#include <stdlib.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/worker/agent.h"
#include "proxy/worker/dial.h"
#include "proxy/worker/wire.h"

#define LINES_MAX 32
#define REASON_SIZE 200

struct agent_question {
	TAILQ_ENTRY(agent_question) by_age, in_queue;
	struct line *line; /* NULL while it is in the queue */
	json_t *input;
	agent_done *done; /* NULL once cancelled */
	void *owner;
	uint64_t asked;
	bool repeated;
};

struct line {
	LIST_ENTRY(line) entry;
	struct dial dial;
	struct wire wire;
	struct agent_question *question; /* or NULL */
	bool used;
};

static TAILQ_HEAD(, agent_question) questions = TAILQ_HEAD_INITIALIZER(questions);
static TAILQ_HEAD(, agent_question) queue = TAILQ_HEAD_INITIALIZER(queue);
static LIST_HEAD(, line) lines;
static size_t line_count;
static struct event *deadline;
static struct task dispatcher;
static uint64_t timeout; /* kept when a reload takes the agent away */

/* The log hears only of a change. */
static void
note_health(const char *fault)
{
	static bool failing;

	if (fault != NULL && !failing)
		log_warn("the OPA agent: %s; calls are refused until it answers", fault);
	else if (fault == NULL && failing)
		log_info("the OPA agent answers again");
	failing = fault != NULL;
}

static void
forget(struct agent_question *question)
{
	TAILQ_REMOVE(&questions, question, by_age);
	if (question->line != NULL)
		question->line->question = NULL;
	else
		TAILQ_REMOVE(&queue, question, in_queue);
	/* Static analysis does not follow TAILQ_REMOVE() to the head of a list. */
	if (TAILQ_FIRST(&questions) == question || TAILQ_FIRST(&queue) == question)
		abort();
	json_decref(question->input);
	free(question);
}

static void
conclude(struct agent_question *question, enum opa_outcome outcome, const char *fault)
{
	agent_done *done = question->done;
	void *owner = question->owner;
	char reason[REASON_SIZE] = "denied by the OPA agent";

	forget(question);
	note_health(outcome == OPA_FAILED ? fault : NULL);
	if (outcome == OPA_FAILED)
		snprintf(reason, sizeof(reason), "the OPA agent: %.160s", fault);
	if (done != NULL)
		done(owner, outcome, reason);
}

/* Its question goes back to the front of the queue. */
static void
hang_up(struct line *line)
{
	struct agent_question *question = line->question;

	if (question != NULL) {
		question->line = NULL;
		TAILQ_INSERT_HEAD(&queue, question, in_queue);
	}
	line->question = NULL;
	LIST_REMOVE(line, entry);
	line_count--;
	dial_cancel(&line->dial);
	wire_abort(&line->wire, false);
	task_schedule(&dispatcher);
}

static void
on_ready(struct wire *wire)
{
	struct line *line = CONTAINER_OF(wire, struct line, wire);
	struct agent_question *question = line->question;
	const struct slice input = buffer_slice(&wire->in);
	const bool ended = wire->ended || wire->error != NULL || wire->write_failed;
	struct opa_reply reply;

	if (input.length == 0 && !ended)
		return;
	/* The agent may have closed an idle connection just as it was used. */
	if (question == NULL || (input.length == 0 && line->used && !question->repeated)) {
		if (question != NULL)
			question->repeated = true;
		hang_up(line);
		return;
	}
	const enum opa_outcome outcome = opa_read_reply(input, ended, &reply);

	if (outcome == OPA_MORE)
		return;
	buffer_consume(&wire->in, input.length);
	line->used = true;
	if (!reply.reusable)
		hang_up(line);
	task_schedule(&dispatcher);
	conclude(question, outcome, reply.fault);
}

static void
release(struct wire *wire)
{
	free(CONTAINER_OF(wire, struct line, wire));
}

static void
ask_dialer(struct dial *dial, struct message *message)
{
	message_start(message, PEER_DIAL_AGENT);
	message_put_number(message, dial->tag);
}

static void
fail_first(const char *cause)
{
	char fault[REASON_SIZE];

	snprintf(fault, sizeof(fault), "cannot connect: %.140s", cause);
	if (!TAILQ_EMPTY(&queue))
		conclude(TAILQ_FIRST(&queue), OPA_FAILED, fault);
}

/* A connection is opened for a question, so each failure costs one, and no more. */
static void
on_dialled(struct dial *dial, const struct dial_answer *answer)
{
	struct line *line = CONTAINER_OF(dial, struct line, dial);

	if (answer->result == DIAL_DONE && wire_open(&line->wire, answer->fd, false) == 0) {
		task_schedule(&dispatcher);
		return;
	}
	hang_up(line);
	fail_first(answer->reason);
}

static void
open_line(void)
{
	static const struct wire_ops wire_ops = { on_ready, release };
	static const struct dial_ops dial_ops = { ask_dialer, on_dialled };
	struct line *line = calloc(1, sizeof(*line));

	if (line == NULL || dial_start(&line->dial, &dial_ops) != 0) {
		free(line);
		fail_first("too many calls are waiting to connect");
		return;
	}
	wire_init(&line->wire, &wire_ops);
	LIST_INSERT_HEAD(&lines, line, entry);
	line_count++;
}

static void
put(struct line *line, struct agent_question *question)
{
	const struct config_opa *opa = &view.ruleset->config.opa;
	char host[ADDRESS_TEXT_SIZE];

	TAILQ_REMOVE(&queue, question, in_queue);
	question->line = line;
	line->question = question;
	/* Out of memory, nothing is sent, and the deadline answers. */
	opa_append_request(wire_output(&line->wire),
	    address_format_port(&opa->socket.address, opa->socket.port, host), opa->path,
	    question->input);
}

/* Gives each idle connection a question, and opens more for those that are left. */
static void
dispatch(struct task *task)
{
	const struct agent_question *question;
	size_t coming = 0, wanted = 0;
	struct line *line;

	while (!agent_is_on() && !TAILQ_EMPTY(&queue))
		conclude(TAILQ_FIRST(&queue), OPA_ALLOWED, NULL);
	LIST_FOREACH (line, &lines, entry) {
		if (line->wire.fd < 0)
			coming++;
		else if (line->question == NULL && !TAILQ_EMPTY(&queue))
			put(line, TAILQ_FIRST(&queue));
	}
	for (question = TAILQ_FIRST(&queue); question != NULL && wanted < LINES_MAX; wanted++)
		question = TAILQ_NEXT(question, in_queue);
	for (; coming < wanted && line_count < LINES_MAX; coming++)
		open_line();
}

static void
on_deadline(evutil_socket_t fd, short events, void *argument)
{
	struct agent_question *oldest;

	task_update_clock();
	while ((oldest = TAILQ_FIRST(&questions)) != NULL && task_now - oldest->asked >= timeout) {
		if (oldest->line != NULL)
			hang_up(oldest->line);
		conclude(oldest, OPA_FAILED, "no answer within opa.timeout");
	}
	if (oldest != NULL)
		child_timer_set(deadline, oldest->asked + timeout - task_now);
}

struct agent_question *
agent_ask(json_t *input, agent_done *done, void *owner)
{
	struct agent_question *question = input != NULL ? malloc(sizeof(*question)) : NULL;

	if (question == NULL) {
		json_decref(input);
		return NULL;
	}
	*question = (struct agent_question){
		.input = input, .done = done, .owner = owner, .asked = task_now
	};
	if (!evtimer_pending(deadline, NULL))
		child_timer_set(deadline, timeout);
	TAILQ_INSERT_TAIL(&questions, question, by_age);
	TAILQ_INSERT_TAIL(&queue, question, in_queue);
	task_schedule(&dispatcher);
	return question;
}

void
agent_cancel(struct agent_question *question)
{
	if (question != NULL && question->line != NULL)
		question->done = NULL;
	else if (question != NULL)
		forget(question);
}

void
agent_reload(const struct ruleset *before)
{
	const struct config_opa *opa = &view.ruleset->config.opa;

	if (agent_is_on())
		timeout = opa->timeout;
	if (before == NULL)
		return;
	const struct config_socket *was = &before->config.opa.socket;

	if (was->port != opa->socket.port || !address_equal(&was->address, &opa->socket.address)) {
		while (!LIST_EMPTY(&lines))
			hang_up(LIST_FIRST(&lines));
	}
	child_timer_set(deadline, 0);
}

void
agent_init(void)
{
	deadline = child_timer(on_deadline, NULL);
	dispatcher.run = dispatch;
}
