#include "proxy/fetcher/engine.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/fetcher/bundle.h"
#include "proxy/fetcher/feed.h"

static struct link engine;

int
engine_attach(int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_RULESET, view_handle_ruleset },
		{ PEER_TABLE, view_handle_table },
		{ PEER_FETCH_BUNDLE, bundle_handle_fetch },
		{ PEER_DOWNLOAD, feed_handle_download },
		{ PEER_DOWNLOAD_CANCEL, feed_handle_cancel },
	};
	static const struct link_kind kind = { "the engine", handlers, COUNT(handlers), NULL };

	feed_drop_all();
	return link_open(&engine, child.base, fd, &kind);
}

void
engine_send(struct message *message)
{
	link_send(&engine, message);
}

void
engine_send_applied(void)
{
	view_send_applied(&engine);
}

void
engine_count(enum fetch_kind kind, bool succeeded)
{
	struct message message;

	message_start(&message, PEER_FETCHED);
	message_put_number(&message, kind);
	message_put_number(&message, succeeded);
	link_send(&engine, &message);
}
