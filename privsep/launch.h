/*
 * The launch channel: how "novactl run" describes a pod and attends to its commands. It is the only
 * way in that novactl has, so a sandbox of any kind need only present this channel.
 *
 * nova-launch reads it up to LAUNCH_SPEC, and nova-shim from there on. They and nova-relay each
 * find a channel on LAUNCH_FD. At its end the shim kills the pod, and the relay delivers what it
 * holds and exits.
 */
#ifndef PRIVSEP_LAUNCH_H
#define PRIVSEP_LAUNCH_H

#define LAUNCH_FD 3
#define LAUNCH_SHIM_FD 4 /* from nova-launch to nova-shim, until the sandbox stands */
#define LAUNCH_USER 1000 /* the app's uid and gid, as it sees them */
#define LAUNCH_LISTENERS_MAX 1200
#define LAUNCH_EXECS_MAX 128

/*
 * In a microVM, nova-launch has this argument. The app's uid is then LAUNCH_USER outside too. Its
 * last argument may be the pod's cgroup, which it does without if it must; see pod_cgroup.h.
 */
#define LAUNCH_IN_GUEST "--in-guest"
/* What QEMU shares with the guest: the same folders in its jail and in the guest. */
#define LAUNCH_SHARED_SYSTEM "/system"
#define LAUNCH_SHARED_VOLUMES "/volumes"
/* In nova-vmm's jail: the installed helpers, and the pod's socket folder. */
#define LAUNCH_VMM_HELPERS "/nova"
#define LAUNCH_VMM_POD "/pod"

#define EXIT_LAUNCH_FAILED 125
#define EXIT_NOT_EXECUTABLE 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128 /* plus the signal */

/* The relay gets LAUNCH_LISTENER, LAUNCH_START and LAUNCH_CONNECT only. */
enum launch {
	LAUNCH_STREAM = 300, /* 0, 1 or 2, descriptor. A stream not given is the pod's terminal */
	LAUNCH_LISTENER,     /* kind, host or "", address, port, and a descriptor once bound */
	/*
	 * A sealed descriptor holding one message of this type: the pod's socket folder, hostname,
	 * address and working folder; the arguments and the environment, each after its count;
	 * and then, to the end, the steps: kind, path, source.
	 */
	LAUNCH_SPEC,
	LAUNCH_READY,  /* <- it stands: why it has no capture or "", and any terminal's master */
	LAUNCH_START,  /* run the command. To the relay: the pod's address; it answers READY */
	LAUNCH_SIGNAL, /* signal, whether for the command's whole process group */
	LAUNCH_EXITED, /* <- the command's exit status, and perhaps why it was not run */
	/* <- between START and EXITED: the program is running. Not sent if it could not be run. */
	LAUNCH_STARTED,
	/*
	 * After READY, where the master is only a stream: the terminal's rows and columns, and its
	 * modes as a struct termios, or no bytes to leave them.
	 */
	LAUNCH_TERMINAL,
	/*
	 * After START: a descriptor, the channel of one more command. It carries STREAM, COMMAND,
	 * READY, TERMINAL, START, STARTED, SIGNAL and EXITED. Its end kills that command alone.
	 */
	LAUNCH_EXEC,
	/*
	 * A sealed descriptor holding one message of this type: the working folder, or "" for the
	 * pod's; the arguments, and the variables to add to the pod's, each after its count.
	 */
	LAUNCH_COMMAND,
	/*
	 * After START: a port, and a Unix stream socket to join to that port of the pod. It carries
	 * the app's bytes and no others, and ends as privsep/pod.h says. A refusal is an abort.
	 */
	LAUNCH_CONNECT,
	/*
	 * To nova-vmm, before all else: QEMU's path, whether to try KVM, whether to emulate, memory
	 * in MiB, CPUs and a CID; /dev/vhost-vsock, or with a CID of 0 the listening POD_SOCKET.
	 */
	LAUNCH_MACHINE,
	LAUNCH_LOG, /* from nova-vmm to the guest's init, before all else: the launcher's stderr */

	/* On LAUNCH_SHIM_FD, after STREAM and SPEC. The shim says READY once it is loaded. */
	LAUNCH_RELAY, /* a relay's process, and its channel */
	LAUNCH_BUILT, /* the process that built the root and now exits; why there is no capture */

	/*
	 * Before SPEC, at most one of these two; see privsep/syscalls.h. With neither, the pod has
	 * the baseline. A plan is a sealed descriptor holding one message of this type.
	 */
	LAUNCH_PLAN,
	/*
	 * The writing end of a pipe, for the frames of a recording under the baseline. It must be
	 * drained as the pod runs. All of it has been written by EXITED.
	 */
	LAUNCH_RECORD,
	/*
	 * On LAUNCH_SHIM_FD, if the pod has one: whether by AF_VSOCK, or else its socket's folder.
	 */
	LAUNCH_SUPERVISOR,
	LAUNCH_CGROUP, /* on LAUNCH_SHIM_FD, if the pod has one: the app's, for every command */

	/* After READY, to a guest's init: a descriptor, the channel of one change of plan. */
	LAUNCH_RUNTIME,
	/*
	 * On that: whether there is a plan, and it as runtime_plan_seal() makes it. The answer is
	 * READY, with why it is not in force or "".
	 */
	LAUNCH_RUNTIME_PLAN,
};

enum listener_kind {
	LISTENER_PROXY,      /* the app's proxy port */
	LISTENER_DEPENDENCY, /* stands for that host and port; not bound if it is captured */
	LISTENER_INBOUND,    /* POD_SOCKET */
	LISTENER_PUBLISH,    /* on the host, for that port of the pod */
	LISTENER_CAPTURE,    /* this and the next two are the sockets of privsep/capture.h */
	LISTENER_TAP,
	LISTENER_INJECTOR,
	LISTENER_VSOCK, /* in a guest, in place of LISTENER_INBOUND; the host is a token or "" */
	LISTENER_KINDS,
};

/* The steps that build the pod's files, in order. A path is absolute, and inside the new root. */
enum step_kind {
	STEP_SYSTEM,    /* the host's tree at source, read-only */
	STEP_DEVICE,    /* the host's device at source */
	STEP_VOLUME,    /* the host's tree at source, with the app as its owner */
	STEP_VOLUME_RO, /* the same, read-only */
	STEP_SCRATCH,   /* an empty folder to write in; source has more tmpfs options */
	STEP_FILE,      /* a read-only file that holds source, in place of any other */
	STEP_LINK,      /* a symbolic link to source, in place of any other name */
	STEP_REMOVE,    /* takes a name out of a read-only tree */
	STEP_COVER,     /* makes a name in a writable volume unreadable */
	STEP_PIN,       /* stops a folder in a writable volume from being renamed */
	STEP_NODE,      /* a device like the host's at source, but open to all in the pod */
	STEP_KINDS,
};

#endif
