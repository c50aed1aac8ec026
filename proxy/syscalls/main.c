/*
 * nova-syscalls, the syscall supervisor. It answers the shims' questions from their pods' profiles,
 * and logs every call that it or a shim refuses. It has no policy, no key and no traffic.
 *
 *   pod.c   the roster, and each pod's listener     judge.c  the profiles, and decisions
 *   shim.c  connections and their frames            audit.c  each pod's share of the log
 */
#include <unistd.h>

#include "privsep/file.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/samples.h"
#include "proxy/syscalls/jail.h"
#include "proxy/syscalls/judge.h"

static struct link engine;

static void
leave(void)
{
	event_base_loopbreak(child.base);
}

static void
send_serial(enum peer_message type, uint64_t serial)
{
	struct message message;

	message_start(&message, type);
	message_put_number(&message, serial);
	link_send(&engine, &message);
}

/* Exiting is how it fails closed. After an upgrade that is no fault: its successor takes over. */
static int
handle_publication(struct link *link, struct message *message)
{
	const bool is_roster = message->type == PEER_ROSTER;
	struct message contents = { .fd = -1 };
	uint64_t serial;
	int fd = -1;

	message_get_u64(message, &serial);
	int error = message_get_fd(message, &fd);
	if (error == 0)
		error = file_read_sealed(fd, &contents.bytes);
	if (error == 0)
		error = message_open(&contents);
	if (error == 0)
		error = is_roster ? pods_take_roster(&contents) : judge_take_catalog(&contents);
	if (error != 0 && child.superseded)
		_exit(0);
	if (error != 0)
		log_fatal(
		    "cannot load the %s: %s", is_roster ? "pods" : "profiles", strerror(-error));
	close(fd);
	message_free(&contents);
	if (is_roster)
		send_serial(PEER_APPLIED, serial);
	return message_end(message);
}

static int
handle_collect(struct link *link, struct message *message)
{
	uint64_t serial;

	message_get_u64(message, &serial);
	if (message_end(message) != 0)
		return -EBADMSG;
	samples_send(link);
	send_serial(PEER_COLLECTED, serial);
	return 0;
}

static int
handle_peer(struct link *link, struct message *notice)
{
	static const struct link_handler handlers[] = {
		{ PEER_CATALOG, handle_publication },
		{ PEER_ROSTER, handle_publication },
		{ PEER_COLLECT, handle_collect },
	};
	static const struct link_kind kind = { "the engine", handlers, COUNT(handlers), NULL };
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(notice, &role, &index, &fd);

	if (error != 0)
		return error;
	if (role == ROLE_ENGINE)
		return link_open(&engine, child.base, fd, &kind);
	close(fd);
	return -EBADMSG;
}

int
main(int argc, char **argv)
{
	static const struct link_handler notices[] = {
		{ NOTICE_PEER, handle_peer },
		{ NOTICE_AUDIT_LOG, audit_handle_log },
	};

	child_init(ROLE_SYSCALLS, argc, argv);
	jail_lock(&syscalls_jail);
	/* It has nothing to drain: each shim calls its successor, and asks again. */
	child.retire = leave;
	child_run(notices, COUNT(notices));
	pods_close();
	_exit(0);
}
