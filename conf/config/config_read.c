/* novad.yaml(5): its top level, and which keys a reload may change. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "conf/config/bundle_read.h"
#include "conf/config/director_read.h"
#include "conf/config/dns_read.h"
#include "conf/config/network_read.h"
#include "conf/config/opa_read.h"
#include "conf/config/proxy_read.h"
#include "conf/config/runtime_read.h"
#include "conf/config/vault_read.h"
#include "conf/config/vm_read.h"
#include "conf/config/vpc_read.h"
#include "conf/yaml/word.h"
#include "privsep/slice.h"

#define SECOND UINT64_C(1000)
#define HOUR (3600 * SECOND)
#define HTTP2_STREAMS_MAX 4096
#define UDP_FLOWS_MAX 16384
#define ROLE_UIDS 5 /* the syscall supervisor, engine, keeper, dialer and fetcher */

static const struct path_key {
	const char *key;
	size_t offset;
	const char *fallback;
} path_keys[] = {
	{ "policy", offsetof(struct config, policy), "policy.yaml" },
	{ "secrets_dir", offsetof(struct config, secrets_dir), "secrets" },
	{ "state_dir", offsetof(struct config, state_dir), "/var/lib/nova" },
	{ "run_dir", offsetof(struct config, run_dir), "/run/nova" },
	{ "audit_log", offsetof(struct config, audit_log), "/var/log/nova/audit.jsonl" },
	{ "upstream_ca", offsetof(struct config, upstream_ca),
	    "/etc/ssl/certs/ca-certificates.crt" },
};

#define VALUE(member) offsetof(struct config, member), sizeof(((struct config *)NULL)->member)

/* What only a restart changes, beside the paths. */
static const struct fixed_key {
	const char *key;
	size_t offset, size;
} fixed_keys[] = {
	{ "node", VALUE(node) },
	{ "trust_domain", VALUE(trust_domain) },
	{ "workers", VALUE(workers) },
	{ "metrics", VALUE(metrics) },
	{ "ca", VALUE(operator_ca) },
	{ "spire", VALUE(spire_socket) },
	{ "network", VALUE(has_network) },
	{ "network", VALUE(subnet) },
	{ "network", VALUE(ovs) },
	{ "uids", VALUE(uid_first) },
	{ "uids", VALUE(uid_count) },
	{ "control_group", VALUE(control_group) },
	{ "vsock_dir", VALUE(vsock_dir) },
	{ "endpoint_stream", VALUE(endpoint_stream) },
	{ "runtime.hooks", VALUE(runtime.hooks) },
	{ "runtime.cgroup_root", VALUE(runtime.cgroup_root) },
	{ "director.ca", VALUE(director.ca) },
	{ "director.images", VALUE(director.images) },
	{ "director.host_image", VALUE(director.host_image) },
	{ "director.sandbox", VALUE(director.sandbox) },
	{ "vpc", VALUE(vpc) },
};

static const struct config defaults = {
	.trust_domain = CONFIG_DEFAULT_DOMAIN,
	.workers = 2,
	.subnet = { { { [10] = 0xff, 0xff, 127, 77, 0, 0 } }, 96 + 16 },
	.uid_first = 60600,
	.uid_count = 512,
	.sandbox = SANDBOX_VM,
	.certificate_lifetime = HOUR,
	.limits = { .http2_streams = 256,
	    .udp_flows = 1024,
	    .pod = { .connections = 16384, .handshakes = 1024, .bandwidth = CAPS_UNLIMITED } },
};

static char **
path_slot(const struct config *config, const struct path_key *key)
{
	return (char **)(void *)((const char *)config + key->offset);
}

char *
config_join_path(const char *folder, const char *name)
{
	char *path;

	if (asprintf(&path, "%s/%s", name[0] == '/' ? "" : folder, name) < 0)
		return NULL;
	char *out = path;
	for (const char *step = path; *step != '\0';) {
		const size_t length = 1 + strcspn(step + 1, "/");

		if (length > 2 || (length == 2 && step[1] != '.'))
			out = (char *)memmove(out, step, length) + length;
		step += length;
	}
	out[out == path] = '\0';
	return path;
}

static int
read_paths(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config)
{
	for (const struct path_key *key = path_keys; key < path_keys + COUNT(path_keys); key++) {
		const struct node *node = field_given(root, key->key);
		const char *name = field_text(scope, node, CONFIG_PATH_SIZE);
		char *path = config_join_path(folder, name != NULL ? name : key->fallback);

		if ((*path_slot(config, key) = path) == NULL)
			return -ENOMEM;
		if (strlen(path) >= CONFIG_PATH_SIZE)
			field_error(scope, node != NULL ? node : root,
			    "the path of %s is longer than %d bytes", key->key,
			    CONFIG_PATH_SIZE - 1);
	}
	return 0;
}

/* For a key that has no default. The array holds zeros. */
static void
read_optional_path(const struct scope *scope, const struct node *node, const char *folder,
    char path[CONFIG_PATH_SIZE])
{
	const char *name = field_text(scope, node, CONFIG_PATH_SIZE);

	if (name == NULL)
		return;
	/* gRPC's way to name a socket. */
	char *joined = config_join_path(folder, name + (strncmp(name, "unix:", 5) == 0 ? 5 : 0));
	if (joined == NULL || strlen(joined) >= CONFIG_PATH_SIZE || strcmp(joined, "/") == 0)
		field_error(scope, node, "%s needs a path beneath /, of up to %d bytes", node->key,
		    CONFIG_PATH_SIZE - 1);
	else
		memcpy(path, joined, strlen(joined) + 1);
	free(joined);
}

/* The rest of the array is zeroed, since config_keep_fixed() compares all of it. */
static void
read_name(const struct scope *scope, const struct node *node, const char *letters, char *name,
    size_t size)
{
	const char *text = field_text(scope, node, size);

	if (text == NULL)
		return;
	if (!word_made_of(text, letters))
		field_error(scope, node,
		    "%s may hold only %sletters, digits, \".\", \"-\" and \"_\"", node->key,
		    strchr(letters, 'A') != NULL ? "" : "lower-case ");
	memset(name, 0, size);
	snprintf(name, size, "%s", text);
}

static void
read_spire(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config)
{
	/* Left empty, it is an error: the node must not fall back to its own CA unasked. */
	const struct node *spire = field_find(root, "spire");

	if (spire == NULL)
		return;
	if (spire->kind != NODE_MAP)
		field_error(scope, spire,
		    "spire needs a mapping, such as { socket: /run/spire/admin/admin.sock }");
	else if (field_map(scope, spire, WORDS("socket")))
		read_optional_path(
		    scope, field_require(scope, spire, "socket"), folder, config->spire_socket);
	if (field_given(root, "ca") != NULL)
		field_error(
		    scope, field_given(root, "ca"), "SPIRE signs for pods, so remove ca or spire");
}

static void
read_key_files(const struct scope *scope, const struct node *list, const char *folder, char **paths)
{
	if (field_count(list) > CONFIG_KEY_FILES_MAX)
		field_error(
		    scope, list, "%s has more than %d files", list->key, CONFIG_KEY_FILES_MAX);
	for (size_t i = 0; i < field_count(list) && i < CONFIG_KEY_FILES_MAX; i++) {
		const char *name = field_text(scope, field_item(list, i), CONFIG_PATH_SIZE);

		if (name != NULL && (paths[i] = config_join_path(folder, name)) == NULL)
			field_error(scope, list, "out of memory");
	}
}

/* The folder has its default even without the key, so that a reload can turn profiles on. */
static void
read_profiles(const struct scope *scope, const struct node *map, const char *folder,
    struct config_profiles *profiles)
{
	const struct node *dir = field_given(map, "dir");

	read_optional_path(scope, dir, folder, profiles->dir);
	if (dir == NULL)
		snprintf(profiles->dir, sizeof(profiles->dir), "%s/profiles",
		    strcmp(folder, "/") != 0 ? folder : "");
	if (map == NULL || !field_map(scope, map, WORDS("dir", "keys", "security_keys", "require")))
		return;
	profiles->enabled = true;
	if (field_count(field_given(map, "keys")) == 0)
		field_error(scope, map,
		    "profiles needs keys: the public keys of those who may approve a profile");
	read_key_files(scope, field_given(map, "keys"), folder, profiles->keys);
	read_key_files(scope, field_given(map, "security_keys"), folder, profiles->security_keys);
	field_flag(scope, field_given(map, "require"), &profiles->require);
}

static void
read_uids(const struct scope *scope, const struct node *uids, struct config *config)
{
	field_map(scope, uids, WORDS("first", "count"));
	field_number(
	    scope, field_given(uids, "first"), 1, INT32_MAX - UINT16_MAX, &config->uid_first);
	if (field_number(scope, field_given(uids, "count"), 1, UINT16_MAX, &config->uid_count) &&
	    config->uid_count < ROLE_UIDS + config->workers)
		field_error(scope, field_given(uids, "count"),
		    "count must be at least %u: one uid for each worker, and %d more",
		    ROLE_UIDS + config->workers, ROLE_UIDS);
}

static void
read_timeouts(const struct scope *scope, const struct node *map, struct config_timeouts *timeouts)
{
	const struct {
		const char *key;
		uint64_t *value;
		uint64_t fallback, least;
	} table[] = {
		{ "connect", &timeouts->connect, 10 * SECOND, 1 },
		{ "handshake", &timeouts->handshake, 10 * SECOND, 1 },
		{ "request_head", &timeouts->request_head, 30 * SECOND, 1 },
		{ "keepalive", &timeouts->keepalive, 120 * SECOND, 1 },
		{ "idle", &timeouts->idle, HOUR, 1 },
		{ "tunnel_idle", &timeouts->tunnel_idle, 24 * HOUR, 1 },
		{ "tunnel_lifetime", &timeouts->tunnel_lifetime, 0, 0 },
		{ "drain", &timeouts->drain, 30 * SECOND, 0 },
		{ "upgrade", &timeouts->upgrade, HOUR, 0 },
		{ "ip_cooldown", &timeouts->ip_cooldown, 60 * SECOND, 0 },
		{ "health_interval", &timeouts->health_interval, 5 * SECOND, 10 },
		{ "udp_idle", &timeouts->udp_idle, 60 * SECOND, 1 },
	};
	const char *keys[COUNT(table) + 1] = { 0 };

	for (size_t i = 0; i < COUNT(table); i++) {
		keys[i] = table[i].key;
		*table[i].value = table[i].fallback;
		field_duration(scope, field_given(map, keys[i]), table[i].least, table[i].value);
	}
	field_map(scope, map, keys);
}

static void
read_limits(const struct scope *scope, const struct node *map, struct config_limits *limits)
{
	field_map(scope, map, WORDS("http2_streams", "udp_flows", CAPS_KEYS));
	caps_read(scope, map, &limits->pod);
	field_number(
	    scope, field_given(map, "http2_streams"), 1, HTTP2_STREAMS_MAX, &limits->http2_streams);
	field_number(scope, field_given(map, "udp_flows"), 1, UDP_FLOWS_MAX, &limits->udp_flows);
}

static int
read_root(
    const struct scope *scope, const struct node *root, const char *folder, struct config *config)
{
	field_map(scope, root,
	    WORDS("node", "trust_domain", "ca", "policy", "secrets_dir", "state_dir", "run_dir",
	        "audit_log", "workers", "metrics", "upstream_ca", "vsock_dir", "endpoint_stream",
	        "dns", "sandbox", "vm", "network", "uids", "control_group", "certificate_lifetime",
	        "timeouts", "limits", "spire", "vault", "opa", "bundle", "upstream_proxy",
	        "profiles", "runtime", "director", "vpc"));
	read_name(
	    scope, field_given(root, "node"), WORD_ALPHANUMERIC ".-_", config->node, HOST_SIZE);
	read_name(scope, field_given(root, "trust_domain"), WORD_LOWER WORD_DIGITS ".-_",
	    config->trust_domain, HOST_SIZE);
	read_name(scope, field_given(root, "control_group"), WORD_ALPHANUMERIC ".-_",
	    config->control_group, NAME_SIZE);
	field_number(scope, field_given(root, "workers"), 1, CONFIG_WORKERS_MAX, &config->workers);
	config_read_socket(scope, field_given(root, "metrics"), 0, &config->metrics);
	config->operator_ca =
	    field_choice(scope, field_given(root, "ca"), WORDS("builtin", "operator"), 0) == 1;
	config_read_network(scope, field_given(root, "network"), folder, config);
	read_optional_path(scope, field_given(root, "vsock_dir"), folder, config->vsock_dir);
	read_optional_path(
	    scope, field_given(root, "endpoint_stream"), folder, config->endpoint_stream);
	read_uids(scope, field_given(root, "uids"), config);
	config->sandbox =
	    field_choice(scope, field_given(root, "sandbox"), WORDS("vm", "namespace"), SANDBOX_VM);
	config_read_vm(scope, field_given(root, "vm"), &config->vm);
	field_duration(scope, field_given(root, "certificate_lifetime"), 2 * SECOND,
	    &config->certificate_lifetime);
	read_timeouts(scope, field_given(root, "timeouts"), &config->timeouts);
	read_limits(scope, field_given(root, "limits"), &config->limits);
	read_spire(scope, root, folder, config);
	config_read_vault(scope, field_given(root, "vault"), folder, &config->vault);
	config_read_opa(scope, field_given(root, "opa"), &config->opa);
	/* A director's node has its profiles from there. */
	read_profiles(scope,
	    field_find(root, "director") == NULL ? field_find(root, "profiles") : NULL, folder,
	    &config->profiles);
	config->policy_given = field_given(root, "policy") != NULL;
	if (read_paths(scope, root, folder, config) != 0 ||
	    config_read_runtime(scope, field_given(root, "runtime"), &config->runtime) != 0 ||
	    config_read_proxy(
	        scope, field_given(root, "upstream_proxy"), &config->upstream_proxy) != 0)
		return -ENOMEM;
	config_read_bundle(scope, root, folder, config);
	config_read_director(scope, root, folder, config);
	config_read_vpc(scope, root, folder, config);
	return config_read_dns(scope, field_given(root, "dns"), config);
}

int
config_read(const char *name, const char *folder, struct slice text, struct config *config,
    struct report *report)
{
	const struct node empty = { .place = { .file = name } };
	const struct scope scope = { .report = report };
	const uint32_t before = report->errors;
	struct tree tree = { 0 };

	*config = defaults;
	if (tree_parse(&tree, name, text, report) == 0) {
		if (tree.count > 1)
			field_error(&scope, &tree.documents[1],
			    "a second document starts here; the config is one mapping");
		if (read_root(&scope, tree.count > 0 ? tree.documents : &empty, folder, config) !=
		    0)
			field_error(&scope, &empty, "out of memory");
	}
	tree_free(&tree);
	report_sort(report);
	return report->errors > before ? -EINVAL : 0;
}

static void
warn_fixed(struct report *report, const char *key)
{
	report_warning(report, (struct place){ 0 },
	    "%s changes only with a restart; the old value stays until then", key);
}

int
config_keep_fixed(struct config *next, const struct config *running, struct report *report)
{
	const bool in_bundle = next->bundle.source == SOURCE_BUNDLE_FILE;
	const char *warned = "";

	/* No mere warning: whoever asks for signed policy must not be left with unsigned. */
	if (next->bundle.source != running->bundle.source) {
		report_error(report, (struct place){ 0 },
		    "a change among policy, bundle.file, bundle.url and director needs a restart");
		return -EINVAL;
	}
	for (const struct fixed_key *key = fixed_keys; key < fixed_keys + COUNT(fixed_keys);
	     key++) {
		const char *old = (const char *)running + key->offset;
		char *value = (char *)next + key->offset;

		if (memcmp(value, old, key->size) != 0 && strcmp(warned, key->key) != 0) {
			warn_fixed(report, key->key);
			warned = key->key;
		}
		memcpy(value, old, key->size);
	}
	for (const struct path_key *key = path_keys; key < path_keys + COUNT(path_keys); key++) {
		char **path = path_slot(next, key);

		if (strcmp(*path, *path_slot(running, key)) == 0)
			continue;
		warn_fixed(report, in_bundle && path == &next->policy ? "bundle.file" : key->key);
		free(*path);
		if ((*path = strdup(*path_slot(running, key))) == NULL)
			return -ENOMEM;
	}
	return 0;
}
