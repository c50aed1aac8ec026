/*
 * nova-fetcher makes the node's own HTTPS calls: OAuth2 tokens and Vault's secrets for the keeper,
 * key sets for the workers, and policy bundles and http.get's replies for the engine. It makes no
 * socket, and the dialer connects it only to servers in the config and the policy.
 */
#include <errno.h>
#include <unistd.h>

#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/engine.h"
#include "proxy/fetcher/fetch.h"
#include "proxy/fetcher/jail.h"
#include "proxy/fetcher/keys.h"
#include "proxy/fetcher/library.h"
#include "proxy/fetcher/token.h"

static int
handle_peer(struct link *link, struct message *notice)
{
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(notice, &role, &index, &fd);

	if (error != 0)
		return error;
	switch (role) {
	case ROLE_ENGINE:
		return engine_attach(fd);
	case ROLE_KEEPER:
		return token_attach_keeper(fd);
	case ROLE_DIALER:
		return fetch_attach_dialer(fd);
	case ROLE_WORKER:
		return keys_attach_worker(index, fd);
	default:
		close(fd);
		return -EBADMSG;
	}
}

static void
on_view_changed(const struct ruleset *before)
{
	static bool started;
	const bool afresh = !started || view_is_reload(before);

	if (afresh)
		library_forget_roots();
	if (afresh || before != NULL)
		keys_update(afresh);
	started = true;
	token_send_applied();
	engine_send_applied();
}

int
main(int argc, char **argv)
{
	static const struct link_handler notices[] = { { NOTICE_PEER, handle_peer } };

	child_init(ROLE_FETCHER, argc, argv);
	library_init();
	fetch_init();
	jail_lock(&fetcher_jail);
	view.changed = on_view_changed;
	child_run(notices, COUNT(notices));
	_exit(0);
}
