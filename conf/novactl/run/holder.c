/* The holder's side of its pod's record: the socket, the log and the exit status. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "conf/novactl/novactl.h"
#include "conf/novactl/pod/chunk.h"
#include "conf/novactl/pod/record.h"
#include "conf/novactl/run/plan.h"
#include "privsep/file.h"

#define CLIENTS_MAX 64
/* Of requests that the sandbox has not taken: when forwarders wait, and when more are refused. */
#define QUEUED_PAUSE 256
#define QUEUED_MAX 512
#define SEGMENTS_KEPT 8
#define FILE_FLAGS (O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC)

static struct record record = { NULL, -1, -1 };
static int listener = -1, watcher = -1;
static struct channel clients[CLIENTS_MAX];
static bool kept, paused;

static struct {
	int fd;
	uint64_t number;
	size_t size;
} segment = { .fd = -1 };

static bool
start_segment(uint64_t number)
{
	char name[32];

	if (number >= SEGMENTS_KEPT) {
		snprintf(
		    name, sizeof(name), RECORD_SEGMENT "%ju", (uintmax_t)(number - SEGMENTS_KEPT));
		unlinkat(record.folder, name, 0);
	}
	snprintf(name, sizeof(name), RECORD_SEGMENT "%ju", (uintmax_t)number);
	const int fd = openat(record.folder, name, FILE_FLAGS, 0600);
	if (fd < 0)
		return false;
	if (segment.fd >= 0)
		close(segment.fd);
	segment.fd = fd;
	segment.number = number;
	segment.size = 0;
	return true;
}

/* A client's data is its index, and the listener's is one more. */
static bool
watch(int operation, int fd, uint32_t index)
{
	struct epoll_event event = { .events = EPOLLIN, .data.u32 = index };

	return epoll_ctl(watcher, operation, fd, &event) == 0;
}

static bool
fill_record(void)
{
	struct sockaddr_un address;

	record_address(&record, &address);
	record.status = openat(record.folder, RECORD_STATUS, FILE_FLAGS, 0600);
	if (record.status < 0 || flock(record.status, LOCK_EX) != 0 || !start_segment(0))
		return false;
	listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	watcher = epoll_create1(EPOLL_CLOEXEC);
	return listener >= 0 && bind(listener, (struct sockaddr *)&address, sizeof(address)) == 0 &&
	    listen(listener, SOMAXCONN) == 0 && watch(EPOLL_CTL_ADD, listener, CLIENTS_MAX);
}

void
holder_open(const char *name)
{
	/* It is the engine's word, and that folder is about to be emptied. */
	if (name[0] == '.' || strchr(name, '/') != NULL)
		run_fail("novad has given the pod a malformed name");
	const int all = record_lock_all(true);

	if (all < 0)
		run_fail(
		    "cannot use the folder \"holders\" beside %s, which must be root's alone: %s",
		    novactl_socket, strerror(-all));
	for (size_t i = 0; i < COUNT(clients); i++)
		channel_init(&clients[i], -1);
	record_prune(all);
	/* The node has given us the name, so any other pod that had it is over. */
	record_remove(all, name);
	record.name = name;
	if (mkdirat(all, name, 0700) == 0)
		record.folder = openat(all, name, O_RDONLY | O_CLOEXEC);
	const int error = record.folder >= 0 && fill_record() ? 0 : errno;
	close(all);
	if (error != 0)
		run_fail("cannot keep a record of pod %s beside %s: %s", name, novactl_socket,
		    strerror(error));
}

void
holder_keep(void)
{
	kept = mknodat(record.folder, RECORD_KEPT, S_IFREG | 0600, 0) == 0;
}

void
holder_note_cgroup(const char *folder)
{
	if (symlinkat(folder, record.folder, RECORD_CGROUP) != 0)
		run_fail("cannot keep a record of pod %s: %s", record.name, strerror(errno));
}

bool
holder_is_stopped(void)
{
	return faccessat(record.folder, RECORD_STOPPED, F_OK, 0) == 0;
}

/* With the disk full, output is dropped: the app must not wait for its log. */
void
holder_log(bool is_error, struct slice text)
{
	struct buffer bytes = { 0 };
	struct timespec now;

	if (segment.fd < 0 ||
	    (segment.size >= RECORD_SEGMENT_SIZE && !start_segment(segment.number + 1)))
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	chunk_append(&bytes,
	    &(struct chunk){
	        (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000, is_error, text });
	if (!bytes.failed && file_write(segment.fd, buffer_slice(&bytes)) == 0) {
		segment.size += buffer_length(&bytes);
	} else if (ftruncate(segment.fd, (off_t)segment.size) != 0) {
		close(segment.fd);
		segment.fd = -1;
	}
	buffer_free(&bytes);
	if (segment.size >= RECORD_SEGMENT_SIZE)
		start_segment(segment.number + 1);
}

/* Its end is still noticed, and other clients are heard. */
static void
pause_client(uint32_t index)
{
	epoll_ctl(
	    watcher, EPOLL_CTL_MOD, clients[index].fd, &(struct epoll_event){ .data.u32 = index });
	paused = true;
}

int
holder_prepare(const struct channel *sandbox)
{
	if (!paused || sandbox->queued > 0)
		return watcher;
	for (uint32_t i = 0; i < CLIENTS_MAX; i++) {
		if (clients[i].fd >= 0)
			watch(EPOLL_CTL_MOD, clients[i].fd, i);
	}
	paused = false;
	return watcher;
}

/* With every place taken, the next client waits in the backlog. */
static void
admit(void)
{
	struct ucred peer;
	socklen_t length = sizeof(peer);
	uint32_t place = 0;

	while (place < CLIENTS_MAX && clients[place].fd >= 0)
		place++;
	if (place == CLIENTS_MAX) {
		watch(EPOLL_CTL_DEL, listener, CLIENTS_MAX);
		return;
	}
	const int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	channel_init(&clients[place], fd);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &length) != 0 || peer.uid != 0 ||
	    !watch(EPOLL_CTL_ADD, fd, place))
		channel_close(&clients[place]);
}

static int
pass_on(struct message *request, struct channel *sandbox)
{
	struct message message;
	uint16_t port = 0;
	int fd;

	if (request->type == LAUNCH_CONNECT)
		message_get_u16(request, &port);
	if (message_get_fd(request, &fd) != 0)
		return request->lost_fd ? 0 : -EBADMSG;
	if (sandbox->queued < QUEUED_MAX && request->type == LAUNCH_EXEC) {
		plan_admit(fd);
		return message_end(request);
	}
	if (sandbox->queued < QUEUED_MAX) {
		message_start(&message, LAUNCH_CONNECT);
		message_put_number(&message, port);
		message_put_fd(&message, fd);
		channel_send(sandbox, &message);
	}
	close(fd);
	return message_end(request);
}

bool
holder_serve(struct channel *sandbox, uint32_t *stop_seconds)
{
	struct epoll_event event;
	struct message request;
	bool stop = false;

	if (epoll_wait(watcher, &event, 1, 0) != 1)
		return false;
	if (event.data.u32 == CLIENTS_MAX) {
		admit();
		return false;
	}
	struct channel *client = &clients[event.data.u32];
	int error = channel_receive(client, &request);
	if (error == 0) {
		if (request.type == LAUNCH_EXEC || request.type == LAUNCH_CONNECT)
			error = pass_on(&request, sandbox);
		else
			error = request.type == HOLDER_STOP
			    ? message_get_u32(&request, stop_seconds)
			    : -EBADMSG;
		if (request.type == LAUNCH_CONNECT && sandbox->queued >= QUEUED_PAUSE)
			pause_client(event.data.u32);
		stop = error == 0 && request.type == HOLDER_STOP;
		message_free(&request);
	}
	if (error != 0 && error != -EAGAIN) {
		channel_close(client);
		watch(EPOLL_CTL_ADD, listener, CLIENTS_MAX);
	}
	return stop;
}

void
holder_replay(void)
{
	const int fd = openat(record.folder, RECORD_SEGMENT "0", O_RDONLY | O_CLOEXEC);
	struct buffer log = { 0 };
	struct chunk chunk;

	if (fd < 0)
		return;
	file_read(fd, RECORD_SEGMENT_SIZE, &log);
	close(fd);
	for (int32_t used; (used = chunk_parse(buffer_slice(&log), &chunk)) > 0;) {
		file_write(STDERR_FILENO, chunk.text);
		buffer_consume(&log, (size_t)used);
	}
	buffer_free(&log);
}

/* A newer pod may have the name by now. */
static void
remove_own(int all)
{
	struct stat own, named;

	if (fstat(record.folder, &own) == 0 && fstatat(all, record.name, &named, 0) == 0 &&
	    own.st_ino == named.st_ino)
		record_remove(all, record.name);
}

void
holder_close(int status)
{
	if (record.folder < 0)
		return;
	for (size_t i = 0; i < COUNT(clients); i++)
		channel_close(&clients[i]);
	close(listener);
	close(watcher);
	close(segment.fd);
	listener = watcher = segment.fd = -1;
	unlinkat(record.folder, RECORD_SOCKET, 0);
	if (faccessat(record.folder, RECORD_CGROUP, F_OK, 0) != 0)
		unlinkat(record.folder, RECORD_CGROUP, 0);
	dprintf(record.status, "%d\n", status);
	const int all = kept ? -1 : record_lock_all(false);
	if (all >= 0) {
		remove_own(all);
		close(all);
	}
	record_close(&record);
}
