/* Claims a CID from the kernel's vhost-vsock. */
#include <errno.h>
#include <fcntl.h>
#include <linux/vhost.h>
#include <sys/ioctl.h>
#include <sys/random.h>
#include <unistd.h>

#include "conf/novactl/run/run.h"

/* Far above the small numbers that people give their own VMs, and within a signed 32 bits. */
#define CID_FIRST (1U << 30)
#define CLAIMS_MAX 16

int
vhost_claim(uint32_t *cid)
{
	const int fd = open("/dev/vhost-vsock", O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return -errno;
	for (int i = 0; i < CLAIMS_MAX && getrandom(cid, sizeof(*cid), 0) == sizeof(*cid); i++) {
		*cid = CID_FIRST + *cid % CID_FIRST;
		if (ioctl(fd, VHOST_VSOCK_SET_GUEST_CID, &(uint64_t){ *cid }) == 0)
			return fd;
		if (errno != EADDRINUSE)
			break;
	}
	const int error = -errno;
	close(fd);
	return error;
}
