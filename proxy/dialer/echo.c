#include <errno.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/child/view.h"
#include "proxy/dialer/echo.h"

#define READS_PER_TURN 64
#define IP_HEADER_MAX 60
#define NS_PER_MS 1000000
#define NS_PER_S 1000000000

/* As long as ping(8)'s, and the same for both families. */
struct packet {
	uint8_t type, code;
	uint16_t checksum;
	/* Random, so that only a host that got the request can answer it. */
	struct token {
		uint16_t identifier, sequence;
		uint8_t nonce[16];
	} token;
	uint8_t zeros[40];
};

struct echo {
	struct dial *dial;
	struct address address;
	struct token token;
	int error;
	struct event *failure; /* a timer, if the request could not be sent */
	struct event *own;     /* in a VPC, a ping socket for this request alone */
};

static struct event *sockets[2]; /* by whether it is for IPv6; each made at its first use */
static struct hash echoes;       /* by token */
static struct hash rates;        /* by endpoint id and rule: when its allowance is whole again */

/* A second's requests may come at once, and half an interval early: ping(8) keeps loose time. */
bool
echo_admit(uint32_t id, const struct decision *decision)
{
	char key[POLICY_ID_SIZE + 16];
	const size_t length =
	    (size_t)snprintf(key, sizeof(key), "%u/%.*s", id, POLICY_ID_SIZE, decision->rule);
	const uint64_t now = clock_ms() * NS_PER_MS;
	const uint64_t interval = NS_PER_S / MAX(decision->rate_per_s, 1);
	uint64_t *whole_at = entry_find_or_add(&rates, key, length, sizeof(*whole_at));

	const uint64_t next = MAX(*whole_at, now) + interval;
	if (next - now > NS_PER_S + interval / 2)
		return false;
	*whole_at = next;
	return true;
}

void
echo_prune(void)
{
	const uint64_t now = clock_ms() * NS_PER_MS;

	HASH_FOREACH (entry, &rates) {
		if (*(const uint64_t *)entry->value <= now)
			free(hash_remove(&rates, entry->key, entry->length));
	}
}

/* RFC 1071. Over a packet whose checksum is right, it gives 0. */
static uint16_t
checksum(const struct packet *packet)
{
	uint16_t words[sizeof(*packet) / 2];
	uint32_t sum = 0;

	memcpy(words, packet, sizeof(words));
	for (size_t i = 0; i < COUNT(words); i++)
		sum += words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t) ~(sum + (sum >> 16));
}

/* The socket's filter passes only echo replies. Returns whether there was one to read. */
static bool
read_reply(int fd)
{
	uint8_t bytes[IP_HEADER_MAX + sizeof(struct packet)];
	struct sockaddr_storage from = { 0 };
	socklen_t from_length = sizeof(from);
	struct packet reply;
	struct address address;
	uint16_t port;
	const ssize_t count =
	    recvfrom(fd, bytes, sizeof(bytes), 0, (struct sockaddr *)&from, &from_length);

	if (count <= 0)
		return false;
	const bool ipv4 = from.ss_family == AF_INET;
	const size_t start = ipv4 ? (size_t)(bytes[0] & 0x0f) * 4 : 0;
	if ((size_t)count != start + sizeof(reply) ||
	    address_from_socket(&from, &address, &port) != 0)
		return true;
	memcpy(&reply, bytes + start, sizeof(reply));
	const struct echo *echo = hash_get(&echoes, &reply.token, sizeof(reply.token));
	if (echo != NULL && address_equal(&echo->address, &address) &&
	    (!ipv4 || checksum(&reply) == 0))
		dial_finish(
		    echo->dial, &(struct dial_answer){ .result = DIAL_ECHOED, .address = address });
	return true;
}

static void
on_readable(evutil_socket_t fd, short events, void *argument)
{
	for (int i = 0; i < READS_PER_TURN && read_reply(fd); i++)
		continue;
}

/* Returns the descriptor, or a negative errno. */
static int
socket_for(bool ipv6)
{
	struct message request;
	int fd;

	if (sockets[ipv6] != NULL)
		return event_get_fd(sockets[ipv6]);
	message_start(&request, REQUEST_ECHO_SOCKET);
	message_put_number(&request, ipv6);
	const int error = child_call_opener(&request, &fd);
	child_close_opener();
	if (error != 0)
		return error;
	sockets[ipv6] = child_watch(fd, EV_READ, on_readable, NULL);
	return fd;
}

/* The kernel has checked the reply, and chosen its identifier. It also passes on ICMP errors. */
static void
on_own_readable(evutil_socket_t fd, short events, void *argument)
{
	const struct echo *echo = argument;
	struct packet reply;
	const ssize_t count = recv(fd, &reply, sizeof(reply), 0);

	if (count < 0 && errno != EAGAIN)
		dial_fail(echo->dial, DIAL_FAILED, strerror(errno));
	else if (count == sizeof(reply) &&
	    memcmp(reply.token.nonce, echo->token.nonce, sizeof(reply.token.nonce)) == 0)
		dial_finish(echo->dial,
		    &(struct dial_answer){ .result = DIAL_ECHOED, .address = echo->address });
}

static int
send_in_vpc(struct echo *echo)
{
	const struct packet request = { .type = ICMP_ECHO, .token = echo->token };
	const int fd = dial_connect(echo->dial, TRANSPORT_ICMP, &echo->address, 0);

	if (fd < 0)
		return fd;
	if (send(fd, &request, sizeof(request), 0) < 0) {
		const int error = -errno;

		close(fd);
		return error;
	}
	echo->own = child_watch(fd, EV_READ, on_own_readable, echo);
	return 0;
}

static int
send_request(const struct echo *echo, const struct endpoint *caller)
{
	const bool ipv6 = !address_is_ipv4(&echo->address);
	const struct address *source = dial_source(caller, &echo->address);
	struct packet request = { .type = ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO,
		.token = echo->token };
	struct sockaddr_storage to;
	struct iovec vector = { &request, sizeof(request) };
	struct msghdr header = { .msg_name = &to, .msg_iov = &vector, .msg_iovlen = 1 };
	struct in_pktinfo route = { 0 };
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(route))];
	} control = { .room = { 0 } };
	const int fd = socket_for(ipv6);

	if (fd < 0)
		return fd;
	header.msg_namelen = address_to_socket(&echo->address, 0, &to);
	/* Under IPv6 the kernel fills it in. */
	if (!ipv6)
		request.checksum = checksum(&request);
	if (source != NULL) {
		header.msg_control = &control;
		header.msg_controllen = sizeof(control);
		control.header.cmsg_len = CMSG_LEN(sizeof(route));
		control.header.cmsg_level = IPPROTO_IP;
		control.header.cmsg_type = IP_PKTINFO;
		memcpy(&route.ipi_spec_dst, source->bytes + 12, sizeof(route.ipi_spec_dst));
		memcpy(control.room + CMSG_LEN(0), &route, sizeof(route));
	}
	if (sendmsg(fd, &header, 0) >= 0)
		return 0;
	return errno == EAGAIN ? -ENOBUFS : -errno;
}

static void
on_failure(evutil_socket_t fd, short events, void *argument)
{
	const struct echo *echo = argument;

	dial_fail(echo->dial, dial_result_of(echo->error), strerror(-echo->error));
}

struct echo *
echo_start(struct dial *dial, const struct address_list *list)
{
	const struct endpoint *caller = table_find(&view.table, dial->id);
	const bool in_vpc = caller != NULL && caller->network != 0;
	struct echo *echo = malloc(sizeof(*echo));

	if (echo == NULL)
		log_fatal("out of memory");
	*echo = (struct echo){ .dial = dial, .error = -ENOENT };
	if (getrandom(&echo->token, sizeof(echo->token), 0) != sizeof(echo->token))
		log_fatal("getrandom: %s", strerror(errno));
	if (hash_put(&echoes, &echo->token, sizeof(echo->token), echo) != 0)
		log_fatal("out of memory");
	for (size_t i = 0; i < list->count && echo->error != 0; i++) {
		echo->address = list->addresses[i];
		echo->error = in_vpc ? send_in_vpc(echo) : send_request(echo, caller);
	}
	if (echo->error != 0) {
		echo->failure = child_timer(on_failure, echo);
		child_timer_set(echo->failure, 0);
	}
	dial->overdue = "no echo within the connect timeout";
	return echo;
}

void
echo_free(struct echo *echo)
{
	if (echo == NULL)
		return;
	hash_remove(&echoes, &echo->token, sizeof(echo->token));
	if (echo->failure != NULL)
		event_free(echo->failure);
	if (echo->own != NULL) {
		const int fd = event_get_fd(echo->own);

		event_free(echo->own);
		close(fd);
	}
	free(echo);
}
