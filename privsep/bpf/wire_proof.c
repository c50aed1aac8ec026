/* Shows that this kernel drops what the egress filter denies, and only that. */
#include <fcntl.h>
#include <linux/if_ether.h>
#include <linux/sched.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "privsep/bpf/wire_internal.h"
#include "privsep/log.h"

#define PROOF_CGROUP "nova-proof"
#define PROOF_MILLISECONDS 5000
#define ALLOWED 0x7f000001
#define DENIED 0x7f000002

enum proof {
	PROOF_HOLDS,
	PROOF_FAILS,
	PROOF_UNTRIED,
};

/* Sends a datagram to the very socket that it leaves. Returns 0 or an errno. */
static int
send_to_self(uint32_t address)
{
	struct sockaddr_in self = { .sin_family = AF_INET, .sin_addr = { htonl(address) } };
	socklen_t size = sizeof(self);
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (struct sockaddr *)&self, size) != 0 ||
	    getsockname(fd, (struct sockaddr *)&self, &size) != 0)
		return EADDRNOTAVAIL;
	return sendto(fd, "", 0, 0, (struct sockaddr *)&self, size) == 0 ? 0 : errno;
}

/* A socket belongs to the cgroup of the process that made it. */
static enum proof
send_from(int cgroup)
{
	int pidfd = -1, status;
	struct clone_args arguments = { .flags = CLONE_INTO_CGROUP | CLONE_PIDFD,
		.pidfd = (uintptr_t)&pidfd,
		.exit_signal = SIGCHLD,
		.cgroup = (uint32_t)cgroup };
	const pid_t child = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));

	if (child == 0) {
		const int denied = send_to_self(DENIED);

		_exit(denied == 0                                       ? PROOF_FAILS
		        : denied == EPERM && send_to_self(ALLOWED) == 0 ? PROOF_HOLDS
		                                                        : PROOF_UNTRIED);
	}
	if (child < 0)
		return PROOF_UNTRIED;
	if (poll(&(struct pollfd){ .fd = pidfd, .events = POLLIN }, 1, PROOF_MILLISECONDS) != 1)
		kill(child, SIGKILL); /* the pod may be frozen */
	close(pidfd);
	if (waitpid(child, &status, 0) != child || !WIFEXITED(status))
		return PROOF_UNTRIED;
	return (enum proof)WEXITSTATUS(status);
}

static enum proof
try_live(int program, int parent)
{
	enum proof proof = PROOF_UNTRIED;

	if (mkdirat(parent, PROOF_CGROUP, 0700) != 0 && errno != EEXIST)
		return proof;
	const int cgroup =
	    openat(parent, PROOF_CGROUP, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	const int link =
	    cgroup < 0 ? -1 : bpf_link_create(program, cgroup, BPF_CGROUP_INET_EGRESS, NULL);

	if (link >= 0) {
		proof = send_from(cgroup);
		close(link);
	}
	if (cgroup >= 0)
		close(cgroup);
	unlinkat(parent, PROOF_CGROUP, AT_REMOVEDIR);
	return proof;
}

/* Has the kernel run the program on a packet that goes nowhere. Returns its verdict, or -1. */
static int
run_dry(int program, uint32_t address)
{
	const struct ethhdr link = { .h_proto = htons(ETH_P_IP) };
	const struct iphdr header = {
		.version = 4, .ihl = 5, .protocol = IPPROTO_UDP, .daddr = htonl(address)
	};
	uint8_t frame[ETH_ZLEN] = { 0 };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame));

	memcpy(frame, &link, sizeof(link));
	memcpy(frame + sizeof(link), &header, sizeof(header));
	return bpf_prog_test_run_opts(program, &run) == 0 ? (int)run.retval : -1;
}

static enum proof
try_both(int program, int cgroup)
{
	const enum proof proof = try_live(program, cgroup);

	if (proof != PROOF_UNTRIED)
		return proof;
	log_debug(
	    "no packet can be sent from a new cgroup: proving the egress filter in a dry run");
	return run_dry(program, DENIED) == 0 && run_dry(program, ALLOWED) == 1 ? PROOF_HOLDS
	                                                                       : PROOF_FAILS;
}

int
wire_prove(struct loader *loader, int cgroup)
{
	struct runtime_entry entry = { BEHAVIOR_NETWORK,
		{ MATCH_PREFIX, "", { { { [10] = 0xff, 0xff, 127, 0, 0, DENIED & 0xff } }, 128 },
		    0 },
		MARK_DENY };
	const struct runtime_plan plan = { .entries = &entry, .count = 1 };
	struct bpf_object *object = NULL;
	struct wire_maps maps;
	struct loader apart; /* with a ring that nobody reads */
	int error = loader_open(&apart, false, (uint32_t)sysconf(_SC_PAGESIZE));

	if (error == 0)
		error = wire_load(&apart, NULL, &object, &maps);
	if (error == 0)
		error = wire_write_plan(&apart, &maps, 0, &plan);
	if (error == 0 &&
	    try_both(bpf_program__fd(bpf_object__find_program_by_name(object, "wire_egress")),
	        cgroup) != PROOF_HOLDS)
		error = loader_fail(
		    &apart, -EOPNOTSUPP, "the egress filter did not stop a denied packet");
	if (error != 0)
		memcpy(loader->fault, apart.fault, sizeof(loader->fault));
	bpf_object__close(object);
	loader_close(&apart);
	return error;
}
