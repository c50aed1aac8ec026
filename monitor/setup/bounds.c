#include <fcntl.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "monitor/setup/setup.h"
#include "privsep/control.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "privsep/pod.h"

static bool
is_sound(const struct bounds *bounds)
{
	const struct prefix *subnet = &bounds->subnet;

	return bounds->workers >= 1 && bounds->workers <= WORKERS_MAX && bounds->uid_first != 0 &&
	    bounds->uid_count >= ROLE_WORKER + bounds->workers &&
	    bounds->uid_count <= UINT32_MAX - bounds->uid_first &&
	    address_is_ipv4(&subnet->address) && subnet->bits >= 96 + 8 &&
	    (bounds->has_network || subnet->address.bytes[12] == 127);
}

static gid_t
find_group(const char *name)
{
	char *end;
	const unsigned long number = strtoul(name, &end, 10);

	if (*end == '\0' && number < UINT32_MAX)
		return (gid_t)number;
	const struct group *group = getgrnam(name);
	if (group == NULL)
		log_fatal("%s: control_group: there is no group \"%s\"; add it with groupadd(8)",
		    monitor.config, name);
	return group->gr_gid;
}

int
bounds_handle(struct message *request)
{
	struct bounds *bounds = &monitor.bounds;

	if (bounds->version != 0)
		return OUT_OF_BOUNDS;
	const bool absolute = bounds_get(request, bounds) == 0;
	if (message_get_fd(request, &monitor.first_config) != 0 || message_end(request) != 0)
		return -EBADMSG;
	if (!absolute || !is_sound(bounds))
		return OUT_OF_BOUNDS;
	bounds->control_gid = find_group(bounds->control_group);
	monitor.sealed_bounds = memfd_create("nova-bounds", MFD_ALLOW_SEALING);
	bounds_seal(monitor.sealed_bounds);
	return 0;
}

static int
require(int result, const char *action, const char *path)
{
	if (result < 0)
		log_fatal("cannot %s %s: %s", action, path, strerror(-result));
	return result;
}

void
bounds_seal(int fd)
{
	const struct slice bytes = { (const char *)&monitor.bounds, sizeof(monitor.bounds) };

	require(file_write(fd, bytes), "write the bounds of", monitor.config);
	require(or_errno(fcntl(
	            fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)),
	    "seal the bounds of", monitor.config);
}

/* The lock is on a file that only root can open, and stays open across every exec of novad. */
static int
claim_folder(const char *path, mode_t mode, const char *lock_name)
{
	slots_make_parents(path);
	if (mkdir(path, mode) != 0 && errno != EEXIST)
		require(-errno, "create", path);
	const int folder =
	    require(or_errno(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)), "open", path);
	const int lock =
	    require(or_errno(openat(folder, lock_name, O_RDWR | O_CREAT | O_NOFOLLOW, 0600)),
	        "write in", path);
	if (flock(lock, LOCK_EX | LOCK_NB) != 0)
		log_fatal(
		    "another novad is already using %s; stop it, or name another folder", path);
	return folder;
}

void
bounds_establish(void)
{
	const struct bounds *bounds = &monitor.bounds;

	monitor.run_dir = claim_folder(bounds->run_dir, 0755, "novad.lock");
	monitor.state_dir = claim_folder(bounds->state_dir, 0700, "state.lock");
	if (faccessat(monitor.run_dir, CONTROL_SOCKET, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
		log_warn("the last novad did not stop in order: it was killed, or it crashed");
	mkdirat(monitor.run_dir, POD_FOLDER, 0700);
	mkdir(bounds->vsock_dir, 0755);
	monitor.pods_dir =
	    openat(monitor.run_dir, POD_FOLDER, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (monitor.pods_dir < 0 ||
	    fchown(monitor.pods_dir, 0, bounds->uid_first + ROLE_DIALER) != 0 ||
	    fchmod(monitor.pods_dir, 0710) != 0)
		require(-errno, "make the pods' folder in", bounds->run_dir);
	if (slots_open_audit_log() != 0)
		_exit(1);
	if (bounds->metrics_port != 0)
		monitor.metrics =
		    require(sockets_listen_tcp(0, &bounds->metrics_address, bounds->metrics_port),
		        "serve the metrics of", monitor.config);
	monitor.control =
	    require(sockets_listen_unix(monitor.run_dir, CONTROL_SOCKET, SOCK_SEQPACKET,
	                bounds->control_gid != 0 ? 0660 : 0600, bounds->control_gid),
	        "make the control socket in", bounds->run_dir);
}
