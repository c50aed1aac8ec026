/* The keys of data.json. Text bound for a path, a URL or a header keeps the YAML's rules. */
#include "conf/bundle/data_field.h"
#include "conf/policy/path.h"
#include "conf/yaml/url.h"
#include "conf/yaml/word.h"

static bool
is_label(const char *text)
{
	return word_is_label(slice_of(text));
}

static bool
is_tenant(const char *text)
{
	const struct slice project = { text, strcspn(text, ".") };

	return word_is_label(project) &&
	    (text[project.length] == '\0' || is_label(text + project.length + 1));
}

static bool
is_name(const char *text)
{
	return word_made_of(text, WORD_ALPHANUMERIC "-_.");
}

static bool
is_file_name(const char *text)
{
	return is_name(text) && text[0] != '.';
}

static bool
is_variable(const char *text)
{
	return word_made_of(text, WORD_ALPHANUMERIC "_");
}

static bool
is_token(const char *text)
{
	return word_made_of(text, WORD_TOKEN);
}

static bool
is_line(const char *text)
{
	return !word_has_control(text);
}

static bool
is_filled(const char *text)
{
	return text[0] != '\0';
}

static bool
is_id(const char *text)
{
	return is_filled(text) && is_line(text);
}

static bool
is_path(const char *text)
{
	return text[0] == '/';
}

static bool
is_host_pattern(const char *text)
{
	const char *name = strncmp(text, "*.", 2) == 0 ? text + 2 : text;
	char host[HOST_SIZE];

	return strcmp(text, "*") == 0 ||
	    (word_host(slice_of(name), host) == 0 && strcmp(host, name) == 0);
}

const struct data_form data_name = { NAME_SIZE, is_file_name, "a secret's name" };
const struct data_form data_node = { HOST_SIZE, is_name, "a name" };
const struct data_form data_host = { HOST_SIZE, is_host_pattern, "a host in lower case" };
const struct data_form data_tenant = { TENANT_SIZE, is_tenant, "a tenant" };
const struct data_form data_token = { HOST_SIZE, is_token, "a header's name" };
const struct data_form data_method = { NAME_SIZE, is_token, "a method" };
const struct data_form data_path = { PATH_PATTERN_SIZE, is_path, "a path" };
const struct data_form data_pattern = { PATH_PATTERN_SIZE, is_filled, "a pattern" };
const struct data_form data_claim = { HOST_SIZE, is_filled, "a name" };
static const struct data_form line = { URL_SIZE, is_line, "a line" };
static const struct data_form label = { NAME_SIZE, is_label, "a DNS label" };
static const struct data_form word = { NAME_SIZE, is_name, "a name" };
static const struct data_form variable = { HOST_SIZE, is_variable, "a variable's name" };
static const struct data_form id = { POLICY_ID_SIZE, is_id, "an id" };
static const struct data_form issuer = { URL_SIZE, is_filled, "text" };
static const struct data_form file = { BUFFER_MAX, NULL, "text" };
static const struct data_form vault_path = { POLICY_VAULT_PATH_SIZE, word_is_steps, "a path" };
static const struct data_form vault_field = { POLICY_VAULT_FIELD_SIZE, is_id, "a line" };

const char *const data_certificate_keys[CERTIFICATE_FIELDS] = {
	[CERTIFICATE_URI] = "uri",
	[CERTIFICATE_DNS] = "dns",
	[CERTIFICATE_CN] = "cn",
	[CERTIFICATE_OU] = "ou",
};
const char *const data_rule_lists[SIDES] = { [SIDE_FROM] = "egress", [SIDE_TO] = "ingress" };
const char *const data_party_keys[SIDES] = { [SIDE_FROM] = "from", [SIDE_TO] = "to" };

const struct data_field data_policy_fields[] = {
	{ .key = "version", .required = true },
	{ .key = "trust_domain", .required = true },
	{ .key = "workloads", .required = true },
	{ .key = "groups", .required = true },
	{ .key = "credentials", .required = true },
	{ .key = "authorities", .required = true },
	{ .key = "key_sets", .required = true },
	{ .key = "objects" },
	{ 0 },
};

#define WORKLOAD(member) .offset = offsetof(struct policy_workload, member)
const struct data_field data_workload_fields[] = {
	{ "name", DATA_TEXT, true, WORKLOAD(name), &label },
	{ "tenant", DATA_TEXT, true, WORKLOAD(tenant), &data_tenant },
	{ "remote", DATA_FLAG, WORKLOAD(remote) },
	{ "dedicated", DATA_FLAG, WORKLOAD(dedicated) },
	{ "learn", DATA_FLAG, WORKLOAD(learn) },
	{ "network", DATA_U32, WORKLOAD(network) },
	{ "connections", DATA_U32, WORKLOAD(caps.connections) },
	{ "handshakes", DATA_U32, WORKLOAD(caps.handshakes) },
	{ .key = "bandwidth" },
	{ .key = "labels" },
	{ .key = "nodes" },
	{ .key = "ip" },
	{ .key = "addresses" },
	{ .key = "ports" },
	{ .key = "credentials" },
	{ .key = "groups" },
	{ .key = "egress" },
	{ .key = "ingress" },
	{ 0 },
};

const struct data_field data_group_fields[] = {
	{ .key = "egress" },
	{ .key = "ingress" },
	{ 0 },
};

#define PORT(member) .offset = offsetof(struct policy_port, member)
const struct data_field data_port_fields[] = {
	{ "name", DATA_TEXT, true, PORT(name), &word },
	{ "port", DATA_U16, true, PORT(port) },
	{ "target_port", DATA_U16, PORT(target_port) },
	{ "mode", DATA_CHOICE, true, PORT(mode), .words = WORDS("mtls", "tls", "tcp") },
	{ "protocol", DATA_CHOICE, true, PORT(protocol),
	    .words = WORDS("tcp", "http", "grpc", "http2") },
	{ "proxy_protocol", DATA_FLAG, PORT(proxy_protocol) },
	{ "certificate", DATA_TEXT, PORT(certificate), &data_name },
	{ "key", DATA_TEXT, PORT(key), &data_name },
	{ 0 },
};

#define CREDENTIAL(member) .offset = offsetof(struct policy_credential, member)
const struct data_field data_credential_fields[] = {
	{ "name", DATA_TEXT, true, CREDENTIAL(name), &data_name },
	{ "tenant", DATA_TEXT, true, CREDENTIAL(tenant), &data_tenant },
	{ "kind", DATA_CHOICE, true, CREDENTIAL(kind), .words = WORDS("plain", "aws", "oauth2") },
	{ "store", DATA_CHOICE, true, CREDENTIAL(store),
	    .words = WORDS("default", "file", "vault") },
	{ "env", DATA_TEXT, CREDENTIAL(env), &variable },
	{ "unmasked", DATA_FLAG, CREDENTIAL(unmasked) },
	{ "set_header", DATA_TEXT, CREDENTIAL(set.header), &data_token },
	{ "set_prefix", DATA_LINE, CREDENTIAL(set.prefix), &line },
	{ "set_user", DATA_TEXT, CREDENTIAL(set.user), &line },
	{ "aws_region", DATA_TEXT, CREDENTIAL(aws.region), &word },
	{ "aws_service", DATA_TEXT, CREDENTIAL(aws.service), &word },
	{ "token_url", DATA_URL, CREDENTIAL(oauth2.token_url), &line },
	{ "client_id", DATA_TEXT, CREDENTIAL(oauth2.client_id), &line },
	{ "scope", DATA_LINE, CREDENTIAL(oauth2.scope), &line },
	{ "audience", DATA_LINE, CREDENTIAL(oauth2.audience), &line },
	{ "secret_in_body", DATA_FLAG, CREDENTIAL(oauth2.secret_in_body) },
	{ "vault_path", DATA_TEXT, CREDENTIAL(vault.path), &vault_path },
	{ "vault_field", DATA_TEXT, CREDENTIAL(vault.field), &vault_field },
	{ .key = "headers" },
	{ .key = "query" },
	{ 0 },
};

#define AUTHORITY(member) .offset = offsetof(struct policy_authority, member)
const struct data_field data_authority_fields[] = {
	{ "name", DATA_TEXT, true, AUTHORITY(name), &word },
	{ "certificates", DATA_SLICE, true, AUTHORITY(certificates), &file },
	{ "crls", DATA_SLICE, AUTHORITY(crls), &file },
	{ 0 },
};

#define KEY_SET(member) .offset = offsetof(struct policy_key_set, member)
const struct data_field data_key_set_fields[] = {
	{ "issuer", DATA_TEXT, true, KEY_SET(issuer), &issuer },
	{ "url", DATA_URL, KEY_SET(url), &line },
	{ "keys", DATA_SLICE, KEY_SET(keys), &file },
	{ 0 },
};

#define RULE(member) .offset = offsetof(struct rule, member)
const struct data_field data_rule_fields[] = {
	{ "id", DATA_TEXT, true, RULE(id), &id },
	{ "deny", DATA_FLAG, RULE(deny) },
	{ "audit", DATA_FLAG, RULE(audit) },
	{ "port", DATA_U16, RULE(port) },
	{ "port_name", DATA_LINE, RULE(port_name), &word },
	{ "http", DATA_FLAG, RULE(http) },
	{ "http2", DATA_FLAG, RULE(http2) },
	{ "rate_per_s", DATA_U32, RULE(rate_per_s) },
	{ .key = "protocol", .required = true },
	{ .key = "from" },
	{ .key = "to" },
	{ .key = "methods" },
	{ .key = "paths" },
	{ .key = "tls" },
	{ .key = "allow_ips" },
	{ .key = "credential" },
	{ 0 },
};
