/* What Vault answers: a secret of the KV engine's version 2, and the lease of a token. */
#ifndef PROXY_PROTOCOL_VAULT_H
#define PROXY_PROTOCOL_VAULT_H

#include "privsep/base.h"

#define VAULT_VALUE_MAX 16384
#define VAULT_TOKEN_MAX 8192
#define VAULT_LEASE_MOST_S 86400 /* a longer one is renewed as if it were this */

enum vault_call {
	VAULT_LOGIN, /* by AppRole */
	VAULT_LOOK_UP,
	VAULT_RENEW,
	VAULT_READ,
	VAULT_READ_RECORD, /* the same; but if the field is absent, all the fields as JSON */
};

enum vault_outcome {
	VAULT_DONE,
	VAULT_ABSENT,    /* Vault itself says that there is no usable secret there */
	VAULT_FORBIDDEN, /* the token is dead, or its policy does not allow the call */
	VAULT_REJECTED,  /* the role or its secret id is wrong */
	VAULT_FAILED,    /* nothing was learnt */
};

struct vault_answer {
	enum vault_outcome outcome;
	const char *fault; /* in words of our own, since a server may echo a secret; or NULL */
	uint32_t lease_s;  /* 0 for a token that does not expire */
	bool renewable;
	size_t length;
	char value[VAULT_VALUE_MAX]; /* the secret, or the token of a login */
};

/*
 * The field matters only to a read. With VAULT_FAILED, a NULL fault means the status says it all.
 */
void vault_read_answer(enum vault_call call, const char *field, uint32_t status, struct slice body,
    struct vault_answer *answer);

/* Can it stand in a header as a token, or in JSON as a secret id, just as it is? */
static inline bool
vault_is_token(struct slice text)
{
	for (size_t i = 0; i < text.length; i++) {
		if (text.data[i] <= ' ' || text.data[i] > '~' || text.data[i] == '"' ||
		    text.data[i] == '\\')
			return false;
	}
	return text.length > 0 && text.length <= VAULT_TOKEN_MAX;
}

#endif
