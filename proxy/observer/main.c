/*
 * nova-observer. It turns what pods did against their runtime policies into findings. It has no
 * traffic, decides nothing that a pod may do, and reaches no file but its reports.
 *
 *   ring.c, worker.c, guest.c  the sources        attribute.c  whose act, and by which policy
 *   sink.c, report.c, push.c   where findings go  tally.c      health, counts and losses
 */
#include <sys/random.h>
#include <unistd.h>

#include <jansson.h>
#include <openssl/crypto.h>

#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/samples.h"
#include "proxy/child/signer.h"
#include "proxy/child/uplink.h"
#include "proxy/child/view.h"
#include "proxy/observer/attribute.h"
#include "proxy/observer/folder.h"
#include "proxy/observer/guest.h"
#include "proxy/observer/jail.h"
#include "proxy/observer/report.h"
#include "proxy/observer/ring.h"
#include "proxy/observer/roster.h"
#include "proxy/observer/sink.h"
#include "proxy/observer/tally.h"
#include "proxy/observer/worker.h"

static struct link engine;
static struct link successor; /* once superseded, it counts through the next observer */

static void
drain_sources(void)
{
	ring_drain();
	workers_drain();
	guests_drain();
}

static void
send_counts(void)
{
	tally_send();
	if (!child.superseded)
		samples_send(&engine);
}

static void
follow_view(const struct ruleset *before)
{
	static bool started;

	if (!started || view_is_reload(before))
		sinks_configure();
	if (!started)
		folder_sweep();
	started = true;
	roster_follow();
	workers_follow();
	guests_follow();
	attribute_review(false);
	tally_send();
	view_send_applied(&engine);
}

/* What has come by now happened under the policies that are about to be replaced. */
static int
handle_ruleset(struct link *link, struct message *message)
{
	drain_sources();
	return view_handle_ruleset(link, message);
}

static int
handle_collect(struct link *link, struct message *message)
{
	struct message answer;
	uint64_t serial;

	message_get_u64(message, &serial);
	if (message_end(message) != 0)
		return -EBADMSG;
	drain_sources();
	if (message->type == PEER_FLUSH) {
		attribute_review(true);
		sinks_flush();
		reports_write_all();
	}
	send_counts();
	message_start(&answer, PEER_COLLECTED);
	message_put_number(&answer, serial);
	link_send(link, &answer);
	return 0;
}

static int
handle_peer(struct link *link, struct message *notice)
{
	static const struct link_handler handlers[] = {
		{ PEER_RULESET, handle_ruleset },
		{ PEER_TABLE, view_handle_table },
		{ PEER_RING, ring_handle_number },
		{ PEER_COLLECT, handle_collect },
		{ PEER_FLUSH, handle_collect },
	};
	static const struct link_kind kind = { "the engine", handlers, COUNT(handlers), NULL };
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(notice, &role, &index, &fd);

	if (error != 0)
		return error;
	if (role == ROLE_WORKER)
		return workers_open(index, fd);
	if (role == ROLE_DIALER)
		return uplink_attach_dialer(fd);
	if (role == ROLE_KEEPER) {
		signer_connect(fd);
		return 0;
	}
	if (role == ROLE_ENGINE) {
		tally_use(&engine, &successor);
		return link_open(&engine, child.base, fd, &kind);
	}
	close(fd);
	return -EBADMSG;
}

static int
handle_sibling(struct link *link, struct message *notice)
{
	static const struct link_handler handlers[] = {
		{ PEER_SOURCE, tally_handle_elder },
		{ PEER_SAMPLE, samples_handle },
	};
	static const struct link_kind kind = { "another observer", handlers, COUNT(handlers),
		NULL };
	static struct link elders[ELDERS_LEFT_MAX];
	struct link *sibling = child.superseded ? &successor : elders;
	enum role role;
	uint32_t index;
	int fd;
	const int error = child_get_peer(notice, &role, &index, &fd);

	if (error != 0)
		return error;
	while (!child.superseded && link_is_open(sibling) && sibling < elders + COUNT(elders) - 1)
		sibling++;
	return link_open(sibling, child.base, fd, &kind);
}

/* After an upgrade it stays on for the workers of its own generation. */
static void
retire(void)
{
	ring_close();
	guests_close();
	send_counts();
}

/* Each would otherwise look for a file when it is first used. */
static void
prepare_libraries(void)
{
	uint32_t seed;

	if (OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT, NULL) != 1 ||
	    getrandom(&seed, sizeof(seed), 0) != sizeof(seed))
		log_fatal("cannot initialise OpenSSL, or get a random number");
	json_object_seed(seed | 1);
}

int
main(int argc, char **argv)
{
	static const struct link_handler notices[] = {
		{ NOTICE_PEER, handle_peer },
		{ NOTICE_SIGNER, handle_peer },
		{ NOTICE_SIBLING, handle_sibling },
	};

	child_init(ROLE_OBSERVER, argc, argv);
	prepare_libraries();
	attribute_init();
	sinks_prepare();
	jail_lock_beneath(&observer_jail, folder_open(), OBSERVER_RIGHTS);
	view.changed = follow_view;
	view.release = attribute_keep_former;
	child.retire = retire;
	child_run(notices, COUNT(notices));
	retire();
	workers_drain();
	attribute_review(true);
	sinks_finish();
	send_counts();
	_exit(0);
}
