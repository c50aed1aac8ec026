/*
 * Each pod's SVID from the director: asked for when the pod appears, and again at half its life.
 *
 * The certificates are kept in state_dir/svids, so pods outlive a restart while the node is cut
 * off. Their keys are not: each follows from the node's own CA key, the pod's token and a random
 * number.
 */
#ifndef PROXY_KEEPER_PETITION_H
#define PROXY_KEEPER_PETITION_H

#include "conf/session/session.h"

/* Follows the view, once the subscriptions have. */
void petition_update(void);
/* Asks for what is due, and stores what has come. */
void petition_review(void);
/* There is a new session, which knows nothing of earlier requests. */
void petition_start_over(void);
/* The date has jumped: what is held may not be valid now, or may have been dropped. */
void petition_renew_all(void);
void petition_take_answer(const struct session_certified *answer);
/* Why that pod's last request failed, or "". */
const char *petition_fault(uint32_t id);

#endif
