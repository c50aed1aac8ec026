/*
 * Each pod's SVID from SPIRE, on a stream of its own, or else from the director; in place of
 * identity.h. An SVID serves until it expires or SPIRE withdraws it. Then workers and the engine
 * are told why the pod has none.
 */
#ifndef PROXY_KEEPER_SUBSCRIPTION_H
#define PROXY_KEEPER_SUBSCRIPTION_H

#include "proxy/keeper/key.h"
#include "proxy/keeper/svid.h"

/* Follows the view. */
void subscription_update(void);
/* For a pod of the view, from the director. */
void subscription_install(uint32_t id, const struct svid *svid);
/* The connection to the issuer has come or gone, or has brought something. */
void subscription_review_soon(void);
/* There is a new engine, which has to hear of every pod. */
void subscription_tell_again(void);
/* As identity_sign(). */
size_t subscription_sign(
    uint32_t id, uint64_t serial, struct slice input, uint8_t signature[KEY_SIGNATURE_MAX]);

#endif
