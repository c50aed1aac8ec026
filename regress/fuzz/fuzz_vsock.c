/*
 * The whole of nova-vsock but its jail. The input is a script for the guest, the VMM and the host's
 * sockets. However it goes, no connection and no descriptor outlives them.
 */
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "privsep/pod.h"
#include "regress/fuzz/fuzz.h"
#include "relay/loop.h"
#include "relay/vsock/connection.h"
#include "relay/vsock/device.h"
#include "relay/vsock/frontend.h"

#define SIZE 8
#define HOSTS 4
#define STEPS_MAX 400
#define HEADER_SIZE sizeof(struct virtio_vsock_hdr)

enum step {
	SEND,
	OFFER,
	SCRIBBLE,
	ASK,
	DIAL,
	ACCEPT,
	WRITE,
	READ,
	SHUT,
	CLOSE,
	STEP_COUNT
};

struct guest {
	struct guest_ring {
		_Alignas(16) struct vring_desc descriptors[SIZE];
		uint16_t flags, offered, entries[SIZE + 2];
		uint32_t used[2 * SIZE + 2];
	} rings[RING_COUNT];
	char inward[SIZE][512];
	char outward[HEADER_SIZE + DEVICE_PAYLOAD_MAX];
};

static char folder[] = "/tmp/nova-fuzz-XXXXXX";
static int folder_fd, home_fd, listener, memory_fd, event_fd, vmm, hosts[HOSTS];
static struct guest *guest;
static struct slice script;

static void
take(void *value, size_t size)
{
	const size_t taken = size < script.length ? size : script.length;

	memset(value, 0, size);
	memcpy(value, script.data, taken);
	script = slice_after(script, taken);
}

static uint8_t
take_byte(void)
{
	uint8_t byte;

	take(&byte, sizeof(byte));
	return byte;
}

static void
turn(void)
{
	loop_turn(0);
	connection_serve();
	frontend_publish();
}

static void
ask(uint32_t request, const void *body, size_t size, int fd)
{
	struct frontend_header header = { request, FRONTEND_VERSION, (uint32_t)size };
	struct iovec parts[] = { { &header, sizeof(header) }, { (void *)body, size } };
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = { 0 };
	struct cmsghdr *rights = (struct cmsghdr *)control;

	*rights = (struct cmsghdr){ CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	sendmsg(vmm,
	    &(struct msghdr){ .msg_iov = parts,
	        .msg_iovlen = COUNT(parts),
	        .msg_control = control,
	        .msg_controllen = fd >= 0 ? sizeof(control) : 0 },
	    MSG_NOSIGNAL);
	turn();
}

static void
ask_anything(void)
{
	const int fds[] = { -1, memory_fd, event_fd, folder_fd };
	const uint8_t request = take_byte(), size = take_byte();
	const int fd = fds[take_byte() % COUNT(fds)];
	char body[UINT8_MAX];

	take(body, size);
	ask(request, body, size, fd);
}

static void
offer(size_t index, size_t address, size_t length)
{
	struct guest_ring *ring = &guest->rings[index];
	const uint16_t head = ring->offered++ % SIZE;

	ring->descriptors[head] = (struct vring_desc){ address, (uint32_t)length,
		index == RING_TO_GUEST ? VRING_DESC_F_WRITE : 0, 0 };
	ring->entries[head] = head;
}

/* It is for a port of the guest's own, or it answers the packet in one of the guest's buffers. */
static void
send_packet(void)
{
	const uint8_t choice = take_byte();
	struct virtio_vsock_hdr header = { 3, 2, choice % HOSTS, POD_PROXY_PORT - choice / 128 },
	                        seen;

	if (choice & 64) {
		memcpy(&seen, guest->inward[choice % SIZE], HEADER_SIZE);
		header.src_port = seen.dst_port;
		header.dst_port = seen.src_port;
	}
	header.type = choice & 32 ? VIRTIO_VSOCK_TYPE_SEQPACKET : VIRTIO_VSOCK_TYPE_STREAM;
	header.op = take_byte();
	header.len = take_byte() * 257U;
	header.flags = take_byte();
	header.buf_alloc = take_byte() * 16U;
	header.fwd_cnt = take_byte() * 16U;
	memcpy(guest->outward, &header, HEADER_SIZE);
	offer(RING_FROM_GUEST, offsetof(struct guest, outward), HEADER_SIZE + header.len);
}

static void
step_host(enum step step, int *host)
{
	static char bytes[1 << 16];
	int pair[2];

	if (step == DIAL && *host < 0) {
		const uint8_t length = take_byte();

		REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
		*host = pair[0];
		take(bytes, length);
		send(*host, bytes, length, MSG_NOSIGNAL);
		connection_adopt(pair[1]);
	} else if (step == ACCEPT && *host < 0) {
		*host = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
	} else if (step == WRITE) {
		send(*host, bytes, take_byte() * 16U, MSG_NOSIGNAL);
	} else if (step == READ) {
		recv(*host, bytes, sizeof(bytes), 0);
	} else if (step == SHUT) {
		shutdown(*host, SHUT_WR);
	} else if (step == CLOSE) {
		close(*host);
		*host = -1;
	}
}

static void
run_step(enum step step)
{
	if (step == SEND) {
		send_packet();
	} else if (step == OFFER) {
		const size_t slot = guest->rings[RING_TO_GUEST].offered % SIZE;

		offer(
		    RING_TO_GUEST, (size_t)(guest->inward[slot] - (char *)guest), take_byte() * 2U);
	} else if (step == SCRIBBLE) {
		const size_t offset = take_byte() * 2U % sizeof(guest->rings);

		take((char *)guest + offset, 2);
	} else if (step == ASK) {
		ask_anything();
	} else {
		step_host(step, &hosts[take_byte() % HOSTS]);
	}
	turn();
}

static void
remove_folder(void)
{
	unlinkat(folder_fd, POD_SOCKET_EGRESS, 0);
	rmdir(folder);
}

static void
prepare(void)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	REQUIRE(mkdtemp(folder) != NULL && atexit(remove_folder) == 0 && loop_init() == 0);
	home_fd = open(".", O_PATH);
	folder_fd = open(folder, O_PATH);
	listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
	snprintf(name.sun_path, sizeof(name.sun_path), "%s/" POD_SOCKET_EGRESS, folder);
	REQUIRE(bind(listener, (struct sockaddr *)&name, sizeof(name)) == 0 &&
	    listen(listener, 2) == 0);
	event_fd = eventfd(0, EFD_NONBLOCK);
	memory_fd = memfd_create("guest", MFD_ALLOW_SEALING);
	REQUIRE(ftruncate(memory_fd, sizeof(*guest)) == 0);
	REQUIRE(fcntl(memory_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) == 0);
	guest = mmap(NULL, sizeof(*guest), PROT_READ | PROT_WRITE, MAP_SHARED, memory_fd, 0);
	REQUIRE(guest != MAP_FAILED);
}

static void
start_device(void)
{
	union frontend_body body = { .memory = { 1, 0, { { 0, sizeof(*guest), 0, 0 } } } };
	int pair[2];

	memset(guest, 0, offsetof(struct guest, outward));
	device = (struct device){ 0 };
	REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair) == 0);
	REQUIRE(frontend_start(pair[1]) == 0);
	vmm = pair[0];
	ask(FRONTEND_SET_MEM_TABLE, &body, sizeof(body.memory), memory_fd);
	for (uint32_t i = 0; i < RING_COUNT; i++) {
		const uint64_t start = i * sizeof(struct guest_ring);
		const uint32_t state[] = { i, SIZE };
		const uint64_t number = i;

		ask(FRONTEND_SET_VRING_NUM, state, sizeof(state), -1);
		body = (union frontend_body){ .addresses = { i, 0, start,
			                          start + offsetof(struct guest_ring, used),
			                          start + offsetof(struct guest_ring, flags), 0 } };
		ask(FRONTEND_SET_VRING_ADDR, &body, sizeof(body.addresses), -1);
		ask(FRONTEND_SET_VRING_KICK, &number, sizeof(number), event_fd);
	}
	REQUIRE(device.fault == NULL && device.rings[RING_FROM_GUEST].memory != NULL);
}

/* A bit for each of the first descriptors that is open. */
static uint32_t
open_descriptors(void)
{
	uint32_t bits = 0;

	for (int fd = 0; fd < 32; fd++)
		bits |= (uint32_t)(fcntl(fd, F_GETFD) >= 0) << fd;
	return bits;
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (guest == NULL)
		prepare();
	const uint32_t descriptors = open_descriptors();

	script = (struct slice){ (const char *)data, size };
	memset(hosts, -1, sizeof(hosts));
	REQUIRE(fchdir(folder_fd) == 0);
	start_device();
	for (int i = 0; i < STEPS_MAX && script.length > 0 && device.fault == NULL; i++)
		run_step(take_byte() % STEP_COUNT);
	frontend_close();
	close(vmm);
	for (size_t i = 0; i < HOSTS; i++)
		close(hosts[i]);
	for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;)
		close(fd);
	loop_turn(0);
	REQUIRE(connection_count() == 0 && open_descriptors() == descriptors);
	REQUIRE(fchdir(home_fd) == 0);
	return 0;
}
