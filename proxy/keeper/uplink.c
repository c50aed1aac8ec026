#include <errno.h>

#include <openssl/err.h>
#include <openssl/pem.h>

#include "conf/sign/certificate.h"
#include "proxy/child/child.h"
#include "proxy/child/view.h"
#include "proxy/keeper/sign_request.h"
#include "proxy/keeper/uplink.h"

#define ANSWERS_UNREAD_MAX 16

const char *
uplink_read_roots(struct slice text, struct buffer *roots)
{
	BIO *source = BIO_new_mem_buf(text.data, (int)text.length);
	X509 *root;

	/* The empty passphrase keeps OpenSSL from asking a terminal for one. */
	while (source != NULL &&
	    (root = PEM_read_bio_X509_AUX(source, NULL, NULL, (void *)"")) != NULL) {
		certificate_append_der(roots, root);
		X509_free(root);
	}
	BIO_free(source);
	const bool whole = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;

	ERR_clear_error();
	if (!whole || roots->failed)
		return "a certificate in it is damaged or cut short";
	return buffer_length(roots) > 0 ? NULL : "it holds no certificate in PEM";
}

static int
send_answer(struct link *link, struct message *reply)
{
	const int error = link_send(link, reply);

	return link->channel.queued < ANSWERS_UNREAD_MAX ? error : -ENOBUFS;
}

static int
handle_identity(struct link *link, struct message *request)
{
	struct uplink_identity identity = { .roots = SLICE(""), .chain = SLICE("") };
	struct message reply;
	uint64_t tag, serial;
	uint32_t id;

	message_get_u64(request, &tag);
	message_get_u32(request, &id);
	message_get_u64(request, &serial);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (view.complete && view.serial >= serial)
		CONTAINER_OF(link, struct uplink_service, link)->identify(&identity);
	message_start(&reply, PEER_UPLINK_IDENTITY);
	message_put_number(&reply, tag);
	message_put_string(&reply, identity.why);
	message_put_number(&reply, identity.serial);
	message_put_bytes(&reply, identity.roots.data, identity.roots.length);
	message_put_bytes(&reply, identity.chain.data, identity.chain.length);
	return send_answer(link, &reply);
}

static int
handle_sign(struct link *link, struct message *message)
{
	uint8_t signature[KEY_SIGNATURE_MAX];
	struct message reply;
	struct sign_request request;

	if (sign_request_get(message, &request) != 0)
		return -EBADMSG;
	const struct key *key = CONTAINER_OF(link, struct uplink_service, link)->key();
	const size_t length =
	    key != NULL ? key_sign(key, request.serial, request.digest, signature) : 0;

	sign_request_answer(&request, signature, length, &reply);
	return send_answer(link, &reply);
}

int
uplink_attach(struct uplink_service *service, int fd)
{
	static const struct link_handler handlers[] = {
		{ PEER_UPLINK_IDENTITY, handle_identity },
		{ PEER_SIGN, handle_sign },
	};
	static const struct link_kind kind = { "an uplink's child", handlers, COUNT(handlers),
		NULL };

	return link_open(&service->link, child.base, fd, &kind);
}
