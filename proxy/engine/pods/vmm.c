#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "conf/endpoint/spec.h"
#include "privsep/pod.h"
#include "proxy/child/sockets.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/publish.h"

#define SWEEP_MS 100
#define SWEEP_PODS 64 /* in one turn */

_Static_assert(ENDPOINT_PATH_SIZE == SOCKET_PATH_SIZE, "an endpoint has room for its path");

static struct event *sweep_timer;

static const char *
describe(int error)
{
	switch (error) {
	case -ENOENT:
		return "its folder does not exist yet";
	case -ELOOP:
		return "it holds a symbolic link";
	case -ENOTSOCK:
		return "a file that is no socket has its name, or that with " SOCKET_EGRESS_SUFFIX;
	case -EXDEV:
		return "it is not beneath vsock_dir";
	case -EIO:
		return "nova-socket failed; see novad's log";
	default:
		return strerror(-error);
	}
}

/* There the sockets are those of the pods that novactl runs. */
static bool
is_in_pods_folder(const char *path)
{
	static const char folder[] = "/" POD_FOLDER "/";
	const char *run_dir = engine.ruleset->config.run_dir;

	return strncmp(path, run_dir, strlen(run_dir)) == 0 &&
	    strncmp(path + strlen(run_dir), folder, sizeof(folder) - 1) == 0;
}

bool
vmm_resolve(const char *given, char path[SOCKET_PATH_SIZE], struct buffer *why)
{
	char folder[CONFIG_PATH_SIZE];
	const char *fault =
	    spec_resolve_path(config_vsock_dir(&engine.ruleset->config, folder), given, path);

	if (fault == NULL && is_in_pods_folder(path))
		fault = "is in novad's own folder of pods";
	if (fault != NULL) {
		buffer_printf(why, "vsock_path %s (vsock_dir is %s)", fault, folder);
		return false;
	}
	const int error = child_check_vmm(path);
	if (error == 0 || error == -ENOENT)
		return true;
	buffer_printf(why, "cannot use this vsock_path: %s", describe(error));
	return false;
}

static void
look(struct pod *pod)
{
	struct vmm *vmm = &pod->vmm;
	const bool first = vmm->listener.inode == 0;
	const int before = vmm->error;
	const int fd = child_listen_vmm(pod->endpoint.vsock_path, &vmm->listener);
	struct message request;

	vmm->error = fd < 0 ? fd : 0;
	if (fd > 0) {
		message_start(&request, REQUEST_POD_LISTENER);
		message_put_number(&request, pod->endpoint.id);
		message_put_fd(&request, fd);
		vmm->error = child_call(&request, NULL);
		close(fd);
		if (vmm->error != 0)
			vmm->listener = (struct socket_file){ 0 };
		/* Later ones are stored with the next change: a VMM could cause any number. */
		else if (first)
			publish_table();
	}
	if (vmm->error != before)
		engine_review_soon();
}

static void
sweep(evutil_socket_t fd, short events, void *argument)
{
	static uint32_t resume_after; /* ids rise along the list */
	size_t looked = 0;
	bool any = false;
	struct pod *pod;

	TAILQ_FOREACH (pod, &pods.all, entry) {
		if (pod->endpoint.vsock_path[0] == '\0')
			continue;
		any = true;
		if (pod->endpoint.id <= resume_after)
			continue;
		look(pod);
		if (++looked == SWEEP_PODS)
			break;
	}
	resume_after = pod != NULL ? pod->endpoint.id : 0;
	if (any && engine.stop == 0)
		child_timer_set(sweep_timer, SWEEP_MS);
}

void
vmm_tend(struct pod *pod)
{
	if (pod->endpoint.vsock_path[0] == '\0')
		return;
	look(pod);
	if (sweep_timer == NULL)
		sweep_timer = child_timer(sweep, NULL);
	if (!event_pending(sweep_timer, EV_TIMEOUT, NULL))
		child_timer_set(sweep_timer, SWEEP_MS);
}

void
vmm_release(const struct pod *pod)
{
	if (pod->vmm.listener.inode != 0)
		child_unlisten_vmm(pod->endpoint.vsock_path, &pod->vmm.listener);
}

void
vmm_explain(const struct pod *pod, struct buffer *why)
{
	buffer_printf(why, "cannot use its vsock_path: %s", describe(pod->vmm.error));
}
