#include <errno.h>

#include "privsep/clock.h"
#include "privsep/log.h"
#include "privsep/pod.h"
#include "privsep/slice.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/pod.h"
#include "proxy/engine/pods/vhost.h"
#include "proxy/engine/publish.h"

#define RETRY_MS 1000
#define FAILURE "cannot listen on vsock port %d: %s"

int
vhost_listen(void)
{
	static int last_error = -EAGAIN;
	static uint64_t next_try;
	struct message request;

	if (last_error == 0 || !engine_reached(next_try))
		return last_error;
	message_start(&request, REQUEST_VSOCK);
	const int error = child_call(&request, NULL);
	if (error != 0 && error != last_error)
		log_warn(
		    FAILURE "; pods with a CID cannot call out", POD_PROXY_PORT, strerror(-error));
	last_error = error;
	next_try = clock_ms() + RETRY_MS;
	if (error != 0)
		engine_reached(next_try);
	return error;
}

/* The guest may call as soon as it boots, so by then the dialer must know its CID. */
static void
resume_cid(struct client *client)
{
	const char *laggard = publish_laggard(client->serial, PEERS_RESPONSIVE);

	if (client->held == NULL) {
		client_fail(client, -ENOENT, "the pod has been removed");
	} else if (laggard == NULL) {
		client_send_text(client, CONTROL_POD_TOKEN, slice_of(client->held->endpoint.token));
		client_done(client);
	} else if (engine_reached(client->deadline)) {
		client_fail(client, -ETIMEDOUT, "cannot give the pod its CID: %s; see novad's log",
		    laggard);
	}
}

int
vhost_handle_cid(struct client *client, struct message *request)
{
	struct pod *pod = client->held;
	uint32_t cid;

	message_get_u32(request, &cid);
	if (message_end(request) != 0 || cid < ENDPOINT_CID_FIRST || cid == UINT32_MAX)
		return -EBADMSG;
	if (pod == NULL)
		return client_fail(client, -ENOENT, "the pod has been removed");
	if (pod->endpoint.cid != 0)
		return client_fail(client, -EALREADY, "the pod has a CID already");
	const struct pod *other = pod_find_cid(cid);
	if (other != NULL)
		return client_fail(
		    client, -EADDRINUSE, "CID %u belongs to pod %s", cid, other->endpoint.pod);
	const int error = vhost_listen();
	if (error != 0)
		return client_fail(client, error, FAILURE, POD_PROXY_PORT, strerror(-error));
	pod->endpoint.cid = cid;
	client_wait(client, resume_cid, publish_table());
	return 0;
}
