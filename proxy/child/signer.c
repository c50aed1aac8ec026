#include <errno.h>
#include <string.h>

#include "conf/sign/remote.h"
#include "privsep/channel.h"
#include "privsep/log.h"
#include "privsep/watchdog.h"
#include "proxy/child/signer.h"

static struct channel keeper = { .fd = -1 };
static uint64_t tag; /* of the last question */
static bool answer_overdue;

/* Returns whether the keeper owes us nothing. */
static bool
catch_up(void)
{
	struct message late;

	if (answer_overdue && channel_receive(&keeper, &late) == 0) {
		message_free(&late);
		answer_overdue = false;
	}
	return !answer_overdue;
}

void
signer_start(struct message *question, enum peer_message type, uint32_t id)
{
	message_start(question, type);
	message_put_number(question, ++tag);
	message_put_number(question, id);
}

int
signer_ask(struct message *reply, enum peer_message expected)
{
	uint64_t answered;

	if (!signer_is_connected() || !catch_up())
		return -ENOTCONN;
	watchdog_feed();
	const int error = channel_call(&keeper, reply, SIGNER_WAIT_MS);
	if (error == -ETIMEDOUT) {
		log_warn("the keeper is not answering: handshakes fail until it does");
		answer_overdue = true;
	} else if (error != 0) {
		channel_close(&keeper);
	}
	if (error != 0)
		return error;
	message_get_u64(reply, &answered);
	return reply->type == expected && answered == tag ? 0 : -EBADMSG;
}

/* Returns the signature's length, or 0. */
static size_t
sign(const struct remote_name *name, const uint8_t *input, size_t length, uint8_t *out, size_t room)
{
	struct message message;
	struct slice signature = { 0 };

	signer_start(&message, PEER_SIGN, name->id);
	message_put_number(&message, name->serial);
	message_put_bytes(&message, input, length);
	const bool signed_well = signer_ask(&message, PEER_SIGNATURE) == 0 &&
	    message_get_bytes(&message, &signature) == 0 && message_end(&message) == 0 &&
	    signature.length > 0 && signature.length <= room;
	if (signed_well)
		memcpy(out, signature.data, signature.length);
	message_free(&message);
	return signed_well ? signature.length : 0;
}

void
signer_init(void)
{
	remote_init(sign);
}

void
signer_connect(int fd)
{
	channel_close(&keeper);
	channel_init(&keeper, fd);
	answer_overdue = false;
}

bool
signer_is_connected(void)
{
	return keeper.fd >= 0;
}

EVP_PKEY *
signer_key(X509 *certificate, uint32_t id, uint64_t serial)
{
	return remote_key(certificate, (struct remote_name){ id, serial });
}

X509 *
signer_mint(uint32_t id, const char *host, uint16_t port, EVP_PKEY **key)
{
	struct message message;
	struct slice encoded;
	X509 *certificate = NULL;
	uint64_t serial = 0;

	signer_start(&message, PEER_MINT, id);
	message_put_string(&message, host);
	message_put_number(&message, port);
	if (signer_ask(&message, PEER_MINTED) == 0 && message_get_u64(&message, &serial) == 0 &&
	    message_get_bytes(&message, &encoded) == 0 && message_end(&message) == 0 &&
	    encoded.length > 0) {
		const uint8_t *cursor = (const uint8_t *)encoded.data;

		certificate = d2i_X509(NULL, &cursor, (long)encoded.length);
	}
	message_free(&message);
	*key = certificate != NULL ? signer_key(certificate, id, serial) : NULL;
	if (*key != NULL)
		return certificate;
	X509_free(certificate);
	return NULL;
}
