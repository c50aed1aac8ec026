/*
 * The socket on which someone else's VMM calls out, beside its own. nova-socket binds it, and the
 * monitor holds it. The VMM's folder may come late, or be made again, so each is looked at in turn.
 */
#ifndef PROXY_ENGINE_PODS_VMM_H
#define PROXY_ENGINE_PODS_VMM_H

#include "privsep/buffer.h"
#include "privsep/socket_requests.h"

struct pod;

struct vmm {
	struct socket_file listener; /* is stored; zeros while there is none */
	int error;                   /* of the last look */
};

/* Spells out a declared vsock_path, or says why it cannot be one. It need not exist. */
bool vmm_resolve(const char *given, char path[SOCKET_PATH_SIZE], struct buffer *why);
/* The rest do nothing for a pod with no vsock_path. This one looks now, and from now on. */
void vmm_tend(struct pod *pod);
void vmm_release(const struct pod *pod);
/* Appends the error in words. */
void vmm_explain(const struct pod *pod, struct buffer *why);

#endif
