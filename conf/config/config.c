#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "conf/config/config.h"
#include "privsep/slice.h"

#define CONFIG_FORMAT 2
#define TIMEOUT_COUNT (sizeof(struct config_timeouts) / sizeof(uint64_t))

static void
put_socket(struct message *message, const struct config_socket *socket)
{
	message_put_address(message, &socket->address);
	message_put_number(message, socket->port);
}

static void
get_socket(struct message *message, struct config_socket *socket)
{
	message_get_address(message, &socket->address);
	message_get_u16(message, &socket->port);
}

static void
put_fixed(struct message *message, const struct config *config)
{
	const char *const paths[] = { config->policy, config->secrets_dir, config->state_dir,
		config->run_dir, config->audit_log, config->upstream_ca };

	message_put_string(message, config->node);
	message_put_string(message, config->trust_domain);
	for (size_t i = 0; i < COUNT(paths); i++)
		message_put_string(message, paths[i] != NULL ? paths[i] : "");
	message_put_string(message, config->spire_socket);
	message_put_string(message, config->vsock_dir);
	message_put_string(message, config->endpoint_stream);
	message_put_number(message, config->workers);
	put_socket(message, &config->metrics);
	message_put_number(message, config->operator_ca);
	message_put_number(message, config->has_network);
	message_put_prefix(message, &config->subnet);
	message_put_bytes(message, &config->ovs, sizeof(config->ovs));
	message_put_number(message, config->uid_first);
	message_put_number(message, config->uid_count);
	message_put_string(message, config->control_group);
}

static int
get_fixed(struct message *message, struct config *config)
{
	char **const paths[] = { &config->policy, &config->secrets_dir, &config->state_dir,
		&config->run_dir, &config->audit_log, &config->upstream_ca };
	char path[CONFIG_PATH_SIZE];

	message_get_string(message, config->node, sizeof(config->node));
	message_get_string(message, config->trust_domain, sizeof(config->trust_domain));
	for (size_t i = 0; i < COUNT(paths); i++) {
		message_get_string(message, path, sizeof(path));
		if ((*paths[i] = strdup(path)) == NULL)
			return -ENOMEM;
	}
	message_get_string(message, config->spire_socket, sizeof(config->spire_socket));
	message_get_string(message, config->vsock_dir, sizeof(config->vsock_dir));
	message_get_string(message, config->endpoint_stream, sizeof(config->endpoint_stream));
	message_get_u32(message, &config->workers);
	get_socket(message, &config->metrics);
	message_get_bool(message, &config->operator_ca);
	message_get_bool(message, &config->has_network);
	message_get_prefix(message, &config->subnet);
	message_get_exact(message, &config->ovs, sizeof(config->ovs));
	message_get_u32(message, &config->uid_first);
	message_get_u32(message, &config->uid_count);
	return message_get_string(message, config->control_group, sizeof(config->control_group));
}

static void
put_dns(struct message *message, const struct config *config)
{
	message_put_number(message, config->servers_given);
	message_put_number(message, config->server_count);
	message_put_number(message, config->host_count);
	for (size_t i = 0; i < config->server_count; i++)
		put_socket(message, &config->servers[i]);
	for (size_t i = 0; i < config->host_count; i++) {
		message_put_string(message, config->hosts[i].name);
		message_put_address(message, &config->hosts[i].address);
	}
}

static int
get_dns(struct message *message, struct config *config)
{
	uint32_t servers, hosts;

	message_get_bool(message, &config->servers_given);
	message_get_u32(message, &servers);
	if (message_get_u32(message, &hosts) != 0 || servers > CONFIG_SERVERS_MAX ||
	    hosts > CONFIG_HOSTS_MAX)
		return -EBADMSG;
	if (hosts > 0 && (config->hosts = calloc(hosts, sizeof(*config->hosts))) == NULL)
		return -ENOMEM;
	config->server_count = servers;
	config->host_count = hosts;
	for (size_t i = 0; i < servers; i++)
		get_socket(message, &config->servers[i]);
	for (size_t i = 0; i < hosts; i++) {
		message_get_string(message, config->hosts[i].name, HOST_SIZE);
		message_get_address(message, &config->hosts[i].address);
	}
	return 0;
}

static void
put_proxy(struct message *message, const struct config_proxy *proxy)
{
	message_put_string(message, proxy->host);
	message_put_number(message, proxy->port);
	message_put_string(message, proxy->user);
	message_put_number(message, proxy->resolve);
	message_put_number(message, proxy->bypass_count);
	for (size_t i = 0; i < proxy->bypass_count; i++) {
		message_put_string(message, proxy->bypass[i].name);
		message_put_prefix(message, &proxy->bypass[i].prefix);
	}
}

static int
get_proxy(struct message *message, struct config_proxy *proxy)
{
	uint32_t resolve, count;

	message_get_string(message, proxy->host, sizeof(proxy->host));
	message_get_u16(message, &proxy->port);
	message_get_string(message, proxy->user, sizeof(proxy->user));
	message_get_u32(message, &resolve);
	if (message_get_u32(message, &count) != 0 || resolve > RESOLVE_PROXY ||
	    count > CONFIG_BYPASS_MAX)
		return -EBADMSG;
	if (count > 0 && (proxy->bypass = calloc(count, sizeof(*proxy->bypass))) == NULL)
		return -ENOMEM;
	proxy->resolve = resolve;
	proxy->bypass_count = count;
	for (size_t i = 0; i < count; i++) {
		message_get_string(message, proxy->bypass[i].name, HOST_SIZE);
		message_get_prefix(message, &proxy->bypass[i].prefix);
	}
	return 0;
}

static void
put_vault(struct message *message, const struct config_vault *vault)
{
	const char *const names[] = { vault->mount, vault->approle_mount, vault->prefix,
		vault->namespace, vault->role_id };

	message_put_string(message, vault->url);
	message_put_string(message, vault->host);
	message_put_number(message, vault->port);
	for (size_t i = 0; i < COUNT(names); i++)
		message_put_string(message, names[i]);
	message_put_string(message, vault->ca);
	message_put_number(message, vault->refresh);
	message_put_number(message, vault->max_stale);
}

static void
get_vault(struct message *message, struct config_vault *vault)
{
	char *const names[] = { vault->mount, vault->approle_mount, vault->prefix, vault->namespace,
		vault->role_id };

	message_get_string(message, vault->url, sizeof(vault->url));
	message_get_string(message, vault->host, sizeof(vault->host));
	message_get_u16(message, &vault->port);
	for (size_t i = 0; i < COUNT(names); i++)
		message_get_string(message, names[i], CONFIG_VAULT_NAME_SIZE);
	message_get_string(message, vault->ca, sizeof(vault->ca));
	message_get_u64(message, &vault->refresh);
	message_get_u64(message, &vault->max_stale);
}

void
config_put_vm(struct message *message, const struct config_vm *vm)
{
	message_put_number(message, vm->accel);
	message_put_number(message, vm->vsock);
	message_put_number(message, vm->memory);
	message_put_number(message, vm->cpus);
}

int
config_get_vm(struct message *message, struct config_vm *vm)
{
	uint32_t accel, vsock;

	message_get_u32(message, &accel);
	message_get_u32(message, &vsock);
	if (accel > ACCEL_TCG || vsock > VSOCK_HYBRID)
		return -EBADMSG;
	vm->accel = accel;
	vm->vsock = vsock;
	message_get_u32(message, &vm->memory);
	return message_get_u32(message, &vm->cpus);
}

void
config_put_opa(struct message *message, const struct config_opa *opa)
{
	put_socket(message, &opa->socket);
	message_put_string(message, opa->path);
	message_put_number(message, opa->timeout);
}

int
config_get_opa(struct message *message, struct config_opa *opa)
{
	get_socket(message, &opa->socket);
	message_get_string(message, opa->path, sizeof(opa->path));
	return message_get_u64(message, &opa->timeout);
}

void
config_put_bundle(struct message *message, const struct config_bundle *bundle)
{
	message_put_number(message, bundle->source);
	message_put_string(message, bundle->url);
	message_put_string(message, bundle->host);
	message_put_number(message, bundle->port);
	message_put_number(message, bundle->bearer);
	message_put_number(message, bundle->interval);
	message_put_number(message, bundle->wait);
}

int
config_get_bundle(struct message *message, struct config_bundle *bundle)
{
	uint32_t source;

	if (message_get_u32(message, &source) != 0 || source > SOURCE_DIRECTOR)
		return -EBADMSG;
	bundle->source = source;
	message_get_string(message, bundle->url, sizeof(bundle->url));
	message_get_string(message, bundle->host, sizeof(bundle->host));
	message_get_u16(message, &bundle->port);
	message_get_bool(message, &bundle->bearer);
	message_get_u64(message, &bundle->interval);
	return message_get_u64(message, &bundle->wait);
}

/* Frees its paths, and zeroes it. */
static void
config_free_bundle(struct config_bundle *bundle)
{
	for (size_t i = 0; i < COUNT(bundle->keys); i++)
		free(bundle->keys[i]);
	free(bundle->ca);
	*bundle = (struct config_bundle){ 0 };
}

void
config_put(struct message *message, const struct config *config)
{
	uint64_t timeouts[TIMEOUT_COUNT];

	message_put_number(message, CONFIG_FORMAT);
	put_fixed(message, config);
	put_dns(message, config);
	put_proxy(message, &config->upstream_proxy);
	put_vault(message, &config->vault);
	message_put_number(message, config->limits.http2_streams);
	message_put_number(message, config->limits.udp_flows);
	caps_put(message, &config->limits.pod);
	message_put_number(message, config->sandbox);
	config_put_vm(message, &config->vm);
	memcpy(timeouts, &config->timeouts, sizeof(timeouts));
	for (size_t i = 0; i < TIMEOUT_COUNT; i++)
		message_put_number(message, timeouts[i]);
	message_put_number(message, config->certificate_lifetime);
}

int
config_get(struct message *message, struct config *config)
{
	uint64_t timeouts[TIMEOUT_COUNT];
	uint32_t format, sandbox;
	int error;

	*config = (struct config){ 0 };
	if (message_get_u32(message, &format) != 0 || format != CONFIG_FORMAT)
		return -EBADMSG;
	if ((error = get_fixed(message, config)) != 0 || (error = get_dns(message, config)) != 0 ||
	    (error = get_proxy(message, &config->upstream_proxy)) != 0)
		return error;
	get_vault(message, &config->vault);
	message_get_u32(message, &config->limits.http2_streams);
	message_get_u32(message, &config->limits.udp_flows);
	caps_get(message, &config->limits.pod);
	message_get_u32(message, &sandbox);
	if (config_get_vm(message, &config->vm) != 0 || sandbox > SANDBOX_NAMESPACE)
		return -EBADMSG;
	config->sandbox = sandbox;
	for (size_t i = 0; i < TIMEOUT_COUNT; i++)
		message_get_u64(message, &timeouts[i]);
	memcpy(&config->timeouts, timeouts, sizeof(timeouts));
	return message_get_u64(message, &config->certificate_lifetime);
}

const char *
config_vsock_dir(const struct config *config, char path[CONFIG_PATH_SIZE])
{
	if (config->vsock_dir[0] != '\0')
		memcpy(path, config->vsock_dir, CONFIG_PATH_SIZE);
	else
		snprintf(path, CONFIG_PATH_SIZE, "%s/vsock", config->run_dir);
	return path;
}

void
config_put_runtime(struct message *message, const struct config_runtime *runtime)
{
	message_put_number(message, runtime->hooks);
	message_put_string(message, runtime->cgroup_root);
	message_put_string(message, runtime->push.host);
	message_put_number(message, runtime->push.port);
	for (size_t i = 0; i < PUSH_FILES; i++)
		message_put_string(message, runtime->push.files[i]);
	message_put_number(message, runtime->feed_count);
	for (size_t i = 0; i < runtime->feed_count; i++) {
		message_put_string(message, runtime->feeds[i].host);
		message_put_number(message, runtime->feeds[i].port);
	}
}

int
config_get_runtime(struct message *message, struct config_runtime *runtime)
{
	uint32_t hooks, count;

	message_get_u32(message, &hooks);
	message_get_string(message, runtime->cgroup_root, sizeof(runtime->cgroup_root));
	message_get_string(message, runtime->push.host, HOST_SIZE);
	message_get_u16(message, &runtime->push.port);
	for (size_t i = 0; i < PUSH_FILES; i++)
		message_get_string(message, runtime->push.files[i], CONFIG_PUSH_NAME_SIZE);
	if (message_get_u32(message, &count) != 0 || hooks > CONFIG_HOOKS_NONE ||
	    count > CONFIG_FEEDS_MAX || runtime->feeds != NULL)
		return -EBADMSG;
	if (count > 0 && (runtime->feeds = calloc(count, sizeof(*runtime->feeds))) == NULL)
		return -ENOMEM;
	runtime->hooks = hooks;
	runtime->feed_count = count;
	for (size_t i = 0; i < count; i++) {
		message_get_string(message, runtime->feeds[i].host, HOST_SIZE);
		if (message_get_u16(message, &runtime->feeds[i].port) != 0)
			return -EBADMSG;
	}
	return 0;
}

void
config_put_director(struct message *message, const struct config_director *director)
{
	message_put_string(message, director->ca);
	message_put_string(message, director->images);
	message_put_number(message, director->host_image);
	message_put_number(message, director->sandbox);
	message_put_number(message, director->server_count);
	for (size_t i = 0; i < director->server_count; i++) {
		message_put_string(message, director->servers[i].host);
		message_put_number(message, director->servers[i].port);
	}
	message_put_number(message, director->cpus);
	message_put_number(message, director->memory);
	message_put_number(message, director->pods);
	message_put_number(message, director->vm_overhead);
	message_put_number(message, director->label_count);
	for (size_t i = 0; i < director->label_count; i++) {
		message_put_string(message, director->labels[i].key);
		message_put_string(message, director->labels[i].value);
	}
	message_put_number(message, director->retry);
}

int
config_get_director(struct message *message, struct config_director *director)
{
	message_get_string(message, director->ca, sizeof(director->ca));
	message_get_string(message, director->images, sizeof(director->images));
	message_get_bool(message, &director->host_image);
	director->sandbox = message_get_up_to(message, SANDBOX_NAMESPACE);
	director->server_count = message_get_up_to(message, CONFIG_DIRECTORS_MAX);
	for (size_t i = 0; i < director->server_count; i++) {
		message_get_string(message, director->servers[i].host, HOST_SIZE);
		message_get_u16(message, &director->servers[i].port);
	}
	message_get_u32(message, &director->cpus);
	message_get_u32(message, &director->memory);
	message_get_u32(message, &director->pods);
	message_get_u32(message, &director->vm_overhead);
	director->label_count = message_get_up_to(message, CONFIG_LABELS_MAX);
	for (size_t i = 0; i < director->label_count; i++) {
		message_get_string(message, director->labels[i].key, NAME_SIZE);
		message_get_string(message, director->labels[i].value, NAME_SIZE);
	}
	return message_get_u64(message, &director->retry);
}

void
config_put_vpc(struct message *message, const struct config *config)
{
	message_put_bytes(message, &config->vpc, sizeof(config->vpc));
	message_put_number(message, config->vpc_check);
}

int
config_get_vpc(struct message *message, struct config *config)
{
	message_get_exact(message, &config->vpc, sizeof(config->vpc));
	return message_get_u64(message, &config->vpc_check);
}

const char *
config_fleet_name(const struct config *config, const char *host, char name[HOST_SIZE])
{
	snprintf(name, HOST_SIZE, "%s", config->node[0] != '\0' ? config->node : host);
	for (char *byte = name; *byte != '\0'; byte++)
		*byte = slice_fold(*byte);
	return name;
}

bool
config_runtime_is_plain(const struct config_runtime *runtime)
{
	return runtime->hooks == CONFIG_HOOKS_AUTO && runtime->cgroup_root[0] == '\0' &&
	    runtime->feed_count == 0 && runtime->push.port == 0;
}

bool
config_may_fetch(const struct config *config, const char *host, uint16_t port)
{
	for (size_t i = 0; i < config->runtime.feed_count; i++) {
		const struct config_feed *feed = &config->runtime.feeds[i];

		if (strcmp(feed->host, host) == 0 &&
		    (feed->port != 0 ? port == feed->port : port == 80 || port == 443))
			return true;
	}
	return false;
}

void
config_free(struct config *config)
{
	free(config->policy);
	free(config->secrets_dir);
	free(config->state_dir);
	free(config->run_dir);
	free(config->audit_log);
	free(config->upstream_ca);
	free(config->hosts);
	config_free_bundle(&config->bundle);
	free(config->upstream_proxy.bypass);
	free(config->runtime.feeds);
	for (size_t i = 0; i < CONFIG_KEY_FILES_MAX; i++) {
		free(config->profiles.keys[i]);
		free(config->profiles.security_keys[i]);
	}
	*config = (struct config){ 0 };
}
