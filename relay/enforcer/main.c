#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "privsep/bpf/hooks.h"
#include "privsep/capture.h"
#include "privsep/channel.h"
#include "privsep/launch.h"
#include "privsep/log.h"
#include "privsep/pod_cgroup.h"
#include "relay/enforcer/enforcer.h"

#define PINS "/pins"
#define RING_SIZE (1U << 20)
#define PLAN_MS 60000 /* for a plan to follow its channel across the bridge */

static const char *cgroup;
static struct loader loader = { .ring = -1, .losses = -1 };
static struct hooks hooks;
static bool hooked;

/* A predecessor may have done it. */
static int
mount_once(const char *type, const char *path)
{
	struct stat root, status;

	if ((mkdir(path, 0755) != 0 && errno != EEXIST) || stat("/", &root) != 0 ||
	    stat(path, &status) != 0 ||
	    (status.st_dev == root.st_dev && mount(type, path, type, MS_NOSUID, NULL) != 0))
		return loader_fail(&loader, -errno, "cannot mount %s", path);
	return 0;
}

static int
open_loader(void)
{
	if (loader.ring >= 0)
		return report_start(&loader);
	int error = mount_once("sysfs", "/sys");

	if (error == 0)
		error = mount_once("bpf", PINS);
	if (error == 0 && chdir(PINS) != 0)
		error = loader_fail(&loader, -errno, "cannot enter " PINS);
	if (error == 0)
		error = loader_open(&loader, true, RING_SIZE);
	return error != 0 ? error : report_start(&loader);
}

static int
open_root(void)
{
	const pid_t init = pod_cgroup_find_init(cgroup);
	char path[32];

	if (init < 0)
		return loader_fail(&loader, init, "cannot find the pod in its cgroup");
	snprintf(path, sizeof(path), "/proc/%d/root", init);
	const int root = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	return root >= 0 ? root : loader_fail(&loader, -errno, "cannot open the pod's root");
}

/* With NULL, the pod is to have none. */
static int
enforce(const struct runtime_plan *plan)
{
	char app[128];
	struct stat status;
	int error = open_loader();

	snprintf(app, sizeof(app), "%s/" POD_CGROUP_APP, cgroup);
	if (error == 0 && stat(app, &status) != 0)
		error = loader_fail(&loader, -errno, "cannot find the app's cgroup");
	if (error != 0)
		return error;
	if (plan == NULL)
		return hooks_remove_pinned(&loader, status.st_ino);
	if (!hooked && (error = hooks_start(&hooks, &loader, HOOKS_AUTO)) != 0)
		return error;
	hooked = true;
	const int root = open_root();
	if (root < 0)
		return root;
	error = hooks_apply(&hooks,
	    &(struct hooks_pod){ .cgroup = status.st_ino, .roots = &root, .root_count = 1 }, plan);
	close(root);
	return error;
}

static int
take_plan(struct message *message)
{
	struct runtime_plan plan;
	bool has_plan;

	if (message->type != LAUNCH_RUNTIME_PLAN || message_get_bool(message, &has_plan) != 0)
		return loader_fail(&loader, -EBADMSG, "cannot read the plan");
	if (!has_plan)
		return enforce(NULL);
	int error = runtime_plan_load(message->fd, &plan);
	if (error != 0)
		return loader_fail(&loader, error, "cannot read the plan");
	error = enforce(&plan);
	runtime_plan_free(&plan);
	return error;
}

static void
serve_change(int fd)
{
	struct channel change;
	struct message message;

	channel_init(&change, fd);
	if (channel_wait(&change, &message, PLAN_MS) == 0) {
		const int error = take_plan(&message);

		message_free(&message);
		message_start(&message, LAUNCH_READY);
		const char *fault = loader.fault[0] != '\0' ? loader.fault : strerror(-error);
		message_put_bytes(
		    &message, fault, error != 0 ? strnlen(fault, CAPTURE_FAULT_SIZE - 1) : 0);
		channel_send(&change, &message);
	}
	channel_close(&change);
}

/* Returns false once the pod has ended. */
static bool
hear_init(const struct channel *init)
{
	struct message message;
	const int error = channel_receive(init, &message);
	int fd;

	if (error != 0)
		return error == -EAGAIN;
	if (message_get_fd(&message, &fd) == 0)
		serve_change(fd);
	message_free(&message);
	return true;
}

/* An app that fills the guest's memory must not silence its own watcher. */
static void
refuse_oom_killer(void)
{
	const int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);

	if (fd < 0 || dprintf(fd, "-1000") < 0)
		log_fatal("cannot set oom_score_adj: %s", strerror(errno));
	close(fd);
}

int
main(int argc, char **argv)
{
	struct pollfd entries[REPORT_POLL_COUNT + 1];
	struct channel init;

	log_init("nova-enforcer", false);
	if (argc != 2 || getppid() != 1 || fcntl(LAUNCH_FD, F_GETFD) < 0) {
		log_info("this program is started by the init of a microVM; see nova-vm(7)");
		return 2;
	}
	cgroup = argv[1];
	channel_init(&init, LAUNCH_FD);
	refuse_oom_killer();
	/* If it fails, it does again for the next plan, whose answer can say why. */
	open_loader();
	do {
		const int wait_ms = report_prepare(entries);

		entries[REPORT_POLL_COUNT] = (struct pollfd){ init.fd, POLLIN, 0 };
		if (poll(entries, COUNT(entries), wait_ms) < 0 && errno != EINTR)
			log_fatal("cannot wait: %s", strerror(errno));
		report_advance(entries);
	} while (entries[REPORT_POLL_COUNT].revents == 0 || hear_init(&init));
	report_finish();
	_exit(0);
}
