/*
 * nova-liaison keeps the node's session with a director. It reads what comes off the network, and
 * so is trusted with nothing: the keeper holds the key, and the engine checks every signature.
 *
 *   contact.c  which director to try, and when      talk.c  one connection, and its frames
 */
#include <errno.h>
#include <unistd.h>

#include <jansson.h>

#include "proxy/child/child.h"
#include "proxy/child/signer.h"
#include "proxy/liaison/contact.h"
#include "proxy/liaison/jail.h"
#include "proxy/liaison/talk.h"

#define ENGINE_WAIT_MS 30000

struct liaison liaison;
static struct event *forsaken;

/* A node has one session, so after an upgrade this one makes way at once. */
static void
leave(void)
{
	talk_close();
	event_base_loopbreak(child.base);
}

/* An engine that has closed the channel gets another only from a new liaison. */
static void
on_forsaken(evutil_socket_t fd, short events, void *argument)
{
	leave();
}

/* The next engine needs a snapshot, and a node with none is in no state to hold a lease. */
static void
on_engine_gone(struct link *link)
{
	contact_suspend();
	child_timer_set(forsaken, ENGINE_WAIT_MS);
}

static int
attach_engine(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_DIRECTORS, contact_handle_directors },
		{ PEER_FRAME, talk_handle_frame },
	};
	static const struct link_kind kind = { "the engine", handlers, COUNT(handlers),
		on_engine_gone };

	contact_suspend();
	evtimer_del(forsaken);
	return link_open(&liaison.engine, child.base, fd, &kind);
}

static int
attach_keeper(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_ENROLLED, contact_handle_enrolled },
		{ PEER_FRAME, talk_handle_frame },
	};
	static const struct link_kind kind = { "the keeper", handlers, COUNT(handlers), NULL };
	const int error = link_open(&liaison.keeper, child.base, fd, &kind);

	contact_tell(&liaison.keeper);
	return error;
}

static int
handle_peer(struct link *link, struct message *notice)
{
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(notice, &role, &index, &fd);

	if (error != 0)
		return error;
	if (child.superseded) {
		close(fd);
		leave();
		return 0;
	}
	if (role == ROLE_ENGINE)
		return attach_engine(fd);
	if (role == ROLE_DIALER)
		return uplink_attach_dialer(fd);
	if (role != ROLE_KEEPER) {
		close(fd);
		return -EBADMSG;
	}
	if (notice->type == NOTICE_PEER)
		return attach_keeper(fd);
	signer_connect(fd);
	return 0;
}

int
main(int argc, char **argv)
{
	static const struct link_handler notices[] = {
		{ NOTICE_PEER, handle_peer },
		{ NOTICE_SIGNER, handle_peer },
	};

	child_init(ROLE_LIAISON, argc, argv);
	/* Left to its first use, this would open /dev/urandom. */
	json_object_seed(0);
	forsaken = child_timer(on_forsaken, NULL);
	contact_init();
	talk_init();
	jail_lock(&liaison_jail);
	child.retire = leave;
	child_run(notices, COUNT(notices));
	talk_close();
	_exit(0);
}
