/*
 * nova-launch builds one namespace sandbox as root, and leaves it to nova-shim, its PID 1.
 *
 * Every namespace but the user namespace is made first, so the host owns them: no capability that
 * a process might gain inside the pod reaches its mounts or its network. Nothing here returns an
 * error. A failure ends PID 1, with its cause on stderr, and the kernel takes the rest away.
 */
#ifndef MONITOR_LAUNCH_LAUNCH_H
#define MONITOR_LAUNCH_LAUNCH_H

#include <errno.h>
#include <string.h>
#include <sys/types.h>

#include "privsep/capture.h"
#include "privsep/channel.h"
#include "privsep/launch.h"
#include "privsep/log.h"

#define REQUIRE(done, format, ...) \
	do { \
		if (!(done)) \
			log_fatal("cannot " format ": %s", ##__VA_ARGS__, strerror(errno)); \
	} while (0)

/* The pod's users, counted from LAUNCH_USER inside and from the pod's first uid outside. */
enum user {
	USER_APP,
	USER_RELAY,
	USER_PUBLISHER,
	USER_COUNT,
};

struct listener {
	uint32_t kind;
	char host[HOST_SIZE];
	struct address address;
	uint16_t port;
	int fd; /* -1 until it is bound, which a captured dependency never is */
};

struct step {
	uint32_t kind;
	char *path, *source;
	int tree; /* a detached copy of the host's source, for the kinds that have one */
};

struct spec {
	char *folder, *hostname, *workdir;
	struct address address;
	struct step *steps;
	uint32_t step_count, listener_count;
	struct listener listeners[LAUNCH_LISTENERS_MAX];
	char capture_fault[CAPTURE_FAULT_SIZE]; /* empty if the pod has capture */
};

/* spec.c */
/* Passes on to the shim what concerns the command. */
void spec_receive(struct channel *channel, struct channel *shim, struct spec *spec);

/* user.c */
/* The first of USER_COUNT host uids that no other pod has. Needs the pod's IPC namespace. */
uid_t user_allocate(void);
/* Returns a new user namespace with these maps. */
int user_namespace(const char *uid_map, const char *gid_map);
/* Becomes that user, with no capability, in the user namespace if it is not -1. */
void user_become(int user_fd, uid_t uid);

/* network.c */
/* Raises loopback, binds the listeners that need it, and adds the sockets that capture. */
void network_build(struct spec *spec);

/* tree.c */
/* Returns a detached, read-only copy of the mounts at a path that has no symbolic link. */
int tree_copy_readonly(const char *path);
int tree_copy_writable(const char *path);
/* Makes the copy that a step mounts, if it needs one. The app has that uid on the host. */
void tree_prepare(struct step *step, uid_t uid);

/* root.c */
/* Replaces the root with one built by the steps. */
void root_build(const struct spec *spec, uid_t uid);

/* cgroup.c */
/* As fork(2). The child is in that cgroup if it can be, and the folder may be NULL. */
pid_t cgroup_fork(const char *folder, uid_t uid, bool *entered);
/* Gives the shim the app's cgroup, through a mount that leads nowhere else. */
void cgroup_introduce(const char *folder, struct channel *shim);

/* init.c */
/* Reads the spec from LAUNCH_FD, builds the sandbox, and becomes nova-shim. */
_Noreturn void init_run(uid_t uid, const char *cgroup);

#endif
