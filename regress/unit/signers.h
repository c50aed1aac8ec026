/* The real signer's answers, from a forked process, on director.signer. */
#ifndef REGRESS_UNIT_SIGNERS_H
#define REGRESS_UNIT_SIGNERS_H

#include <sys/wait.h>
#include <unistd.h>

#include "conf/director/signer/protocol.h"
#include "conf/director/signer/signer.h"
#include "conf/sign/certificate.h"
#include "regress/unit/unit.h"

static struct {
	pid_t pid;
	struct buffer root; /* ca.crt */
} signers;

/* It knows this process as that role, and has director.config as it is now. */
static inline void
signers_start(enum director_role asker)
{
	struct buffer keep = { 0 };
	struct message request, reply;
	int pair[2];

	answer_prepare();
	ck_assert_int_eq(answer_open(SLICE(""), SLICE(""), &keep, &signers.root), 0);
	buffer_free(&keep);
	ck_assert_int_eq(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	ck_assert_int_ge(signers.pid = fork(), 0);
	close(pair[signers.pid == 0]);
	channel_init(&director.signer, pair[signers.pid != 0]);
	if (signers.pid != 0) {
		answer_close();
		return;
	}
	while (channel_wait(&director.signer, &request, -1) == 0 &&
	    answer_request(asker, &request, &reply) == 0) {
		channel_send(&director.signer, &reply);
		message_free(&request);
	}
	_exit(0);
}

static inline void
signers_stop(void)
{
	signer_forget();
	channel_close(&director.signer);
	waitpid(signers.pid, NULL, 0);
	buffer_free(&signers.root);
}

/* Appends its public half, as a node sends it. */
static inline struct slice
signers_public(const EVP_PKEY *key, struct buffer *der)
{
	uint8_t *bytes = NULL;
	const int length = i2d_PUBKEY(key, &bytes);

	ck_assert_int_gt(length, 0);
	buffer_append(der, bytes, (size_t)length);
	OPENSSL_free(bytes);
	return buffer_slice(der);
}

static inline X509 *
signers_certificate(struct slice der)
{
	const uint8_t *next = (const uint8_t *)der.data;
	X509 *certificate = d2i_X509(NULL, &next, (long)der.length);

	ck_assert_ptr_nonnull(certificate);
	return certificate;
}

#endif
