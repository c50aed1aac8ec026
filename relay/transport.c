#include <errno.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <linux/vm_sockets.h>

#include "privsep/pod.h"
#include "relay/host.h"
#include "relay/transport.h"

#define SOCKET_FLAGS (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

static int family = AF_UNIX;

int
transport_use_vsock(void)
{
	family = AF_VSOCK;
	const int fd = transport_socket();
	if (fd < 0)
		return -errno;
	close(fd);
	return 0;
}

bool
transport_is_vsock(void)
{
	return family == AF_VSOCK;
}

int
transport_socket(void)
{
	return socket(family, SOCKET_FLAGS, 0);
}

/* By name each time, since novad binds its socket afresh when it restarts. */
int
transport_connect(int fd)
{
	static const struct sockaddr_un egress = { AF_UNIX, POD_SOCKET_EGRESS };

	if (family == AF_UNIX)
		return connect(fd, &egress, sizeof(egress)) == 0 ? 0 : -errno;
	return host_connect(fd, POD_PROXY_PORT);
}

int
transport_finish(int fd)
{
	int error = 0;

	if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){ sizeof(error) }) != 0)
		return -errno;
	return -error;
}

int
transport_listen(uint16_t port)
{
	const struct sockaddr_vm name = { .svm_family = AF_VSOCK,
		.svm_cid = VMADDR_CID_ANY,
		.svm_port = POD_PORT_BASE + (uint32_t)port };
	const int fd = transport_socket();

	if (fd < 0 ||
	    (bind(fd, (const struct sockaddr *)&name, sizeof(name)) == 0 &&
	        listen(fd, SOMAXCONN) == 0))
		return fd;
	close(fd);
	return -1;
}
