/*
 * nova-open opens what a jailed child needs only now and then: the operator's files for the engine,
 * and echo sockets for the dialer. It keeps one capability, which depends on who is asking.
 */
#include <libgen.h>
#include <linux/filter.h>
#include <netinet/icmp6.h>
#include <netinet/in.h>
#include <netinet/ip_icmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "monitor/helper/helper.h"
#include "monitor/helper/path.h"

/* Judges the file that was really opened, whatever links led to it. In doubt, it is inside. */
static bool
lies_inside(int fd, const char *folder)
{
	char link[32], file[PATH_MAX], real[PATH_MAX];

	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	const ssize_t length = readlink(link, file, sizeof(file));
	if (realpath(folder, real) == NULL)
		return errno != ENOENT && geteuid() == 0;
	const size_t prefix = strlen(real);
	return length < 0 ||
	    ((size_t)length > prefix && memcmp(file, real, prefix) == 0 && file[prefix] == '/');
}

static int
open_beside(const char *anchor, const char *path)
{
	static const char *const suffixes[] = { ".yaml", ".yml", ".crt", ".pem", ".cer", ".crl",
		".json", ".jwks", ".pub" };
	const char *suffix = strrchr(path, '.');
	char folder[PATH_MAX];
	struct stat status;
	bool known = false;

	for (size_t i = 0; i < COUNT(suffixes) && suffix != NULL; i++)
		known |= strcmp(suffix, suffixes[i]) == 0;
	if (!known)
		return -EMEDIUMTYPE;
	snprintf(folder, sizeof(folder), "%s", anchor);
	const bool is_folder = stat(anchor, &status) == 0 && S_ISDIR(status.st_mode);
	const int fd = path_open_beneath(is_folder ? folder : dirname(folder), path);
	if (fd >= 0 &&
	    (lies_inside(fd, helper.bounds.secrets_dir) ||
	        lies_inside(fd, helper.bounds.state_dir))) {
		close(fd);
		return -EXDEV;
	}
	return fd;
}

static int
handle_open(struct message *request, struct buffer *more)
{
	const char *config = getenv(CHILD_ENV_CONFIG);
	const char *const anchors[] = {
		[SLOT_CONFIG] = config,
		[SLOT_POLICY] = helper.bounds.policy,
		[SLOT_BESIDE_POLICY] = helper.bounds.policy,
		[SLOT_BESIDE_CONFIG] = config,
		[SLOT_UPSTREAM_CA] = helper.bounds.upstream_ca,
		[SLOT_RESOLV_CONF] = "/etc/resolv.conf",
		[SLOT_PROFILES] = helper.bounds.profiles_dir,
		[SLOT_DIRECTOR_CA] = helper.bounds.director_ca,
	};
	char path[PATH_MAX] = "";
	uint32_t slot;

	message_get_u32(request, &slot);
	const int names = path_get_names(request, path);
	const bool beside = slot == SLOT_BESIDE_POLICY || slot == SLOT_BESIDE_CONFIG ||
	    (slot == SLOT_PROFILES && names > 0);
	if (names < 0)
		return names;
	if (slot >= COUNT(anchors) || anchors[slot] == NULL || beside != (names > 0))
		return OUT_OF_BOUNDS;
	if (beside)
		return open_beside(anchors[slot], path);
	if (slot == SLOT_PROFILES)
		return path_regular(open(anchors[slot], PATH_READ_FLAGS | O_DIRECTORY), true);
	return path_regular(open(anchors[slot], PATH_READ_FLAGS), slot == SLOT_POLICY);
}

/* The filter is locked, so whoever holds the socket sees none of the host's other ICMP. */
static int
handle_echo(struct message *request, struct buffer *more)
{
	const int on = 1;
	bool ipv6;

	message_get_bool(request, &ipv6);
	if (message_end(request) != 0)
		return -EBADMSG;
	/* Only under IPv4 does a packet begin with its IP header. */
	struct sock_filter steps[] = {
		BPF_STMT(ipv6 ? BPF_LDX | BPF_IMM : BPF_LDX | BPF_B | BPF_MSH, 0),
		BPF_STMT(BPF_LD | BPF_B | BPF_IND, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, ipv6 ? ICMP6_ECHO_REPLY : ICMP_ECHOREPLY, 0, 1),
		BPF_STMT(BPF_RET, UINT32_MAX),
		BPF_STMT(BPF_RET, 0),
	};
	const struct sock_fprog filter = { COUNT(steps), steps };
	const int fd = socket(ipv6 ? AF_INET6 : AF_INET, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
	    ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
	if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) == 0 &&
	    setsockopt(fd, SOL_SOCKET, SO_LOCK_FILTER, &on, sizeof(on)) == 0)
		return fd;
	const int error = -errno;
	close(fd);
	return error;
}

int
main(int argc, char **argv)
{
	static const struct helper_handler handlers[] = {
		{ REQUEST_OPEN, FROM_ENGINE, handle_open },
		{ REQUEST_ECHO_SOCKET, FROM_DIALER, handle_echo },
	};
	const bool for_dialer = argc > 1 && strtol(argv[1], NULL, 10) == ROLE_DIALER;

	helper_init(
	    "open", HELPER_KEEP(for_dialer ? CAP_NET_RAW : CAP_DAC_READ_SEARCH), argc, argv);
	return helper_serve(handlers, COUNT(handlers));
}
