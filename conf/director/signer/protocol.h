/* Requests to the signer. Each starts with a tag; an answer is that, an errno or 0, and bytes. */
#ifndef CONF_DIRECTOR_SIGNER_PROTOCOL_H
#define CONF_DIRECTOR_SIGNER_PROTOCOL_H

#include "conf/director/child/child.h"

#define SIGNER_SERVER_SECONDS (UINT64_C(30) * 86400)

enum signer_message {
	SIGNER_ANSWER = 1,
	SIGNER_ROOT,      /* -> ca.crt */
	SIGNER_TRUST,     /* -> the "trust" directive */
	SIGNER_TOKEN,     /* a key id or "", a payload -> the signature of that JWS */
	SIGNER_SERVER,    /* -> a new certificate for the server */
	SIGNER_HANDSHAKE, /* a digest -> its signature by that certificate's key */
	SIGNER_NODE,      /* a name, seconds, a key -> a certificate */
	SIGNER_POD,       /* a tenant, a workload, an address, seconds, a key -> a certificate */
};

/* answer.c, in the signer. */

/* Notes the names for the server's certificate. It looks at the machine, so precedes the jail. */
void answer_prepare(void);
director_key_opener answer_open;
/* Starts the reply, unless the request is malformed. */
int answer_request(enum director_role asker, struct message *request, struct message *reply);
void answer_close(void);

#endif
