/*
 * How a pod and the supervisor reach each other: hybrid vsock, in the folder run_dir/pods/ID.
 *
 * Outward, the relay connects to POD_SOCKET_EGRESS and speaks HTTP proxy, CONNECT or SOCKS5.
 * Inward, the dialer connects to POD_SOCKET and sends "CONNECT <vsock port>\n". The relay answers
 * "OK <number>\n" once it has reached the app, or closes.
 *
 * These sockets cannot carry a reset, so both ends keep a convention. A clean end is a shutdown
 * for writing, with the socket held open until the other end has finished too. An outright close
 * is an abort: the other end sees it when, after end of file, an empty send fails with EPIPE.
 * An end that has itself shut down gets EPIPE either way, and takes the abort for a clean end.
 *
 * In a guest the relay speaks AF_VSOCK, with the same convention. Under a hybrid VMM it sees no
 * greeting. On vhost-vsock any local user can dial the guest, so to a VM of our own the dialer
 * first sends "TOKEN <the pod's token>\n", and the relay answers as above.
 */
#ifndef PRIVSEP_POD_H
#define PRIVSEP_POD_H

#define POD_FOLDER "pods"
#define POD_SOCKET "vsock"             /* bound by "novactl run" */
#define POD_SOCKET_EGRESS "vsock_3128" /* bound by the monitor, afresh each time novad starts */
#define POD_PROXY_PORT 3128
/* The shim's way to the syscall supervisor. It is bound afresh each time that child starts. */
#define POD_SOCKET_SYSCALLS "vsock_3129"
#define POD_SYSCALL_PORT 3129
/* A guest's way to the observer, likewise. */
#define POD_SOCKET_EVENTS "vsock_3130"
#define POD_EVENT_PORT 3130
/*
 * Two symbolic links, which only root can make, name a namespace pod to nova-bpf: the cgroup of its
 * app, which is empty until the command starts, and the root that the app sees, as /proc/PID/root.
 */
#define POD_LINK_CGROUP "cgroup"
#define POD_LINK_ROOT "root"
/* The app's port is reached at this plus target_port, above any port of the guest's own agents. */
#define POD_PORT_BASE 65536

#endif
