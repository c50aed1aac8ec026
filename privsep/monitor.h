/*
 * All that passes between the root monitor and its children.
 *
 * A child is run as "nova-ROLE UID INDEX [-v]", with the descriptors below. It calls the monitor
 * on one channel and waits for each reply; the monitor sends it notices on the other.
 */
#ifndef PRIVSEP_MONITOR_H
#define PRIVSEP_MONITOR_H

#define CHILD_FD_REQUESTS 3
#define CHILD_FD_NOTICES 4 /* at its end, the child finishes its logs and exits */
#define CHILD_FD_ROOT 5    /* the dialer's is run_dir/pods, and the observer's state_dir/reports */
#define CHILD_FD_CHECKED 4 /* a keeper that only checks has a sealed ruleset, and no notices */

/* A root helper has these instead. */
#define HELPER_FD_CALLER 3
#define HELPER_FD_BOUNDS 4 /* a sealed struct bounds */

/* Children find these in their environment. */
#define CHILD_ENV_CONFIG "NOVA_CONFIG" /* the config's absolute path, for messages */
#define CHILD_ENV_SPARES "NOVA_SPARES" /* set by a monitor that knows SLOT_SPARE() */
#define CHILD_ENV_CHECK "NOVA_CHECK"   /* one of these: load the files, report and exit */
#define CHILD_CHECK_FILES "files"      /* as a new node would */
#define CHILD_CHECK_UPGRADE "upgrade"  /* as a reload would, and the stored table too */

/*
 * The reader runs as this uid, and the syscall supervisor as the config's first. The others count
 * up from there, in role order.
 */
#define READER_UID 60599
/*
 * The observer's and then the liaison's follow the last that a worker could have. If the range ends
 * sooner, they count down from this.
 */
#define OBSERVER_SPARE_UID 60598
#define REPORTS_FOLDER "reports"

#define PODS_MAX 4096
#define POD_PORTS_MAX 1024
#define SLOT_NAMES_MAX 16 /* components of a path beneath a slot's folder */

/* Workers count from 1. The shared ones come first; the rest are started for dedicated pods. */
#define WORKERS_MAX 320
/* In an endpoint or a listener, in place of an index: every shared worker. */
#define WORKERS_SHARED 0
/* Children that an earlier novad started, and that have yet to drain after an upgrade. */
#define ELDERS_LEFT_MAX 128 /* with more than this, another upgrade is refused */
#define ELDERS_MAX (ELDERS_LEFT_MAX + ROLE_WORKER + WORKERS_MAX + 2)

enum role {
	ROLE_READER, /* reads the config once, at start, to tell the monitor its bounds */
	ROLE_ENGINE,
	ROLE_KEEPER,
	ROLE_DIALER,
	ROLE_FETCHER, /* runs only while the config or the policy has a URL to fetch */
	ROLE_WORKER,
	ROLE_SYSCALLS, /* the syscall supervisor */
	ROLE_OBSERVER, /* runs only while there is a runtime policy */
	ROLE_LIAISON,  /* runs only on a node that has a director */
	ROLE_COUNT,
};

#define ROLE_NAMES \
	"reader", "engine", "keeper", "dialer", "fetcher", "worker", "syscalls", "observer", \
	    "liaison"

/* Sets of roles, for the tables that say who may ask root for what. */
#define FROM_ENGINE (1U << ROLE_ENGINE)
#define FROM_KEEPER (1U << ROLE_KEEPER)
#define FROM_DIALER (1U << ROLE_DIALER)
#define FROM_SYSCALLS (1U << ROLE_SYSCALLS)
#define FROM_OBSERVER (1U << ROLE_OBSERVER)
#define FROM_ANY UINT32_MAX
/* Like -EBADMSG, this result of a request is never answered. */
#define OUT_OF_BOUNDS (-ECHRNG)

/* The short-lived root helpers. Each has its own requests, which it checks against the bounds. */
enum helper_kind {
	HELPER_SWITCH,  /* engine: routes and Open vSwitch */
	HELPER_SOCKET,  /* engine, keeper, dialer: other programs' Unix sockets */
	HELPER_OPEN,    /* engine, dialer: the operator's files, and echo sockets */
	HELPER_BPF,     /* engine, observer: runtime policy in this node's kernel */
	HELPER_PLACE,   /* engine: the pods that a director has placed here */
	HELPER_LINKS,   /* engine, dialer: VPCs' devices, namespaces and routers */
	HELPER_OVERLAY, /* engine: their bridges and flows */
};

/* The files that a child can ask for. The bounds say where each is. */
enum slot {
	/* The operator's files. They are asked of HELPER_OPEN, but for the reader's. */
	SLOT_CONFIG,        /* reader, engine */
	SLOT_POLICY,        /* engine: the file, or the folder for listing */
	SLOT_BESIDE_POLICY, /* engine, with names: a policy or a file that it names */
	SLOT_BESIDE_CONFIG, /* engine, with names: the same in the config's folder */
	SLOT_UPSTREAM_CA,   /* engine */
	SLOT_RESOLV_CONF,   /* engine */

	/* These are asked of the monitor. */
	SLOT_ENDPOINTS,       /* engine; stored in state_dir */
	SLOT_AUTHORITY,       /* keeper; stored in state_dir */
	SLOT_SECRET,          /* keeper, with the names of the tenant and of a secret or key */
	SLOT_FIRST_CONFIG,    /* engine: the text that the bounds came from, sealed */
	SLOT_KEPT,            /* engine: what REQUEST_KEEP last gave, or ENOENT */
	SLOT_PROXY_PASSWORD,  /* dialer: secrets_dir/upstream_proxy, a name that no tenant has */
	SLOT_BUNDLE,          /* engine; stored in state_dir */
	SLOT_BUNDLE_REVISION, /* the same */

	SLOT_PROFILES, /* engine, of HELPER_OPEN: the folder for listing, or with a name its file */

	SLOT_DIRECTOR_CA, /* engine, of HELPER_OPEN */
	SLOT_DIRECTIVES,  /* engine; stored in state_dir */
	SLOT_NODE_KEY,    /* keeper; the same */
	SLOT_SVIDS,       /* keeper; the same */
};

/* A stored slot has two more files, which are asked for by these numbers. */
#define SLOTS_MAX 32
#define SLOT_COPIES 3
#define SLOT_SPARE(stored) ((enum slot)((stored) + SLOTS_MAX))
#define SLOT_DAMAGED(stored) ((enum slot)((stored) + 2 * SLOTS_MAX))
#define SLOTS_END (SLOT_COPIES * SLOTS_MAX)

/*
 * Child to monitor. Each gets a REQUEST_REPLY. A request that is malformed, out of bounds or not
 * for that role gets none: the child is killed and started again.
 */
enum request {
	REQUEST_REPLY = 1, /* errno, or 0 and any descriptor */
	REQUEST_STARTED,   /* any role, once jailed and able to work */
	REQUEST_OPEN,      /* slot, name... -> a descriptor to read */
	REQUEST_CREATE,    /* stored slot -> a descriptor for its next contents */
	REQUEST_COMMIT,    /* stored slot: what was written and synced replaces the file */

	/*
	 * Reader, once: the fields of struct bounds, and the config's text as a sealed descriptor.
	 */
	REQUEST_BOUNDS,

	/*
	 * Engine. Each may be repeated. A new engine opens its pods again before REQUEST_STARTED,
	 * which closes all the others. REQUEST_POD_PORTS also replaces the listeners in a VPC's
	 * namespace that has been made anew.
	 */
	REQUEST_POD_OPEN,  /* id, address_key(), worker: its folder, listener and own worker */
	REQUEST_POD_PORTS, /* id, port...: listens on these and no others; gives the first error */
	REQUEST_POD_CLOSE, /* id */
	REQUEST_KEEP,      /* timeouts.drain and .upgrade in ms, descriptor: the ruleset in force */
	REQUEST_READY,     /* every child enforces the first ruleset */
	REQUEST_DRAINED,   /* answers NOTICE_STOP */

	REQUEST_RESTART, /* keeper, dialer: the index of a worker whose channel it had to close */
	REQUEST_ECHO_SOCKET, /* to HELPER_OPEN: whether IPv6 -> a raw socket for echo replies */
	REQUEST_FETCHER,     /* engine: whether the fetcher is to run */
	REQUEST_HELPER, /* helper_kind -> a channel to a new helper, or EBUSY while 8 of them run */
	REQUEST_POD_LISTENER, /* engine: id, a listener that takes the place of the pod's own */
	REQUEST_VSOCK,   /* engine, repeatable: listen on AF_VSOCK from now on, for the dialer */
	REQUEST_UPGRADE, /* engine: as SIGUSR2, but gives EBUSY unless it can begin at once */
	/*
	 * Syscall supervisor: an id, or 0 for AF_VSOCK -> a new listener for that pod's shim.
	 * Observer: the same, for its guest's events.
	 */
	REQUEST_SHIM_LISTENER,
	REQUEST_OBSERVER, /* engine: whether the observer is to run */
};

/* Monitor to child. */
enum notice {
	NOTICE_PEER = 100, /* role, index, descriptor: a new channel to that child */
	NOTICE_SIGNER,     /* the same, for the channel on which a child waits for signatures */
	NOTICE_AUDIT_LOG,  /* worker, syscalls: a descriptor to append to, in place of any other */
	NOTICE_LISTENER,   /* worker: address_key(), port, non-blocking descriptor */
	NOTICE_UNLISTEN,   /* worker: address_key(), port */
	NOTICE_POD,        /* dialer: endpoint id, non-blocking listener for the pod's calls */
	NOTICE_POD_CLOSED, /* dialer: endpoint id */
	NOTICE_CONTROL,    /* engine: the gid that may read, or 0; the control listener */
	NOTICE_METRICS,    /* engine: the metrics listener */
	NOTICE_RESTARTS,   /* engine: how often each role from the engine on has died; upgrades */
	NOTICE_RELOAD,     /* engine */
	NOTICE_STOP,       /* engine */
	NOTICE_VSOCK,      /* dialer: the non-blocking AF_VSOCK listener */

	/* An upgrade. Elders get the first two, in this order, and perhaps the first again. */
	NOTICE_SUPERSEDED, /* the next engine may be of another version */
	NOTICE_RETIRE,     /* stop accepting; the engine and workers exit once they have finished */
	NOTICE_ELDER,      /* engine: as NOTICE_PEER, for an elder */
	NOTICE_SIBLING,    /* dialer, observer: the same, for its like in another generation */
	NOTICE_UPGRADE_REFUSED, /* engine: a descriptor with the reasons, as lines of text */
};

#endif
