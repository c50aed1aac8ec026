#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "monitor/novad/novad.h"
#include "privsep/log.h"
#include "privsep/pod.h"

#define CGROUP_TRIES 1000
#define CGROUP_RETRY_US 10000

static struct pod pods[PODS_MAX];

static struct pod *
find(uint32_t id)
{
	for (struct pod *pod = pods; pod < pods + PODS_MAX; pod++) {
		if (pod->id == id)
			return pod;
	}
	return NULL;
}

/* One generation accepts at a time: the elders until they retire, and only then the next. */
static bool
accepts(const struct process *process, enum role role)
{
	if (process->role != role || !process->started)
		return false;
	return process_is_elder(process) ? process->due == 0
	                                 : monitor.upgrade != UPGRADE_OVERLAPPING;
}

/*
 * Gives a listener to this process, or with an fd of -1 takes it away, if it serves the pod.
 * A port is a worker's to serve. The pod's own calls, which have a port of 0 here, are the
 * dialer's.
 */
static void
tell(struct process *process, const struct pod *pod, uint16_t port, int fd)
{
	const bool shared = process->index <= monitor.bounds.workers;
	struct message notice;

	if (port == 0 && accepts(process, ROLE_DIALER)) {
		message_start(&notice, fd >= 0 ? NOTICE_POD : NOTICE_POD_CLOSED);
		message_put_number(&notice, pod->id);
		process_send(process, &notice, fd);
	} else if (port != 0 && accepts(process, ROLE_WORKER) &&
	    pod->worker == (shared ? WORKERS_SHARED : process->index)) {
		message_start(&notice, fd >= 0 ? NOTICE_LISTENER : NOTICE_UNLISTEN);
		message_put_address(&notice, &pod->key);
		message_put_number(&notice, port);
		process_send(process, &notice, fd);
	}
}

static void
tell_all(const struct pod *pod, uint16_t port, int fd)
{
	PROCESSES_FOREACH (each)
		tell(each, pod, port, fd);
}

/* When a VPC's namespace is made anew, the old one loses its cable. */
static bool
is_stranded(const struct pod *pod, int fd)
{
	return !address_is_ipv4(&pod->key) &&
	    ioctl(fd, SIOCGIFINDEX, &(struct ifreq){ .ifr_name = OVERLAY_INSIDE }) != 0;
}

/* Closes each listener that is not wanted or of no use, and strikes the others' ports off. */
static void
close_listeners(struct pod *pod, bool *wanted)
{
	for (struct listener **place = &pod->listeners; *place != NULL;) {
		struct listener *listener = *place;

		if (wanted != NULL && wanted[listener->port] && !is_stranded(pod, listener->fd)) {
			wanted[listener->port] = false;
			place = &listener->next;
			continue;
		}
		tell_all(pod, listener->port, -1);
		/* Workers hold copies. This stops the socket itself, however slow they are. */
		shutdown(listener->fd, SHUT_RDWR);
		close(listener->fd);
		*place = listener->next;
		free(listener);
	}
}

static int
open_listener(struct pod *pod, uint16_t port)
{
	struct address address;
	const uint32_t vni = address_from_key(&pod->key, &address);
	struct listener *listener = malloc(sizeof(*listener));
	const int fd = listener == NULL ? -ENOMEM : sockets_listen_tcp(vni, &address, port);

	if (fd < 0) {
		free(listener);
		return fd;
	}
	*listener = (struct listener){ pod->listeners, port, fd };
	pod->listeners = listener;
	tell_all(pod, port, fd);
	return 0;
}

static bool
cgroup_stays(const char *app)
{
	char pod[PATH_MAX];

	snprintf(pod, sizeof(pod), "%s", app);
	return ((rmdir(app) != 0 && errno != ENOENT) || rmdir(dirname(pod)) != 0) && errno == EBUSY;
}

/* Its holder would, unless it was killed. The pod's processes may take a while to follow. */
static void
remove_cgroup(uint32_t id)
{
	char link[64], app[PATH_MAX] = "";

	snprintf(link, sizeof(link), "%u/" POD_LINK_CGROUP, id);
	if (readlinkat(monitor.pods_dir, link, app, sizeof(app) - 1) <= 0 || !cgroup_stays(app) ||
	    fork() != 0)
		return;
	closefrom(STDIN_FILENO);
	for (int i = 0; i < CGROUP_TRIES && cgroup_stays(app); i++)
		usleep(CGROUP_RETRY_US);
	_exit(0);
}

static void
remove_folder(uint32_t id)
{
	static const char *const entries[] = { POD_SOCKET, POD_SOCKET_EGRESS, POD_SOCKET_SYSCALLS,
		POD_SOCKET_EVENTS, POD_LINK_CGROUP, POD_LINK_ROOT, "" };
	char path[64];

	remove_cgroup(id);
	for (size_t i = 0; i < COUNT(entries); i++) {
		snprintf(path, sizeof(path), "%u/%s", id, entries[i]);
		unlinkat(monitor.pods_dir, path, entries[i][0] == '\0' ? AT_REMOVEDIR : 0);
	}
}

static void
release(struct pod *pod)
{
	close_listeners(pod, NULL);
	tell_all(pod, 0, -1);
	shutdown(pod->egress, SHUT_RDWR);
	close(pod->egress);
	/* An elder goes too, before its index can be given to another pod. */
	PROCESSES_FOREACH (each) {
		if (pod->worker != WORKERS_SHARED && each->index == pod->worker)
			process_dismiss(each);
	}
	*pod = (struct pod){ 0 };
}

static bool
is_within_bounds(const struct pod *asked)
{
	const struct bounds *bounds = &monitor.bounds;
	struct address address;
	const uint32_t vni = address_from_key(&asked->key, &address);

	/* The engine may be compromised: it can claim only the delegated subnet, VNIs and uids. */
	if (asked->id == 0 || !address_is_ipv4(&address) ||
	    (vni == 0 ? !prefix_contains(&bounds->subnet, &address)
	              : vni < bounds->vpc.vni_start || vni > bounds->vpc.vni_end))
		return false;
	return asked->worker == WORKERS_SHARED ||
	    (asked->worker > bounds->workers && asked->worker <= WORKERS_MAX &&
	        ROLE_WORKER + asked->worker <= bounds->uid_count);
}

static int
listen_in_folder(uint32_t id, const char *socket_name)
{
	char name[16];

	snprintf(name, sizeof(name), "%u", id);
	mkdirat(monitor.pods_dir, name, 0755);
	const int folder = openat(monitor.pods_dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
	if (folder < 0)
		return -errno;
	const int fd = sockets_listen_unix(folder, socket_name, SOCK_STREAM, 0666, 0);
	close(folder);
	return fd;
}

int
pods_handle_open(struct process *from, struct message *request)
{
	struct pod asked = { .egress = -1 };

	message_get_u32(request, &asked.id);
	message_get_address(request, &asked.key);
	message_get_u32(request, &asked.worker);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (!is_within_bounds(&asked))
		return OUT_OF_BOUNDS;
	for (struct pod *pod = pods; pod < pods + PODS_MAX; pod++) {
		const bool same_address = address_equal(&pod->key, &asked.key);

		if (pod->id == asked.id && same_address && pod->worker == asked.worker) {
			pod->doubted = false;
			return 0;
		}
		if (pod->id == asked.id || same_address ||
		    (pod->worker == asked.worker && pod->worker != WORKERS_SHARED))
			return -EEXIST;
	}
	struct pod *pod = find(0);
	if (pod == NULL)
		return -ENOSPC;
	asked.egress = listen_in_folder(asked.id, POD_SOCKET_EGRESS);
	if (asked.egress < 0) {
		remove_folder(asked.id);
		return asked.egress;
	}
	*pod = asked;
	tell_all(pod, 0, pod->egress);
	process_want_worker(pod->worker);
	return 0;
}

int
pods_handle_ports(struct process *from, struct message *request)
{
	bool wanted[UINT16_MAX + 1] = { false };
	uint32_t id;
	int error = 0;

	message_get_u32(request, &id);
	for (size_t count = 0; request->fields > 0 && count < POD_PORTS_MAX; count++) {
		uint16_t port;

		message_get_u16(request, &port);
		wanted[port] = true;
	}
	if (message_end(request) != 0)
		return -EBADMSG;
	struct pod *pod = find(id);
	if (id == 0 || pod == NULL || wanted[0])
		return OUT_OF_BOUNDS;
	close_listeners(pod, wanted);
	for (uint32_t port = 1; port <= UINT16_MAX; port++) {
		const int result = wanted[port] ? open_listener(pod, (uint16_t)port) : 0;

		error = error != 0 ? error : result;
	}
	return error;
}

int
pods_handle_listener(struct process *from, struct message *request)
{
	uint32_t id;
	int fd;

	message_get_u32(request, &id);
	struct pod *pod = find(id);
	if (id == 0 || pod == NULL || request->fields != 0)
		return OUT_OF_BOUNDS;
	const int error = message_get_fd(request, &fd);
	if (error != 0)
		return error;
	close(pod->egress);
	pod->egress = fd;
	tell_all(pod, 0, fd);
	return 0;
}

int
pods_handle_close(struct process *from, struct message *request)
{
	uint32_t id;

	message_get_u32(request, &id);
	if (message_end(request) != 0)
		return -EBADMSG;
	struct pod *pod = find(id);
	if (id != 0 && pod != NULL) {
		release(pod);
		remove_folder(id);
	}
	return 0;
}

int
pods_handle_vsock(struct process *from, struct message *request)
{
	if (monitor.vsock < 0 && (monitor.vsock = sockets_listen_vsock(POD_PROXY_PORT)) >= 0) {
		PROCESSES_FOREACH (each) {
			if (accepts(each, ROLE_DIALER))
				process_tell(each, NOTICE_VSOCK, monitor.vsock);
		}
	}
	return monitor.vsock < 0 ? monitor.vsock : 0;
}

/* We keep no copy: a shim or a guest calls again when whoever heard it has gone. */
int
pods_handle_shim_listener(struct process *from, struct message *request)
{
	const bool events = from->role == ROLE_OBSERVER;
	uint32_t id;

	message_get_u32(request, &id);
	if (message_end(request) != 0)
		return -EBADMSG;
	if (process_is_elder(from) || (id == 0 ? monitor.vsock < 0 : find(id) == NULL))
		return -ENOENT;
	return id == 0 ? sockets_listen_vsock(events ? POD_EVENT_PORT : POD_SYSCALL_PORT)
	               : listen_in_folder(id, events ? POD_SOCKET_EVENTS : POD_SOCKET_SYSCALLS);
}

void
pods_equip(struct process *process)
{
	for (const struct pod *pod = pods; pod < pods + PODS_MAX && process->started; pod++) {
		if (pod->id != 0)
			tell(process, pod, 0, pod->egress);
		for (const struct listener *each = pod->listeners; each != NULL; each = each->next)
			tell(process, pod, each->port, each->fd);
	}
	if (accepts(process, ROLE_DIALER) && monitor.vsock >= 0)
		process_tell(process, NOTICE_VSOCK, monitor.vsock);
}

/* Of a pointer that is read, all that counts is whether another listener follows. */
void
pods_hand_over(void)
{
	for (struct pod *pod = pods; pod < pods + PODS_MAX; pod++) {
		HANDOVER(*pod);
		if (pod->id != 0)
			handover_keep(pod->egress);
		for (struct listener **each = &pod->listeners; *each != NULL;
		     each = &(*each)->next) {
			if (!handover.writing && (*each = calloc(1, sizeof(**each))) == NULL)
				log_fatal("out of memory");
			HANDOVER(**each);
			handover_keep((*each)->fd);
		}
		process_want_worker(pod->worker);
	}
}

void
pods_doubt(void)
{
	/* Free entries are only read, so that their pages cost nothing. */
	for (struct pod *pod = pods; pod < pods + PODS_MAX; pod++) {
		if (pod->id != 0)
			pod->doubted = true;
	}
}

void
pods_release_doubted(void)
{
	for (struct pod *pod = pods; pod < pods + PODS_MAX; pod++) {
		if (pod->doubted)
			release(pod);
	}
}

void
pods_sweep(void)
{
	struct dirent **entries;
	const int count = scandirat(monitor.pods_dir, ".", &entries, NULL, NULL);

	pods_release_doubted();
	for (int i = 0; i < count; i++) {
		const uint32_t id = (uint32_t)strtoul(entries[i]->d_name, NULL, 10);

		if (id != 0 && find(id) == NULL)
			remove_folder(id);
		free(entries[i]);
	}
	if (count >= 0)
		free(entries);
}
