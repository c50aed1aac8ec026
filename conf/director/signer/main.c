/* nova-director-signer: holds the fleet's private keys, with no network and no database. */
#include <time.h>

#include <openssl/rand.h>

#include "conf/director/signer/protocol.h"
#include "conf/sign/certificate.h"
#include "privsep/log.h"

/* An asker waits for each answer, so one that leaves this many unread is misbehaving. */
#define UNREAD_MAX 256

static struct link askers[DIRECTOR_ROLE_COUNT];

static int
handle_request(struct link *link, struct message *request)
{
	struct message reply;

	if (link->channel.queued >= UNREAD_MAX)
		return -ENOBUFS;
	const int error = answer_request((enum director_role)(link - askers), request, &reply);

	return error != 0 ? error : link_send(link, &reply);
}

static void
on_peer(enum director_role role, int fd)
{
	static const struct link_handler handlers[] = {
		{ SIGNER_ROOT, handle_request },
		{ SIGNER_TRUST, handle_request },
		{ SIGNER_TOKEN, handle_request },
		{ SIGNER_SERVER, handle_request },
		{ SIGNER_HANDSHAKE, handle_request },
		{ SIGNER_NODE, handle_request },
		{ SIGNER_POD, handle_request },
	};
	static const struct link_kind kind = { "an asker", handlers, COUNT(handlers), NULL };

	if (link_open(&askers[role], director.base, fd, &kind) != 0)
		log_fatal("out of memory");
}

int
main(int argc, char **argv)
{
	const uint64_t options =
	    OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_ATEXIT | OPENSSL_INIT_LOAD_CRYPTO_STRINGS;

	director_init(DIRECTOR_SIGNER, argc, argv);
	if (OPENSSL_init_crypto(options, NULL) != 1 || RAND_status() != 1)
		log_fatal("cannot start OpenSSL: %s", certificate_failure());
	/* The C library reads the time zone at its first use of a date. */
	tzset();
	answer_prepare();
	director.peer = on_peer;
	director_lock(NULL, 0);
	director_open_keys(answer_open);
	director_run();
}
