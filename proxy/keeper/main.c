/*
 * nova-keeper holds the node's private keys and reads its secrets. A worker gets certificates,
 * signatures and secrets for the endpoints that it serves, and never a key.
 */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include <openssl/rand.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/keeper/authority.h"
#include "proxy/keeper/bundle.h"
#include "proxy/keeper/date.h"
#include "proxy/keeper/engine.h"
#include "proxy/keeper/feed.h"
#include "proxy/keeper/fetcher.h"
#include "proxy/keeper/identity.h"
#include "proxy/keeper/issuer.h"
#include "proxy/keeper/jail.h"
#include "proxy/keeper/liaison.h"
#include "proxy/keeper/member.h"
#include "proxy/keeper/mint.h"
#include "proxy/keeper/port.h"
#include "proxy/keeper/push.h"
#include "proxy/keeper/secret.h"
#include "proxy/keeper/signing.h"
#include "proxy/keeper/subscription.h"
#include "proxy/keeper/token.h"
#include "proxy/keeper/vault.h"

static int
handle_peer(struct link *link, struct message *notice)
{
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(notice, &role, &index, &fd);

	if (error != 0)
		return error;
	if (role == ROLE_ENGINE && notice->type == NOTICE_PEER)
		return engine_attach(fd);
	if (role == ROLE_FETCHER && notice->type == NOTICE_PEER)
		return fetcher_attach(fd);
	if (role == ROLE_OBSERVER && notice->type == NOTICE_SIGNER)
		return push_attach_observer(fd);
	if (role == ROLE_LIAISON)
		return notice->type == NOTICE_SIGNER ? member_attach_liaison(fd)
		                                     : liaison_attach(fd);
	if (role != ROLE_WORKER || index == 0) {
		close(fd);
		return -EBADMSG;
	}
	if (notice->type == NOTICE_SIGNER)
		return signing_attach(index, fd);
	return feed_attach(index, fd);
}

static void
on_view_changed(const struct ruleset *before)
{
	const bool uses_spire = view.ruleset->config.spire_socket[0] != '\0';
	const bool has_director = view.ruleset->config.director.server_count > 0;
	static bool started;

	/* Before any PEER_APPLIED, so that a node with an unusable CA never becomes ready. */
	authority_start(&view.ruleset->config);
	if (!uses_spire && (before != NULL || bundle_der().length == 0))
		issuer_update(view.ruleset);
	if (has_director && (before != NULL || !started))
		member_update();
	/* A worker takes callers once it has a pod's identity, so the ports' certificates lead. */
	port_update(before != NULL);
	if (uses_spire || has_director)
		subscription_update();
	else
		identity_update();
	mint_update();
	if (view_is_reload(before))
		token_end_backoffs();
	if (view_is_reload(before) || !started)
		vault_configure();
	started = true;
	secret_update(before != NULL);
	feed_flush();
	engine_send_applied();
}

int
main(int argc, char **argv)
{
	static const struct link_handler notices[] = {
		{ NOTICE_PEER, handle_peer },
		{ NOTICE_SIGNER, handle_peer },
	};
	const uint64_t options =
	    OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_CRYPTO_STRINGS;

	child_init(ROLE_KEEPER, argc, argv);
	/* Random numbers by a hash, since the use of one cipher loads them all. */
	if (OPENSSL_init_crypto(options, NULL) != 1 ||
	    RAND_set_DRBG_type(NULL, "HASH-DRBG", NULL, NULL, "SHA256") != 1 || RAND_status() != 1)
		log_fatal("cannot start OpenSSL: %s", certificate_failure());
	member_init();
	jail_lock(&keeper_jail);
	if (getenv(CHILD_ENV_CHECK) != NULL)
		push_check_and_exit();
	date_watch();
	view.changed = on_view_changed;
	child_run(notices, COUNT(notices));
	_exit(0);
}
