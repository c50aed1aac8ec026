#include <stdlib.h>
#include <unistd.h>

#include <sys/socket.h>

#include <linux/vm_sockets.h>

#include "privsep/log.h"
#include "privsep/pod.h"
#include "proxy/child/child.h"
#include "proxy/child/entry.h"
#include "proxy/syscalls/pod.h"
#include "proxy/syscalls/shim.h"

#define ACCEPTS_PER_TURN 16
#define RETRY_MS 100
#define QUIET_RETRIES 100 /* after an upgrade, the old child has the vsock port for a while */

static struct hash pods;     /* by id */
static struct event *guests; /* the AF_VSOCK listener, or NULL */
static struct event *retry;

static struct pod *
find_guest(uint32_t cid)
{
	HASH_FOREACH (entry, &pods) {
		struct pod *pod = entry->value;

		if (pod->cid == cid && cid != 0)
			return pod;
	}
	return NULL;
}

/* The listener says who is calling, or for AF_VSOCK, which has no pod, the peer's CID does. */
static void
on_connected(evutil_socket_t listener, short events, void *argument)
{
	struct pod *owner = argument;

	for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
		struct sockaddr_vm peer = { 0 };
		const int fd = accept4(listener, (struct sockaddr *)&peer,
		    &(socklen_t){ sizeof(peer) }, SOCK_NONBLOCK | SOCK_CLOEXEC);

		if (fd < 0 && errno != EAGAIN) {
			event_del(owner != NULL ? owner->listener : guests);
			child_timer_set(retry, RETRY_MS);
		}
		if (fd < 0)
			return;
		struct pod *pod = owner != NULL ? owner : find_guest(peer.svm_cid);
		if (pod != NULL)
			shim_open(pod, fd);
		else
			close(fd);
	}
}

static int
listen_for(struct pod *pod, struct event **listener)
{
	int fd;

	if (*listener == NULL) {
		const int error = child_pod_listener(pod != NULL ? pod->id : 0, &fd);

		if (error != 0)
			return error;
		*listener = event_new(child.base, fd, EV_READ | EV_PERSIST, on_connected, pod);
	}
	if (*listener == NULL || event_add(*listener, NULL) != 0)
		log_fatal("out of memory");
	return 0;
}

static void
listen_for_all(evutil_socket_t fd, short events, void *argument)
{
	static uint32_t failures;
	int error = 0;

	HASH_FOREACH (entry, &pods) {
		struct pod *pod = entry->value;
		const int result =
		    pod->cid != 0 ? listen_for(NULL, &guests) : listen_for(pod, &pod->listener);

		error = error != 0 ? error : result;
	}
	failures = error != 0 ? failures + 1 : 0;
	if (failures == QUIET_RETRIES && !child.superseded)
		log_warn("cannot listen on a pod's port %d: %s; its notified calls fail",
		    POD_SYSCALL_PORT, strerror(-error));
	if (error != 0)
		child_timer_set(retry, RETRY_MS);
}

static void
close_listener(struct pod *pod, struct event **listener)
{
	if (*listener == NULL)
		return;
	const int fd = event_get_fd(*listener);

	on_connected(fd, EV_READ, pod);
	event_free(*listener);
	close(fd);
	*listener = NULL;
}

static void
forget(struct pod *pod)
{
	close_listener(pod, &pod->listener);
	shim_close_all(pod);
	audit_release(pod);
	hash_remove(&pods, &pod->id, sizeof(pod->id));
	free(pod);
}

static struct pod *
find_or_add(uint32_t id)
{
	struct pod *pod = hash_get(&pods, &id, sizeof(id));

	if (pod != NULL)
		return pod;
	pod = entry_add(&pods, &id, sizeof(id), sizeof(*pod));
	pod->id = id;
	TAILQ_INIT(&pod->shims);
	return pod;
}

static int
take_pod(struct message *roster)
{
	uint32_t id, kind;

	if (message_get_u32(roster, &id) != 0 || id == 0)
		return -EBADMSG;
	struct pod *pod = find_or_add(id);
	message_get_u32(roster, &pod->cid);
	message_get_string(roster, pod->name, sizeof(pod->name));
	message_get_string(roster, pod->tenant, sizeof(pod->tenant));
	message_get_string(roster, pod->workload, sizeof(pod->workload));
	message_get_string(roster, pod->image, sizeof(pod->image));
	if (message_get_u32(roster, &kind) != 0 || kind >= CONFINEMENTS)
		return -EBADMSG;
	if (pod->kind != kind)
		pod->catalog = 0;
	pod->kind = kind;
	pod->listed = true;
	return 0;
}

int
pods_take_roster(struct message *roster)
{
	if (retry == NULL)
		retry = child_timer(listen_for_all, NULL);
	while (roster->fields > 0) {
		if (take_pod(roster) != 0)
			return -EBADMSG;
	}
	HASH_FOREACH (entry, &pods) {
		struct pod *pod = entry->value;

		if (pod->listed)
			pod->listed = false;
		else
			forget(pod);
	}
	listen_for_all(-1, 0, NULL);
	return 0;
}

void
pods_close(void)
{
	close_listener(NULL, &guests);
	HASH_FOREACH (entry, &pods)
		forget(entry->value);
}
