/*
 * The reading end of a BPF ring buffer. libbpf's needs bpf(2), which the jail does not allow, and
 * cannot share a ring, as two observers do during an upgrade.
 */
#ifndef PROXY_OBSERVER_CONSUMER_H
#define PROXY_OBSERVER_CONSUMER_H

#include "privsep/base.h"

struct consumer {
	uint64_t *taken;          /* positions, which only rise */
	const uint64_t *produced; /* the kernel's */
	const char *data;         /* mapped twice over, so that no record wraps */
	size_t size;              /* a power of two */
};

int consumer_map(struct consumer *consumer, int fd, size_t size);
void consumer_unmap(struct consumer *consumer);
/* Copies the next record. Returns its length, -EAGAIN, or -EMSGSIZE after skipping a long one. */
int32_t consumer_take(const struct consumer *consumer, char *bytes, size_t room);

#endif
