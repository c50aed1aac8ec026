/* The text of state_dir/node.pem. No I/O. */
#ifndef PROXY_KEEPER_MEMBER_FILE_H
#define PROXY_KEEPER_MEMBER_FILE_H

#include <openssl/x509.h>

#include "conf/sign/sign.h"

struct member_file {
	EVP_PKEY *key;
	X509 *certificate;            /* NULL until the node has joined */
	char spent[SIGN_DIGEST_SIZE]; /* of the token that it joined with, or "" */
};

/* Returns NULL, or what is wrong, and then leaves nothing to free. */
const char *member_file_read(struct slice text, struct member_file *file);
/* The text, in secure memory, or NULL. */
BIO *member_file_write(const struct member_file *file);

#endif
