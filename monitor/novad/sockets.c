#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "monitor/novad/novad.h"
#include "privsep/log.h"

#define BACKLOG 65535 /* the kernel lowers it to net.core.somaxconn */

/* Accepted sockets inherit these, which saves workers the calls. */
static const struct socket_option {
	int level, name, value;
} tcp_options[] = {
	{ SOL_SOCKET, SO_REUSEADDR, 1 },
	{ SOL_SOCKET, SO_KEEPALIVE, 1 },
	{ IPPROTO_TCP, TCP_NODELAY, 1 },
	{ IPPROTO_TCP, TCP_KEEPIDLE, 60 },
	{ IPPROTO_TCP, TCP_KEEPINTVL, 15 },
	{ IPPROTO_TCP, TCP_KEEPCNT, 4 },
};

static int
finish(int fd, bool bound)
{
	if (bound && listen(fd, BACKLOG) == 0)
		return fd;
	const int error = -errno;
	close(fd);
	return error;
}

static int
socket_in_vpc(uint32_t vni, int type)
{
	char path[32];

	snprintf(path, sizeof(path), OVERLAY_NETNS_PODS, vni);
	const int home = open("/proc/self/ns/net", O_RDONLY);
	const int there = home < 0 ? -1 : openat(monitor.run_dir, path, O_RDONLY | O_NOFOLLOW);
	const bool away = there >= 0 && setns(there, CLONE_NEWNET) == 0;
	const int fd = or_errno(away ? socket(AF_INET, type, 0) : -1);
	if (away && setns(home, CLONE_NEWNET) != 0)
		log_fatal("cannot leave %s: %s", path, strerror(errno));
	close(there);
	close(home);
	return fd;
}

int
sockets_listen_tcp(uint32_t vni, const struct address *address, uint16_t port)
{
	const int type = SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC;
	struct sockaddr_storage storage;
	char text[ADDRESS_TEXT_SIZE];
	const socklen_t length = address_to_socket(address, port, &storage);
	int fd = vni != 0 ? socket_in_vpc(vni, type) : or_errno(socket(storage.ss_family, type, 0));
	bool good = fd >= 0;

	for (size_t i = 0; i < COUNT(tcp_options) && good; i++)
		good = setsockopt(fd, tcp_options[i].level, tcp_options[i].name,
		           &tcp_options[i].value, sizeof(int)) == 0;
	if (fd >= 0)
		fd = finish(fd, good && bind(fd, (struct sockaddr *)&storage, length) == 0);
	if (fd < 0)
		log_warn("cannot listen on %s port %u: %s", address_format(address, text), port,
		    strerror(-fd));
	return fd;
}

int
sockets_listen_unix(int folder, const char *name, int type, mode_t mode, gid_t group)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	/* By descriptor, since the folder's own path may not fit in sun_path. */
	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", folder, name);
	unlinkat(folder, name, 0);
	const int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	return finish(fd,
	    fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	        fchownat(folder, name, 0, group, AT_SYMLINK_NOFOLLOW) == 0 &&
	        fchmodat(folder, name, mode, AT_SYMLINK_NOFOLLOW) == 0);
}

int
sockets_listen_vsock(uint32_t port)
{
	const struct sockaddr_vm address = {
		.svm_family = AF_VSOCK, .svm_port = port, .svm_cid = VMADDR_CID_ANY
	};
	const int fd = socket(AF_VSOCK, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	return finish(
	    fd, fd >= 0 && bind(fd, (const struct sockaddr *)&address, sizeof(address)) == 0);
}
