#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "conf/sign/certificate.h"
#include "conf/sign/sign.h"
#include "privsep/log.h"
#include "privsep/slice.h"
#include "proxy/child/child.h"
#include "proxy/child/stored.h"
#include "proxy/child/view.h"
#include "proxy/keeper/liaison.h"
#include "proxy/keeper/member.h"
#include "proxy/keeper/member_file.h"
#include "proxy/keeper/private.h"
#include "proxy/keeper/uplink.h"
#include "proxy/keeper/vouch.h"

#define FILE_NAME "node.pem"
#define REVIEW_MS 1000   /* the date can jump, so no timer is set for a renewal */
#define HURRY_SECONDS 60 /* with less than this left, it is looked at more often */
#define HURRY_MS 100
#define ASK_AGAIN_SECONDS 10

static char host[HOST_SIZE];
static struct buffer roots; /* the director's, in DER */
static struct event *timer;

static struct member_file stored;
static struct key signer;
static struct buffer chain;
static time_t renewal, asked;
static bool unsaved;
static bool revoked; /* or so the liaison has said */

/* A node that joins again leaves its old key behind. */
static EVP_PKEY *joining_key;
static char joining_token[SIGN_DIGEST_SIZE];

void
member_init(void)
{
	gethostname(host, sizeof(host) - 1);
}

/* Each certificate has a serial of its own, by which the liaison knows that it has changed. */
static void
adopt(void)
{
	key_forget(&signer);
	buffer_free(&chain);
	if (key_adopt(&signer, stored.key) != 0 ||
	    (stored.certificate != NULL && certificate_append_der(&chain, stored.certificate) != 0))
		log_fatal("cannot use the node's key: %s", certificate_failure());
}

static int
save(void)
{
	BIO *text = member_file_write(&stored);
	char *data = NULL;

	if (text == NULL)
		log_fatal("cannot write the node's key: %s", certificate_failure());
	const size_t length = (size_t)BIO_get_mem_data(text, &data);
	const int error = stored_save(SLOT_NODE_KEY, (struct slice){ data, length });

	BIO_free(text);
	if (error != 0 && !unsaved)
		log_warn("cannot write %s/" FILE_NAME ": %s; trying each second",
		    view.ruleset->config.state_dir, strerror(-error));
	unsaved = error != 0;
	return error;
}

static int
take(struct slice text, void *context)
{
	const char **fault = context;

	*fault = member_file_read(text, &stored);
	return *fault != NULL ? -EBADMSG : 0;
}

static void
load(void)
{
	static const struct stored_file file = { SLOT_NODE_KEY, FILE_NAME, PRIVATE_FILE_MAX,
		.secret = true, .take = take };
	const char *fault = NULL;
	const int error = stored_load(&file, view.ruleset->config.state_dir, &fault);

	if (error == -ENOENT)
		return;
	if (error != 0)
		log_fatal("%s/" FILE_NAME
		          ": %s; restore the file, or move it away and give the node "
		          "a new token",
		    view.ruleset->config.state_dir, fault != NULL ? fault : strerror(-error));
	adopt();
	if (stored.certificate != NULL)
		renewal = (vouch_start(stored.certificate) + vouch_end(stored.certificate)) / 2;
}

/* Renews the certificate, and stores it, if either is due. */
static void
on_review(evutil_socket_t fd, short events, void *argument)
{
	const time_t now = time(NULL),
	             left = stored.certificate != NULL ? vouch_end(stored.certificate) - now : 0;
	uint8_t room[SESSION_KEY_MAX];
	struct message frame;

	child_timer_set(timer, left > 0 && left < HURRY_SECONDS ? HURRY_MS : REVIEW_MS);
	if (unsaved && !child.superseded)
		save();
	if (stored.certificate == NULL || !liaison_is_connected() || now < renewal ||
	    (now >= asked && now < asked + ASK_AGAIN_SECONDS))
		return;
	const struct slice public_key = vouch_public_key(stored.key, room);

	asked = now;
	message_start(&frame, SESSION_RENEW);
	message_put_bytes(&frame, public_key.data, public_key.length);
	liaison_send(&frame);
}

void
member_start_over(void)
{
	asked = 0;
	if (timer != NULL)
		child_timer_set(timer, 0);
}

void
member_renew(void)
{
	renewal = 0;
	member_start_over();
}

void
member_update(void)
{
	buffer_free(&roots);
	uplink_read_roots(buffer_slice(&view.ruleset->bundle.roots), &roots);
	if (timer != NULL)
		return;
	timer = child_timer(on_review, NULL);
	load();
	member_start_over();
}

/* Returns NULL and a token that this node has not spent, or why there is none. Wipe the file. */
static const char *
read_token(struct private_file *file, struct slice *token, char digest[SIGN_DIGEST_SIZE])
{
	const char *const names[] = { CONFIG_DIRECTOR_FOLDER, "token", NULL };
	const char *fault = private_read_token(names, file, token);

	if (fault != NULL)
		return fault;
	if (token->length >= SESSION_TOKEN_SIZE)
		return "it is too long for a join token";
	sign_digest(*token, digest);
	return strcmp(digest, stored.spent) == 0 ? "it is spent" : NULL;
}

/* Why the certificate will not do, or NULL. */
static const char *
judge_certificate(void)
{
	char name[HOST_SIZE];

	if (stored.certificate == NULL)
		return "the node has not joined";
	if (!vouch_is_signed(stored.certificate, buffer_slice(&roots)))
		return "the node's certificate is not from the CA in director.ca";
	/* A copy of a node's disk would otherwise take that node's session, and its pods. */
	if (!vouch_is_named(
	        stored.certificate, config_fleet_name(&view.ruleset->config, host, name)))
		return "the node's certificate has another node's name";
	return vouch_end(stored.certificate) <= time(NULL) ? "the node's certificate has expired"
	                                                   : NULL;
}

/*
 * The first key is stored before it is shown, so that a join whose answer is lost can be repeated.
 */
static bool
prepare_key(char why[PUSH_WHY_SIZE])
{
	if (stored.key == NULL) {
		stored.key = certificate_make_key();
		adopt();
		save();
	}
	if (unsaved) {
		snprintf(why, PUSH_WHY_SIZE, "the node's key cannot be stored in state_dir");
		return false;
	}
	if (joining_key == NULL && stored.certificate != NULL)
		joining_key = certificate_make_key();
	else if (joining_key == NULL && EVP_PKEY_up_ref(stored.key) == 1)
		joining_key = stored.key;
	return true;
}

static void
identify(struct uplink_identity *identity)
{
	const struct config *config = &view.ruleset->config;
	const char *lack = judge_certificate(), *fault = "";
	char digest[SIGN_DIGEST_SIZE], name[HOST_SIZE];
	struct private_file file;
	struct slice token;

	if (lack != NULL || revoked) {
		fault = read_token(&file, &token, digest);
		private_wipe(&file);
	}
	identity->roots = buffer_slice(&roots);
	if (fault == NULL) {
		/* Its serial differs from the certificate's, though nothing is signed by it. */
		identity->serial = prepare_key(identity->why) ? UINT32_MAX : 0;
	} else if (lack == NULL) {
		identity->serial = signer.serial;
		identity->chain = buffer_slice(&chain);
	} else {
		snprintf(identity->why, sizeof(identity->why),
		    "%s, and needs the output of \"novactl token create node:%.63s\" in "
		    "%.200s/" CONFIG_DIRECTOR_FOLDER "/token: %s",
		    lack, config_fleet_name(config, host, name), config->secrets_dir, fault);
	}
}

static const struct key *
signing_key(void)
{
	return stored.certificate != NULL ? &signer : NULL;
}

int
member_attach_liaison(int fd)
{
	static struct uplink_service service = { .identify = identify, .key = signing_key };

	return uplink_attach(&service, fd);
}

void
member_join(void)
{
	struct session_join join = { 0 };
	uint8_t room[SESSION_KEY_MAX];
	struct private_file file;
	char name[HOST_SIZE];
	struct message frame;
	struct slice token;

	if (joining_key == NULL)
		return;
	if (read_token(&file, &token, joining_token) == NULL) {
		memcpy(join.token, token.data, token.length);
		snprintf(join.node, sizeof(join.node), "%.63s",
		    config_fleet_name(&view.ruleset->config, host, name));
		join.key = vouch_public_key(joining_key, room);
		session_put_join(&frame, &join);
		liaison_send(&frame);
	}
	explicit_bzero(join.token, sizeof(join.token));
	private_wipe(&file);
}

void
member_take_certificate(struct slice der)
{
	const bool joins = !liaison_is_connected();
	X509 *next = vouch_read(der, joins ? joining_key : stored.key);

	if (next == NULL || !vouch_is_signed(next, buffer_slice(&roots))) {
		log_warn("the node's new certificate is not of its key, or not from director.ca");
		X509_free(next);
		return;
	}
	if (joins) {
		log_info("joined the fleet");
		EVP_PKEY_free(stored.key);
		stored.key = joining_key;
		memcpy(stored.spent, joining_token, sizeof(stored.spent));
	} else {
		EVP_PKEY_free(joining_key);
	}
	joining_key = NULL;
	revoked = false;
	X509_free(stored.certificate);
	stored.certificate = next;
	renewal = (time(NULL) + vouch_end(stored.certificate) + 1) / 2;
	asked = 0;
	adopt();
	save();
	liaison_tell_enrolled();
}

/* With a token and a certificate that are both refused, the node tries each in turn. */
void
member_take_refusal(enum session_refusal code)
{
	if (code == REFUSED_REVOKED || code == REFUSED_TOKEN)
		revoked = code == REFUSED_REVOKED;
}
