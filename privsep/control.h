/*
 * The control socket, run_dir/novad.sock: a channel from novactl to the engine.
 *
 * A request is answered by any number of messages and then one CONTROL_DONE. A client has one
 * request outstanding at a time. An older novactl may be running, so numbers never change.
 */
#ifndef PRIVSEP_CONTROL_H
#define PRIVSEP_CONTROL_H

#define CONTROL_SOCKET "novad.sock"
#define CONTROL_SOCKET_DEFAULT "/run/nova/" CONTROL_SOCKET
#define CONTROL_LEARNERS_NAMED 16
#define CONTROL_WHY_SIZE 320

/* Who can put a held pod's runtime plan in force. */
enum control_route {
	CONTROL_ROUTE_UNKNOWN, /* its sandbox does not stand yet */
	CONTROL_ROUTE_NODE,
	CONTROL_ROUTE_GUEST,
	CONTROL_ROUTE_NONE,
};

enum control {
	CONTROL_DONE = 200,    /* errno or 0, and the cause in words for the operator */
	CONTROL_MESSAGE = 201, /* a line for the operator's stderr */

	/*
	 * The life of a pod that "novactl run" holds. The connection is its lease: when that ends,
	 * the pod is removed. If the engine goes away instead, the holder attaches again.
	 */

	/*
	 * workload (NAME or NAME.TENANT[.nova]), pod name or "", sandbox or "" for the config's;
	 * then, from a holder that knows of profiles, the image as they name it and whether to
	 * record
	 */
	CONTROL_POD_CREATE = 210,
	/* The id and the 64-bit lease are numbers; the sandbox is its name, here and above. */
	CONTROL_POD = 211,            /* <- id, pod, workload, tenant, address, sandbox, lease */
	CONTROL_POD_FOLDER = 212,     /* <- the absolute path of the pod's socket folder */
	CONTROL_POD_VARIABLE = 213,   /* <- name, placeholder */
	CONTROL_POD_DEPENDENCY = 214, /* <- host, another name for it or "", port */
	CONTROL_POD_HIDDEN = 215,     /* <- an absolute path that the sandbox must not see */
	CONTROL_POD_STARTED = 216,    /* why it has no capture, if so; health checks begin */
	CONTROL_POD_ATTACH = 217,     /* id, lease; ENOENT if the pod is no longer known */
	CONTROL_POD_DRAIN = 218,      /* done when callers have finished, or at the drain timeout */
	CONTROL_POD_EXIT = 219,       /* the command has ended; done when the endpoint is gone */
	CONTROL_POD_REMOVED = 220,    /* <- unasked, at any time: the operator removed the pod */
	CONTROL_POD_TRUST = 221, /* after creation; answered by CONTROL_CERTIFICATE: the pod's CA */
	CONTROL_POD_ROOTS = 222, /* <- before that: a sealed descriptor with upstream_ca */
	CONTROL_POD_PLAN = 223,  /* <- for a pod with a profile: the descriptor for LAUNCH_PLAN */
	CONTROL_POD_CID = 227,   /* a CID that the holder has claimed on vhost-vsock */
	CONTROL_POD_TOKEN = 228, /* <- what the dialer will show to the guest's relay */
	CONTROL_POD_VM = 229,    /* <- with CONTROL_POD, for a VM: as config_put_vm() writes */

	/*
	 * Of a held pod's runtime plan. These may come at any time, and get no CONTROL_DONE. An
	 * older holder bears with the first two, as they have no fields, and gets no others.
	 */
	CONTROL_POD_PLANS = 260,    /* <- on creation and on attaching: the route is wanted */
	CONTROL_POD_UNHOOKED = 261, /* <- on creation: runtime.hooks is none, so make no cgroup */
	CONTROL_POD_ROUTE = 262,    /* control_route, why there is none; again once it is known */
	/* <- then, and at each change: whether a plan is pending, whether it bars commands, why */
	CONTROL_POD_STANDING = 263,
	CONTROL_POD_RUNTIME = 264,  /* <- for a guest: serial, whether a sealed plan is passed */
	CONTROL_POD_ENFORCED = 265, /* that serial, and why it is not in force or "" */

	/* From a placed pod's warden: the pod, and a channel for place.h. It gets no answer. */
	CONTROL_PLACED_ATTEND = 268,

	/* These are open to the control group too. */
	CONTROL_STATUS = 230,
	/*
	 * <- version, node, trust domain, audit log, why it is not ready or "", then numbers:
	 * workers, workloads, rules, and pods that are PENDING, READY and DRAINING; the fetcher's
	 * state
	 */
	CONTROL_NODE = 231,
	/*
	 * <- after that, on a node that takes bundles: source, revision or 0, digest, signer,
	 * whether that key is listed, whether it is on disk, the last refusal or "", why fetches
	 * fail or ""
	 */
	CONTROL_BUNDLE = 247,
	/* <- the same, with profiles: whether they are required, files approved, files refused */
	CONTROL_PROFILES = 248,
	/*
	 * <- the same, with a director: whether there is a session, with which, what is wrong or ""
	 */
	CONTROL_DIRECTOR = 239,
	/*
	 * <- the same, for each runtime policy: name, mode, pods, when it was last evaluated or 0,
	 * then for each condition: type, status, reason, message
	 */
	CONTROL_RUNTIME_POLICY = 237,
	/*
	 * <- after those: source, state, why or "", events, then each reason for losses, and count
	 */
	CONTROL_RUNTIME_SOURCE = 238,
	/*
	 * <- after CONTROL_NODE, with VPCs: how many are Pending, Ready and Degraded; a fault or ""
	 */
	CONTROL_VPCS = 300,
	CONTROL_NETWORKS = 301, /* answered by the same, with sealed JSON: a list of the VPCs */
	CONTROL_ENDPOINTS = 232,
	/*
	 * <- id, generation, pod, workload, tenant, SPIFFE ID, address, isolation, state, reason,
	 * then for each port: name, port, target port, mode, protocol
	 */
	CONTROL_ENDPOINT = 233,
	CONTROL_RULESET = 234, /* answered by the same, with a sealed descriptor */
	CONTROL_CA_EXPORT = 235,
	CONTROL_CERTIFICATE = 236, /* <- PEM */
	/*
	 * <- after CONTROL_NODE, if any workloads learn: how many, and the names of the first few
	 */
	CONTROL_LEARNERS = 244,
	/* <- after each CONTROL_ENDPOINT, with a switch: packets and bytes in, then out */
	CONTROL_ENDPOINT_COUNTERS = 245,

	/* These are for root alone, as the pod requests are. */
	CONTROL_RELOAD = 250,
	CONTROL_CA_ISSUE = 251,        /* name, DER public key, lifetime in seconds */
	CONTROL_ENDPOINT_DRAIN = 252,  /* pod; done as CONTROL_POD_DRAIN is */
	CONTROL_ENDPOINT_REMOVE = 253, /* pod; done when the endpoint is gone */

	/* Pods in other people's VMs. All but the first are for root alone. */
	/* <- after each CONTROL_ENDPOINT: origin, held, CID, path, any cgroup */
	CONTROL_ENDPOINT_PLACE = 270,
	/* whether only to check it, then spec_put(); done when it is in force, or with a fault */
	CONTROL_ENDPOINT_APPLY = 271,
	CONTROL_ENDPOINT_FAULT = 272,     /* <- spec_field, index of the port, cause */
	CONTROL_ENDPOINT_APPLIED = 273,   /* <- pod, outcome, generation, address, a note or "" */
	CONTROL_ENDPOINT_VARIABLES = 274, /* pod; answered by CONTROL_POD_VARIABLE */
	CONTROL_ENDPOINT_AUTHORITY = 275, /* pod; answered by CONTROL_CERTIFICATE */
	CONTROL_ENDPOINT_NETWORK = 276,   /* <- after the CONTROL_ENDPOINT of a pod in a VPC: VNI */

	/*
	 * Answered by the same, with how many upgrades this will make; done as the engine leaves.
	 */
	CONTROL_UPGRADE = 290,
	CONTROL_UPGRADED = 291, /* that number, to the next engine; done when its workers serve */
	CONTROL_STATE_FOLDER = 280, /* answered by the same, with state_dir */
	CONTROL_FINDINGS = 281,     /* answered so too, once the reports there are up to date */
};

#endif
