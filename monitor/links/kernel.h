/* Netlink, sysctls and devices' ioctls, each in the namespace that this process is in. */
#ifndef MONITOR_LINKS_KERNEL_H
#define MONITOR_LINKS_KERNEL_H

#include <net/if.h>

#include <libmnl/libmnl.h>

#include "privsep/buffer.h"

#define KERNEL_REQUEST_SIZE 4096

struct sysctl {
	const char *path, *value; /* beneath /proc/sys/net */
};

#define MESSAGES_FOREACH(each, buffer) \
	for (const struct nlmsghdr *(each) = kernel_next(buffer, NULL); (each) != NULL; \
	     (each) = kernel_next(buffer, each))

/* Begins the one request that can be built at a time. */
struct nlmsghdr *kernel_begin(uint16_t type, uint16_t flags, const void *fixed, size_t size);
/* These three return a negative errno, and note nothing. "replies" is replaced, or may be NULL. */
int kernel_send(int protocol, struct slice requests, struct buffer *replies);
int kernel_ask(int protocol, const struct nlmsghdr *request, struct buffer *replies);
int kernel_ioctl(unsigned long command, const char *device, void *data);
/* Closes the sockets, which belong to the namespace that is being left. */
void kernel_forget(void);

const struct nlmsghdr *kernel_next(const struct buffer *messages, const struct nlmsghdr *last);
/* Both give NULL if there is none, and the second takes NULL too. */
const struct nlattr *kernel_find(const struct nlmsghdr *message, size_t fixed, uint16_t type);
const struct nlattr *kernel_find_nested(const struct nlattr *nest, uint16_t type);
/* Copies as much as fits of an attribute, if there is one. */
void kernel_copy(const struct nlattr *attribute, void *value, size_t size);

/* Writes those that differ. One of IPv6 may be missing, for then there is no IPv6 to turn off. */
int kernel_set(const struct sysctl *settings, size_t count);

#endif
