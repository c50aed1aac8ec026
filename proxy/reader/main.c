/* nova-reader parses the config once, in a jail, so that root learns its bounds without YAML. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "privsep/bounds.h"
#include "privsep/file.h"
#include "privsep/log.h"
#include "proxy/child/child.h"
#include "proxy/reader/jail.h"
#include "proxy/reader/settings.h"

#define COPY(to, from) snprintf(to, sizeof(to), "%s", from)

static char host[HOST_SIZE];

static void
find_bounds(const struct config *config, struct bounds *bounds)
{
	COPY(bounds->policy, config->policy);
	COPY(bounds->secrets_dir, config->secrets_dir);
	COPY(bounds->state_dir, config->state_dir);
	COPY(bounds->run_dir, config->run_dir);
	COPY(bounds->audit_log, config->audit_log);
	COPY(bounds->upstream_ca, config->upstream_ca);
	COPY(bounds->control_group, config->control_group);
	config_vsock_dir(config, bounds->vsock_dir);
	COPY(bounds->endpoint_stream, config->endpoint_stream);
	COPY(bounds->spire_socket, config->spire_socket);
	COPY(bounds->profiles_dir, config->profiles.dir);
	COPY(bounds->cgroup_root, config->runtime.cgroup_root);
	COPY(bounds->director_ca, config->director.ca);
	COPY(bounds->images_dir, config->director.images);
	config_fleet_name(config, host, bounds->node);
	bounds->host_image = config->director.host_image;
	bounds->placed_namespace = config->director.sandbox == SANDBOX_NAMESPACE;
	bounds->hooks = config->runtime.hooks;
	bounds->workers = config->workers;
	bounds->uid_first = config->uid_first;
	bounds->uid_count = config->uid_count;
	bounds->metrics_address = config->metrics.address;
	bounds->metrics_port = config->metrics.port;
	bounds->has_network = config->has_network;
	bounds->subnet = config->subnet;
	bounds->ovs = config->ovs;
	bounds->vpc = config->vpc;
}

static int
send_bounds(const struct config *config, struct slice text)
{
	static struct bounds bounds;
	const int sealed = file_seal("nova-config", text);
	struct message request;

	if (sealed < 0)
		log_fatal("cannot seal the config: %s", strerror(-sealed));
	message_start(&request, REQUEST_BOUNDS);
	find_bounds(config, &bounds);
	bounds_put(&request, &bounds);
	message_put_fd(&request, sealed);
	return child_call(&request, NULL);
}

int
main(int argc, char **argv)
{
	struct buffer text = { 0 };
	struct config config = { 0 };
	struct report report = { 0 };

	child_init(ROLE_READER, argc, argv);
	gethostname(host, sizeof(host) - 1);
	jail_lock(&reader_jail);
	/* Warnings are left to the engine, which reads the same text. */
	if (settings_read(SLOT_CONFIG, &text, &config, &report) != 0) {
		file_write(STDERR_FILENO, buffer_slice(&report.lines));
		_exit(1);
	}
	_exit(send_bounds(&config, buffer_slice(&text)) == 0 ? 0 : 1);
}
