/*
 * The node as a member of a fleet: its key, and the certificate that it gets for a join token.
 *
 * They live in state_dir/node.pem: a version line, the digest of the last token that was spent, the
 * key, and once the node has joined, the certificate.
 */
#ifndef PROXY_KEEPER_MEMBER_H
#define PROXY_KEEPER_MEMBER_H

#include "conf/session/session.h"

/* Before the jail. */
void member_init(void);
/* Follows the view. Exits if there is a file that it cannot use. */
void member_update(void);
/* Takes the channel on which the liaison asks for certificates and signatures. */
int member_attach_liaison(int fd);

/* Sends SESSION_JOIN. */
void member_join(void);
/* There is a new session, on which a renewal that is due is asked for. */
void member_start_over(void);
/* Makes a renewal due. */
void member_renew(void);
void member_take_certificate(struct slice der);
void member_take_refusal(enum session_refusal code);

#endif
