/* Reads a policy's credentials, and which workloads have them. */
#include "conf/policy/reader.h"

#define PLACES_MAX 64 /* headers, or query parameters, of one credential */
#define UNSETTLED ""  /* what a credential with no tenant is filed under */

/* The sandbox sets these itself. */
static const char *const reserved_variables[] = { "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY",
	"NO_PROXY", "NOVA_WORKLOAD_IP", "PATH", "HOME", NULL };

/* The supervisor writes these itself, or drops them. */
static const char *const reserved_headers[] = { "Host", "Content-Length", "Transfer-Encoding",
	"Connection", "Keep-Alive", "TE", "Upgrade", "Proxy-Authorization", "Proxy-Connection",
	"X-Nova-Peer", NULL };

static bool
is_among(const char *text, const char *const *words)
{
	while (*words != NULL && !slice_equal_folded(slice_of(text), slice_of(*words)))
		words++;
	return *words != NULL;
}

static const char *
read_variable(struct reader *reader, const struct node *node)
{
	const char *name = field_text(&reader->scope, node, HOST_SIZE / 2);

	if (name == NULL)
		return NULL;
	if (!word_made_of(name, WORD_ALPHANUMERIC "_") || strchr(WORD_DIGITS, name[0]) != NULL)
		field_error(&reader->scope, node, "env takes a variable's name, such as API_KEY");
	else if (is_among(name, reserved_variables))
		field_error(&reader->scope, node, "the sandbox sets %s; choose another name", name);
	return reader_keep(reader, name);
}

const char *
read_header(struct reader *reader, const struct node *node)
{
	const char *name = field_text(&reader->scope, node, HOST_SIZE);

	if (name == NULL)
		return NULL;
	if (!word_made_of(name, WORD_TOKEN))
		field_error(
		    &reader->scope, node, "%s takes names alone, not \"%s\"", node->key, name);
	else if (is_among(name, reserved_headers))
		field_error(&reader->scope, node, "%s cannot carry a credential", name);
	return reader_keep(reader, name);
}

static const char *
read_parameter(struct reader *reader, const struct node *node)
{
	const char *name = field_text(&reader->scope, node, HOST_SIZE);

	if (name == NULL)
		return NULL;
	if (strpbrk(name, "&=?# ") != NULL)
		field_error(
		    &reader->scope, node, "%s takes names alone, not \"%s\"", node->key, name);
	return reader_keep(reader, name);
}

static const char *const *
read_places(struct reader *reader, const struct node *list, bool headers, size_t *count)
{
	const char **names = arena_array(&reader->policy->arena, field_count(list), sizeof(*names));

	if (field_count(list) > PLACES_MAX)
		field_error(
		    &reader->scope, list, "%s has more than %d names", list->key, PLACES_MAX);
	for (size_t i = 0; i < field_count(list); i++) {
		const char *name =
		    (headers ? read_header : read_parameter)(reader, field_item(list, i));

		if (name != NULL)
			names[(*count)++] = name;
	}
	return names;
}

static void
read_store(struct reader *reader, const struct node *node, struct policy_credential *credential)
{
	const struct scope *scope = &reader->scope;
	bool in_vault = true;

	if (node == NULL)
		return;
	if (node->kind == NODE_SCALAR)
		field_flag(scope, node, &in_vault);
	credential->store = in_vault ? STORE_VAULT : STORE_FILE;
	if (node->kind == NODE_SCALAR || !field_map(scope, node, WORDS("path", "field")))
		return;
	const char *path = field_text(scope, field_find(node, "path"), POLICY_VAULT_PATH_SIZE);
	const char *field = field_text(scope, field_find(node, "field"), POLICY_VAULT_FIELD_SIZE);

	if (path != NULL && !word_is_steps(path))
		field_error(scope, field_find(node, "path"),
		    "path lies beneath the tenant's own, and takes " WORD_STEPS_ADVICE);
	if (field != NULL && word_has_control(field))
		field_error(
		    scope, field_find(node, "field"), "field cannot hold control characters");
	credential->vault.path = path != NULL ? reader_keep(reader, path) : NULL;
	credential->vault.field = field != NULL ? reader_keep(reader, field) : NULL;
}

static void
read_credential(struct reader *reader, const struct node *node)
{
	struct policy *policy = reader->policy;
	const char *name = reader_enter(reader, node, "credential",
	    WORDS("name", "tenant", "env", "headers", "query", "mask", "set", "aws", "oauth2",
	        "vault"),
	    NAME_SIZE);
	const char *tenant = read_known_tenant(reader, field_find(node, "tenant"));

	if (tenant == NULL && reader->tenant_count <= 1)
		tenant = reader->tenant_count == 1 ? reader->tenants[0] : DEFAULT_TENANT;
	if (name == NULL ||
	    !reader_claim(reader, WORDS("credential", tenant != NULL ? tenant : UNSETTLED, name),
	        field_find(node, "name")))
		return;
	/* It names a file. */
	if (!word_made_of(name, WORD_ALPHANUMERIC "-_.") || name[0] == '.')
		field_error(&reader->scope, field_find(node, "name"),
		    "the name takes letters, digits, \".\", \"-\" and \"_\", and no dot first");

	struct policy_credential *credential = &policy->credentials[policy->credential_count++];

	credential->name = reader_keep(reader, name);
	credential->tenant = tenant != NULL ? reader_keep(reader, tenant) : NULL;
	credential->env = read_variable(reader, field_find(node, "env"));
	credential->headers =
	    read_places(reader, field_find(node, "headers"), true, &credential->header_count);
	credential->query =
	    read_places(reader, field_find(node, "query"), false, &credential->query_count);
	read_scheme(reader, node, credential);
	read_store(reader, field_find(node, "vault"), credential);
	reader_file(reader, WORDS("secret", tenant != NULL ? tenant : UNSETTLED, name), credential);
}

void
read_credentials(struct reader *reader, const struct nodes *nodes)
{
	struct policy *policy = reader->policy;

	policy->credentials =
	    arena_array(&policy->arena, nodes->count, sizeof(*policy->credentials));
	for (size_t i = 0; i < nodes->count; i++)
		read_credential(reader, nodes->items[i]);
	reader->scope.kind = "workload";
	for (size_t i = 0; i < policy->workload_count; i++) {
		struct declared *declared = &reader->declared[i];
		const struct node *list = field_find(declared->node, "credentials");

		reader->scope.name = declared->workload->name;
		for (size_t j = 0; j < field_count(list); j++) {
			const struct node *node = field_item(list, j);
			const struct policy_credential *credential =
			    reader_use_credential(reader, node, declared->workload->tenant);

			if (credential != NULL)
				reader_give_credential(reader, node, declared, credential);
		}
	}
}

static struct policy_credential *
find_credential(const struct reader *reader, const char *tenant, const char *name)
{
	struct policy_credential *credential = reader_find(reader, WORDS("secret", tenant, name));

	return credential ? credential : reader_find(reader, WORDS("secret", UNSETTLED, name));
}

bool
reader_has_credential(const struct reader *reader, const char *tenant, const char *name)
{
	return find_credential(reader, tenant, name) != NULL;
}

static void
report_unknown(struct reader *reader, const struct node *node, const char *tenant)
{
	struct nearest nearest = { .wanted = node->text };

	for (size_t i = 0; i < reader->policy->credential_count && reader_advises(reader); i++) {
		const struct policy_credential *credential = &reader->policy->credentials[i];

		if (credential->tenant == NULL || strcmp(credential->tenant, tenant) == 0)
			nearest_offer(&nearest, credential->name);
	}
	field_error(&reader->scope, node, "unknown credential \"%s\" in tenant %s%s", node->text,
	    tenant,
	    nearest.best != NULL ? nearest_advice(&nearest) : "; declare it under credentials");
}

const struct policy_credential *
reader_use_credential(struct reader *reader, const struct node *node, const char *tenant)
{
	const char *name = field_text(&reader->scope, node, NAME_SIZE);
	struct policy_credential *credential = name ? find_credential(reader, tenant, name) : NULL;

	if (credential == NULL) {
		if (name != NULL && !reader->incomplete)
			report_unknown(reader, node, tenant);
		return NULL;
	}
	if (credential->tenant == NULL)
		credential->tenant = reader_keep(reader, tenant);
	if (strcmp(credential->tenant, tenant) == 0)
		return credential;
	field_error(&reader->scope, node,
	    "credential \"%s\" has no tenant, and both %s and %s use it; declare one for each "
	    "tenant",
	    name, credential->tenant, tenant);
	return NULL;
}

void
reader_give_credential(struct reader *reader, const struct node *node, struct declared *declared,
    const struct policy_credential *credential)
{
	struct policy_workload *workload = declared->workload;

	for (size_t i = 0; i < workload->credential_count; i++) {
		const struct policy_credential *held = declared->credentials[i];

		if (held == credential)
			return;
		if (held->env != NULL && credential->env != NULL &&
		    strcmp(held->env, credential->env) == 0) {
			field_error(&reader->scope, node,
			    "%s would get both \"%s\" and \"%s\" in %s; give each its own env",
			    workload->name, held->name, credential->name, held->env);
			return;
		}
	}
	if (workload->credential_count == CREDENTIALS_MAX) {
		field_error(&reader->scope, node, "%s would have more than %d credentials",
		    workload->name, CREDENTIALS_MAX);
		return;
	}
	ARENA_APPEND(
	    &reader->policy->arena, declared->credentials, workload->credential_count, credential);
	workload->credentials = declared->credentials;
}

void
reader_settle_credentials(struct reader *reader, const struct nodes *nodes)
{
	reader->scope.kind = "credential";
	for (size_t i = 0; i < nodes->count && !reader->incomplete; i++) {
		const struct node *node = nodes->items[i], *name = field_find(node, "name");
		const struct policy_credential *credential = name != NULL
		    ? reader_find(reader, WORDS("secret", UNSETTLED, name->text))
		    : NULL;

		if (credential == NULL || credential->tenant != NULL || field_find(node, "tenant"))
			continue;
		reader->scope.name = credential->name;
		field_error(&reader->scope, node,
		    "there are several tenants, and nothing says whose it is; add \"tenant\"");
	}
}
