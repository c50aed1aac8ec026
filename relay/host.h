/* How a program in a guest dials its node. */
#ifndef RELAY_HOST_H
#define RELAY_HOST_H

#include <errno.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <linux/vm_sockets.h>

#define HOST_CONNECT_SECONDS 60 /* the kernel's own 2 would fail calls on a busy host */

/* The socket is AF_VSOCK. Returns 0 or a negative errno, which may be -EINPROGRESS. */
static inline int
host_connect(int fd, uint32_t port)
{
	static const struct timeval patience = { HOST_CONNECT_SECONDS, 0 };
	const struct sockaddr_vm host = {
		.svm_family = AF_VSOCK, .svm_cid = VMADDR_CID_HOST, .svm_port = port
	};

	setsockopt(fd, AF_VSOCK, SO_VM_SOCKETS_CONNECT_TIMEOUT, &patience, sizeof(patience));
	return connect(fd, (const struct sockaddr *)&host, sizeof(host)) == 0 ? 0 : -errno;
}

#endif
