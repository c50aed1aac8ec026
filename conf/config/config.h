/*
 * novad.yaml(5), as values. config.c holds what every child needs; config_read.c, which needs
 * libyaml, is linked only where the file is read. A config owns its strings and arrays.
 */
#ifndef CONF_CONFIG_CONFIG_H
#define CONF_CONFIG_CONFIG_H

#include "conf/policy/caps.h"
#include "conf/yaml/report.h"
#include "privsep/message.h"
#include "privsep/overlay.h"

#define CONFIG_DEFAULT_PATH "/etc/nova/novad.yaml"
#define CONFIG_DEFAULT_DOMAIN "nova.internal"
#define CONFIG_FILE_MAX ((size_t)1 << 20)
#define CONFIG_SERVERS_MAX 8
#define CONFIG_HOSTS_MAX 16384 /* addresses under dns.hosts */
#define CONFIG_BYPASS_MAX 1024
#define CONFIG_FEEDS_MAX 256
#define CONFIG_WORKERS_MAX 64
#define CONFIG_KEY_FILES_MAX 64
#define CONFIG_PATH_SIZE 4096
#define CONFIG_VAULT_URL_SIZE (HOST_SIZE + 16)
#define CONFIG_VAULT_NAME_SIZE 256
#define CONFIG_VAULT_FOLDER "vault_auth" /* in secrets_dir; no tenant has such a name */
#define CONFIG_BUNDLE_KEYS_MAX 16
#define CONFIG_BUNDLE_URL_SIZE 2048
#define CONFIG_BUNDLE_FOLDER "bundle_auth" /* in secrets_dir, as Vault's is */
#define CONFIG_PUSH_FOLDER "push_auth"     /* the same */
#define CONFIG_PUSH_NAME_SIZE 256
#define CONFIG_DIRECTOR_FOLDER "director" /* in secrets_dir, with the token to join by */
#define CONFIG_DIRECTORS_MAX 16
#define CONFIG_LABELS_MAX 32

enum config_sandbox {
	SANDBOX_VM,
	SANDBOX_NAMESPACE,
};

enum config_accel {
	ACCEL_AUTO,
	ACCEL_KVM,
	ACCEL_TCG,
};

enum config_vsock {
	VSOCK_AUTO,
	VSOCK_VHOST,
	VSOCK_HYBRID,
};

struct config_vm {
	enum config_accel accel;
	enum config_vsock vsock;
	uint32_t memory; /* MiB; 512 */
	uint32_t cpus;   /* 1 */
};

struct config_socket {
	struct address address;
	uint16_t port;
};

struct config_host {
	char name[HOST_SIZE]; /* lower case, no final dot; repeated for each of its addresses */
	struct address address;
};

/* All in milliseconds. The defaults stand beside them. */
struct config_timeouts {
	uint64_t connect;         /* 10s: resolving and connecting */
	uint64_t handshake;       /* 10s: TLS, SOCKS5, a ClientHello once begun */
	uint64_t request_head;    /* 30s: from a head's first byte to its last */
	uint64_t keepalive;       /* 120s: between requests */
	uint64_t idle;            /* 1h: an exchange or a half-closed tunnel with no byte moving */
	uint64_t tunnel_idle;     /* 24h: an open tunnel with no byte moving */
	uint64_t tunnel_lifetime; /* 0, no limit */
	uint64_t drain;           /* 30s */
	uint64_t upgrade;         /* 1h: for old workers to finish */
	uint64_t ip_cooldown;     /* 60s */
	uint64_t health_interval; /* 5s */
	uint64_t udp_idle;        /* 60s: a UDP flow with no datagram either way */
};

struct config_limits {
	uint32_t http2_streams; /* 256: open at once on one connection from a caller */
	uint32_t udp_flows;     /* 1024: open at once for one pod */
	struct caps pod;        /* unless its workload says otherwise */
};

/* Who finds the address of a host that is called through the upstream proxy. */
enum config_resolve {
	RESOLVE_BOTH,  /* the proxy; but any address that the name has here must pass the guard */
	RESOLVE_NODE,  /* this node, which asks the proxy for the address that it checked */
	RESOLVE_PROXY, /* the proxy alone */
};

struct config_bypass {
	char name[HOST_SIZE]; /* covers its subdomains too; empty for a prefix */
	struct prefix prefix;
};

struct config_proxy {
	char host[HOST_SIZE]; /* a name or an address; empty if there is no upstream proxy */
	uint16_t port;
	char user[HOST_SIZE]; /* if not empty, the password is in SLOT_PROXY_PASSWORD */
	enum config_resolve resolve;
	struct config_bypass *bypass;
	uint32_t bypass_count;
};

struct config_vault {
	char url[CONFIG_VAULT_URL_SIZE]; /* SCHEME://HOST:PORT; empty if there is no Vault */
	char host[HOST_SIZE];
	uint16_t port;
	/* With no slash at either end. The last two may be empty. */
	char mount[CONFIG_VAULT_NAME_SIZE], approle_mount[CONFIG_VAULT_NAME_SIZE];
	char prefix[CONFIG_VAULT_NAME_SIZE], namespace[CONFIG_VAULT_NAME_SIZE];
	char role_id[CONFIG_VAULT_NAME_SIZE]; /* empty: the operator gives a token */
	char ca[CONFIG_PATH_SIZE];            /* or empty */
	uint64_t refresh, max_stale;          /* milliseconds; 30s, 1h */
};

enum config_source {
	SOURCE_POLICY,      /* YAML, at "policy" */
	SOURCE_BUNDLE_FILE, /* a bundle, whose path is then "policy" */
	SOURCE_BUNDLE_URL,
	SOURCE_DIRECTOR,
};

struct config_bundle {
	enum config_source source; /* changes only with a restart */
	char url[CONFIG_BUNDLE_URL_SIZE], host[HOST_SIZE];
	uint16_t port;
	bool bearer;             /* send the token in CONFIG_BUNDLE_FOLDER */
	uint64_t interval, wait; /* milliseconds; 10s, 30s */
	/* Paths, known only where the file was read. */
	char *keys[CONFIG_BUNDLE_KEYS_MAX], *ca;
};

struct config_opa {
	struct config_socket socket; /* on loopback; port 0: there is no agent */
	char path[HOST_SIZE];        /* of its decision */
	uint64_t timeout;            /* milliseconds; 2s */
};

struct config_profiles {
	char dir[CONFIG_PATH_SIZE]; /* changes only with a restart */
	bool enabled, require;
	/* Files of public keys, up to a NULL. Known only where the config was read. */
	char *keys[CONFIG_KEY_FILES_MAX + 1], *security_keys[CONFIG_KEY_FILES_MAX + 1];
};

/* How this node's own kernel is to judge opens and execs. The order is that of enum hooks_kind. */
enum config_hooks {
	CONFIG_HOOKS_AUTO,
	CONFIG_HOOKS_LSM,
	CONFIG_HOOKS_FMOD_RET,
	CONFIG_HOOKS_NONE,
};

/* A server that a runtime policy's http.get may call. */
struct config_feed {
	char host[HOST_SIZE]; /* lower case, no final dot, no brackets */
	uint16_t port;        /* 0 stands for 80 and 443 */
};

enum push_file {
	PUSH_CA,
	PUSH_CERTIFICATE,
	PUSH_KEY,
	PUSH_FILES,
};

/* The collector of findings. */
struct config_push {
	char host[HOST_SIZE];                          /* lower case, no final dot, no brackets */
	uint16_t port;                                 /* 0: there is none */
	char files[PUSH_FILES][CONFIG_PUSH_NAME_SIZE]; /* in CONFIG_PUSH_FOLDER */
};

struct config_runtime {
	/* These two change only with a restart. */
	enum config_hooks hooks;
	char cgroup_root[CONFIG_PATH_SIZE]; /* absolute; empty for the whole hierarchy */
	struct config_feed *feeds;
	uint32_t feed_count;
	struct config_push push;
};

struct config_label {
	char key[NAME_SIZE], value[NAME_SIZE];
};

struct config_director {
	/* These change only with a restart, since root holds them among its bounds. */
	char ca[CONFIG_PATH_SIZE], images[CONFIG_PATH_SIZE];
	bool host_image; /* tenants may name the image "host" */
	enum config_sandbox sandbox;

	struct config_feed servers[CONFIG_DIRECTORS_MAX];
	uint32_t server_count; /* 0: the node has no director */
	/* The room for placed pods; memory is in MiB. For the first two, 0 goes by the machine. */
	uint32_t cpus, memory, pods;
	uint32_t vm_overhead; /* MiB; 192: what a microVM takes beyond its guest's memory */
	struct config_label labels[CONFIG_LABELS_MAX];
	uint32_t label_count;
	uint64_t retry; /* milliseconds; 5s: the longest pause between rounds of the servers */
};

struct config {
	/* These change only with a restart. Paths are absolute. */
	char node[HOST_SIZE]; /* empty: the host's name */
	char trust_domain[HOST_SIZE];
	char *policy, *secrets_dir, *state_dir, *run_dir, *audit_log, *upstream_ca;
	bool policy_given; /* by its key; known only where the file was read */
	uint32_t workers;
	struct config_socket metrics; /* port 0: off */
	bool operator_ca;             /* and not the built-in one, signs pods' certificates */
	char spire_socket[CONFIG_PATH_SIZE]; /* if not empty, pods' certificates come from SPIRE */
	bool has_network;
	struct prefix subnet; /* IPv4 */
	struct switch_settings ovs;
	uint32_t uid_first, uid_count;          /* 60600, 512 */
	char control_group[NAME_SIZE];          /* a name or a number, or empty */
	char vsock_dir[CONFIG_PATH_SIZE];       /* as given; see config_vsock_dir() */
	char endpoint_stream[CONFIG_PATH_SIZE]; /* or empty */

	/* These follow a reload. */
	struct config_socket servers[CONFIG_SERVERS_MAX];
	uint32_t server_count;
	bool servers_given; /* by dns.servers, and not by resolv.conf */
	struct config_host *hosts;
	uint32_t host_count;
	enum config_sandbox sandbox;
	struct config_vm vm;
	uint64_t certificate_lifetime; /* milliseconds; 1h, at least 2s */
	struct config_timeouts timeouts;
	struct config_limits limits;
	struct config_proxy upstream_proxy;
	struct config_vault vault;
	/* config_put() leaves these out. */
	struct config_opa opa;
	struct config_bundle bundle;
	struct config_profiles profiles;
	struct config_runtime runtime;
	struct config_director director;
	struct overlay_settings vpc; /* changes only with a restart; without VPCs, all zeros */
	uint64_t vpc_check;          /* milliseconds; 5s: between checks for drift */
};

void config_put(struct message *message, const struct config *config);
int config_get(struct message *message, struct config *config);
void config_put_vm(struct message *message, const struct config_vm *vm);
int config_get_vm(struct message *message, struct config_vm *vm);
void config_put_opa(struct message *message, const struct config_opa *opa);
int config_get_opa(struct message *message, struct config_opa *opa);
void config_put_bundle(struct message *message, const struct config_bundle *bundle);
int config_get_bundle(struct message *message, struct config_bundle *bundle);
void config_put_runtime(struct message *message, const struct config_runtime *runtime);
int config_get_runtime(struct message *message, struct config_runtime *runtime);
void config_put_director(struct message *message, const struct config_director *director);
int config_get_director(struct message *message, struct config_director *director);
void config_put_vpc(struct message *message, const struct config *config);
int config_get_vpc(struct message *message, struct config *config);
/* Has it nothing but the defaults? */
bool config_runtime_is_plain(const struct config_runtime *runtime);
/* Does runtime.fetch cover this server? */
bool config_may_fetch(const struct config *config, const char *host, uint16_t port);
/* The folder that holds the sockets of other people's VMMs. Returns path. */
const char *config_vsock_dir(const struct config *config, char path[CONFIG_PATH_SIZE]);
/* The node's name for a director: its own or else the host's, in lower case. Returns name. */
const char *config_fleet_name(const struct config *config, const char *host, char name[HOST_SIZE]);
/* Safe on a zeroed config, and after any failure. */
void config_free(struct config *config);

/* Messages name the file by "name". Relative paths start at "folder", which is absolute. */
int config_read(const char *name, const char *folder, struct slice text, struct config *config,
    struct report *report);
/* One spelling for each path: no empty step, no "." and no final slash. The caller frees it. */
char *config_join_path(const char *folder, const char *name);
/* ADDRESS:PORT or [IPV6]:PORT; or a bare address, where there is a default port. */
int config_parse_socket(struct slice text, uint16_t fallback, struct config_socket *socket);
/* Takes the name servers from the text of resolv.conf(5), unless dns.servers gave some. */
void config_read_resolvers(struct config *config, struct slice text);
/* Gives "next" the restart-only values of "running", with a warning for each that differed. */
int config_keep_fixed(struct config *next, const struct config *running, struct report *report);

#endif
