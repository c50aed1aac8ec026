#include <errno.h>
#include <stdio.h>

#include "proxy/child/child.h"
#include "proxy/child/peers.h"
#include "proxy/child/view.h"
#include "proxy/keeper/fetcher.h"
#include "proxy/keeper/private.h"
#include "proxy/keeper/secret.h"
#include "proxy/keeper/token.h"
#include "proxy/keeper/vault.h"

static struct link fetcher;
static uint64_t applied;

static int
handle_applied(struct link *link, struct message *message)
{
	if (message_get_u64(message, &applied) != 0 || message_end(message) != 0)
		return -EBADMSG;
	secret_review();
	return 0;
}

/* Read for each request, so that a new token needs no reload. */
static int
handle_bundle_token(struct link *link, struct message *request)
{
	static const char *const names[] = { CONFIG_BUNDLE_FOLDER, "token", NULL };
	struct private_file file = { 0 };
	char failure[FETCH_FAILURE_SIZE] = "";
	struct slice token = SLICE("");
	struct message answer;
	uint64_t tag;

	if (message_get_u64(request, &tag) != 0 || message_end(request) != 0)
		return -EBADMSG;
	const char *fault = view.complete && view.ruleset->config.bundle.bearer
	    ? private_read_token(names, &file, &token)
	    : "the keeper has yet to hear of it";
	if (fault != NULL)
		snprintf(failure, sizeof(failure), "cannot read %s/%s in secrets_dir: %s", names[0],
		    names[1], fault);
	message_start(&answer, PEER_BUNDLE_TOKEN);
	answer.sensitive = true;
	message_put_number(&answer, tag);
	message_put_string(&answer, failure);
	message_put_bytes(&answer, token.data, token.length);
	private_wipe(&file);
	return link_send(link, &answer);
}

/* What it was asked for is asked again of the next. */
static void
on_gone(struct link *link)
{
	applied = 0;
	token_forget_fetches();
	vault_forget_calls();
}

int
fetcher_attach(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_APPLIED, handle_applied },
		{ PEER_TOKEN, token_handle_answer },
		{ PEER_VAULT_ANSWER, vault_handle_answer },
		{ PEER_BUNDLE_TOKEN_WANTED, handle_bundle_token },
	};
	static const struct link_kind kind = { "the fetcher", handlers, COUNT(handlers), on_gone };

	on_gone(&fetcher);
	return link_open(&fetcher, child.base, fd, &kind);
}

bool
fetcher_knows(uint64_t serial)
{
	return applied != 0 && applied >= serial;
}

uint64_t
fetcher_new_tag(void)
{
	static uint64_t last_tag;

	return ++last_tag;
}

int
fetcher_send(struct message *request)
{
	return link_send(&fetcher, request);
}
