#include <signal.h>
#include <unistd.h>

#include "monitor/novad/novad.h"

#define AT_ONCE 8 /* of each kind */

static struct helper_rule {
	const char *name;
	uint32_t roles, seconds; /* who may ask for it, and how long it may live, or 0 */
	pid_t pids[AT_ONCE];
} rules[] = {
	[HELPER_SWITCH] = { "switch", FROM_ENGINE, 30, { 0 } },
	[HELPER_SOCKET] = { "socket", FROM_ENGINE | FROM_KEEPER | FROM_DIALER, 0, { 0 } },
	[HELPER_OPEN] = { "open", FROM_ENGINE | FROM_DIALER, 60, { 0 } },
	[HELPER_BPF] = { "bpf", FROM_ENGINE | FROM_OBSERVER, 0, { 0 } },
	[HELPER_PLACE] = { "place", FROM_ENGINE, 0, { 0 } },
	[HELPER_LINKS] = { "links", FROM_ENGINE | FROM_DIALER, 120, { 0 } },
	[HELPER_OVERLAY] = { "overlay", FROM_ENGINE, 120, { 0 } },
};

int
helpers_handle_start(struct process *from, struct message *request)
{
	char role[] = { (char)('0' + from->role), '\0' };
	uint32_t kind;
	int ends[2];

	message_get_u32(request, &kind);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (kind >= COUNT(rules) || (rules[kind].roles & 1U << from->role) == 0)
		return OUT_OF_BOUNDS;
	pid_t *pid = rules[kind].pids;
	while (*pid > 0 && kill(*pid, 0) == 0) {
		if (++pid == rules[kind].pids + AT_ONCE)
			return -EBUSY;
	}
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
		return -errno;
	if ((*pid = or_errno(fork())) == 0) {
		alarm(rules[kind].seconds);
		spawn_become(
		    rules[kind].name, role, NULL, (int[]){ ends[1], monitor.sealed_bounds }, 2);
	}
	close(ends[1]);
	if (*pid < 0)
		close(ends[0]);
	return *pid < 0 ? *pid : ends[0];
}
