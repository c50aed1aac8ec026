#include <fcntl.h>
#include <stdio.h>
#include <sys/ioctl.h>

#include "monitor/links/kernel.h"
#include "monitor/links/links.h"

#define REPLY_SIZE 32768
#define DUMP_TRIES 8 /* a dump is void if its subject changes meanwhile */

static int sockets[] = { -1, -1 }; /* routing, netfilter */

struct nlmsghdr *
kernel_begin(uint16_t type, uint16_t flags, const void *fixed, size_t size)
{
	static _Alignas(struct nlmsghdr) char bytes[KERNEL_REQUEST_SIZE];
	struct nlmsghdr *request = mnl_nlmsg_put_header(memset(bytes, 0, sizeof(bytes)));

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	memcpy(mnl_nlmsg_put_extra_header(request, size), fixed, size);
	return request;
}

void
kernel_forget(void)
{
	for (size_t i = 0; i < COUNT(sockets); i++) {
		if (sockets[i] >= 0)
			close(sockets[i]);
		sockets[i] = -1;
	}
}

static int
socket_for(int protocol)
{
	int *fd = &sockets[protocol == NETLINK_NETFILTER];

	if (*fd < 0)
		*fd = or_errno(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, protocol));
	return *fd;
}

static int
keep_reply(const struct nlmsghdr *reply, void *replies)
{
	if (replies == NULL || buffer_append(replies, reply, NLMSG_ALIGN(reply->nlmsg_len)) == 0)
		return MNL_CB_OK;
	errno = ENOMEM;
	return MNL_CB_ERROR;
}

/* The kernel works within send() and recv(), so it has finished when there is nothing to read. */
int
kernel_send(int protocol, struct slice requests, struct buffer *replies)
{
	static _Alignas(struct nlmsghdr) char bytes[REPLY_SIZE];
	const int fd = socket_for(protocol), size = (int)requests.length;

	if (replies != NULL)
		buffer_free(replies);
	if (fd < 0)
		return fd;
	if (size > REPLY_SIZE)
		setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size));
	ssize_t length = send(fd, requests.data, requests.length, 0);
	while (length >= 0) {
		length = recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT);
		if (length < 0 && errno == EAGAIN)
			return 0;
		if (length >= 0)
			length = mnl_cb_run(bytes, (size_t)length, 0, 0, keep_reply, replies);
	}
	const int error = -errno;
	kernel_forget(); /* with whatever is left unread */
	return error;
}

int
kernel_ask(int protocol, const struct nlmsghdr *request, struct buffer *replies)
{
	const struct slice bytes = { (const char *)request, request->nlmsg_len };
	int error = -EINTR;

	for (int i = 0; error == -EINTR && i < DUMP_TRIES; i++)
		error = kernel_send(protocol, bytes, replies);
	return error;
}

int
kernel_ioctl(unsigned long command, const char *device, void *data)
{
	struct ifreq request = { .ifr_data = data };
	const int fd = or_errno(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));

	if (fd < 0)
		return fd;
	snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", device);
	const int result = or_errno(ioctl(fd, command, &request));
	close(fd);
	return result;
}

const struct nlmsghdr *
kernel_next(const struct buffer *messages, const struct nlmsghdr *last)
{
	const struct slice all = buffer_slice(messages);
	const char *next =
	    last == NULL ? all.data : (const char *)last + NLMSG_ALIGN(last->nlmsg_len);

	return next < all.data + all.length ? (const void *)next : NULL;
}

static const struct nlattr *
find(const void *start, const char *end, uint16_t type)
{
	for (const struct nlattr *each = start; mnl_attr_ok(each, (int)(end - (const char *)each));
	     each = mnl_attr_next(each)) {
		if (mnl_attr_get_type(each) == type)
			return each;
	}
	return NULL;
}

const struct nlattr *
kernel_find(const struct nlmsghdr *message, size_t fixed, uint16_t type)
{
	return find(mnl_nlmsg_get_payload_offset(message, fixed),
	    mnl_nlmsg_get_payload_tail(message), type);
}

const struct nlattr *
kernel_find_nested(const struct nlattr *nest, uint16_t type)
{
	if (nest == NULL)
		return NULL;
	return find(mnl_attr_get_payload(nest), (const char *)nest + nest->nla_len, type);
}

void
kernel_copy(const struct nlattr *attribute, void *value, size_t size)
{
	if (attribute == NULL)
		return;
	const size_t length = mnl_attr_get_payload_len(attribute);
	memcpy(value, mnl_attr_get_payload(attribute), length < size ? length : size);
}

static int
set(const struct sysctl *setting)
{
	const size_t length = strlen(setting->value);
	char path[128], now[32] = "";

	snprintf(path, sizeof(path), "/proc/sys/net/%s", setting->path);
	const int fd = or_errno(open(path, O_RDWR | O_CLOEXEC));
	if (fd == -ENOENT && strncmp(setting->path, "ipv6/", 5) == 0)
		return 0;
	if (fd < 0)
		return links_fail(fd, "open %s", path);
	int error = 0;
	if (read(fd, now, sizeof(now)) != (ssize_t)length + 1 ||
	    memcmp(now, setting->value, length) != 0)
		error = links_changed(
		    pwrite(fd, setting->value, length, 0) < 0 ? -errno : 0, "set", path);
	close(fd);
	return error;
}

int
kernel_set(const struct sysctl *settings, size_t count)
{
	int error = 0;

	for (size_t i = 0; error == 0 && i < count; i++)
		error = set(&settings[i]);
	return error;
}
