/*
 * How other commands find a pod of "novactl run", with or without novad. Its holder keeps a record,
 * a folder that only root can enter, at holders/NAME beside the control socket:
 *
 *   socket    a channel to the holder, for LAUNCH_EXEC, LAUNCH_CONNECT and HOLDER_STOP
 *   status    locked while the pod lasts, and then holding its exit status
 *   output.N  its log, in segments. One that has reached RECORD_SEGMENT_SIZE has a successor
 *   kept      there if the record is to outlast the pod
 *   cgroup    a link to the pod's cgroup, for whoever finds its holder gone
 *   stopped   there once it has been told to stop. A pod that is starting looks only for this
 */
#ifndef CONF_NOVACTL_POD_RECORD_H
#define CONF_NOVACTL_POD_RECORD_H

#include <sys/un.h>

#include "privsep/channel.h"

#define RECORD_SOCKET "socket"
#define RECORD_STATUS "status"
#define RECORD_KEPT "kept"
#define RECORD_CGROUP "cgroup"
#define RECORD_STOPPED "stopped"
#define RECORD_SEGMENT "output."
#define RECORD_SEGMENT_SIZE ((size_t)1 << 20)

#define HOLDER_STOP 350 /* the seconds from SIGTERM to SIGKILL; UINT32_MAX for never */

struct record {
	const char *name;
	int folder, status;
};

/* record.c */
/* Returns the locked folder of all records, or a negative errno. Closing it unlocks it. */
int record_lock_all(bool create);
/* Removes what no holder has removed, and what has been kept long enough. */
void record_prune(int all);
void record_remove(int all, const char *name);
int record_open(int all, const char *name, struct record *record);
void record_close(struct record *record);
bool record_is_held(const struct record *record);
void record_await_end(const struct record *record);
void record_address(const struct record *record, struct sockaddr_un *address);

/* reach.c. Each says why it fails. */
/* Opens the record of a pod that is running or has ended. */
int reach_record(const char *name, struct record *record);
/* Connects to its holder. Gives -ESRCH, and says nothing, if the pod has ended. */
int reach_holder(const struct record *record, struct channel *holder);
/* Both, for a pod that must be running. */
int reach_running(const char *name, struct channel *holder);

#endif
