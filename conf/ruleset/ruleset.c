#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "conf/ruleset/ruleset.h"
#include "privsep/file.h"

#define RULESET_TYPE 1

/*
 * What only some nodes use comes last, each part after its number, and only where it is used. The
 * children of a version that lacks a part can thus follow any node that does without it.
 */
enum section {
	SECTION_BUNDLE = 1,
	SECTION_OPA,
	SECTION_PROFILES,
	SECTION_RUNTIME_CONFIG,
	SECTION_RUNTIME_SET,
	SECTION_DIRECTOR,
	SECTION_VPC,
};

static void
put_bundle(struct message *message, const struct ruleset *ruleset)
{
	const struct ruleset_bundle *bundle = &ruleset->bundle;
	const struct slice keys = buffer_slice(&bundle->keys), roots = buffer_slice(&bundle->roots);

	if (ruleset->config.bundle.source == SOURCE_POLICY)
		return;
	message_put_number(message, SECTION_BUNDLE);
	config_put_bundle(message, &ruleset->config.bundle);
	message_put_number(message, bundle->stamp.revision);
	message_put_string(message, bundle->stamp.digest);
	message_put_string(message, bundle->stamp.signer);
	message_put_bytes(message, keys.data, keys.length);
	message_put_bytes(message, roots.data, roots.length);
}

static int
get_bundle(struct message *message, struct ruleset *ruleset)
{
	struct ruleset_bundle *bundle = &ruleset->bundle;
	struct slice keys, roots;

	if (config_get_bundle(message, &ruleset->config.bundle) != 0)
		return -EBADMSG;
	message_get_u64(message, &bundle->stamp.revision);
	message_get_string(message, bundle->stamp.digest, sizeof(bundle->stamp.digest));
	message_get_string(message, bundle->stamp.signer, sizeof(bundle->stamp.signer));
	message_get_bytes(message, &keys);
	if (message_get_bytes(message, &roots) != 0)
		return -EBADMSG;
	if (buffer_append_slice(&bundle->keys, keys) != 0)
		return -ENOMEM;
	return buffer_append_slice(&bundle->roots, roots);
}

static void
put_profiles(struct message *message, const struct ruleset *ruleset)
{
	const struct config_profiles *config = &ruleset->config.profiles;

	if (!config->enabled)
		return;
	message_put_number(message, SECTION_PROFILES);
	message_put_string(message, config->dir);
	message_put_number(message, config->require);
	message_put_bytes(message, ruleset->profiles.data, ruleset->profiles.length);
}

static int
get_profiles(struct message *message, struct ruleset *ruleset)
{
	struct config_profiles *config = &ruleset->config.profiles;

	config->enabled = true;
	message_get_string(message, config->dir, sizeof(config->dir));
	message_get_bool(message, &config->require);
	return message_get_bytes(message, &ruleset->profiles);
}

static void
put_director(struct message *message, const struct ruleset *ruleset)
{
	const struct slice roots = buffer_slice(&ruleset->workload_roots);

	if (ruleset->config.director.server_count == 0)
		return;
	message_put_number(message, SECTION_DIRECTOR);
	config_put_director(message, &ruleset->config.director);
	message_put_bytes(message, roots.data, roots.length);
}

static int
get_director(struct message *message, struct ruleset *ruleset)
{
	struct slice roots;

	config_get_director(message, &ruleset->config.director);
	if (message_get_bytes(message, &roots) != 0)
		return -EBADMSG;
	return buffer_append_slice(&ruleset->workload_roots, roots);
}

static int
get_sections(struct message *message, struct ruleset *ruleset)
{
	int error = 0;

	while (error == 0 && message->fields > 0) {
		uint32_t section;

		message_get_u32(message, &section);
		switch (section) {
		case SECTION_BUNDLE:
			error = get_bundle(message, ruleset);
			break;
		case SECTION_OPA:
			error = config_get_opa(message, &ruleset->config.opa);
			break;
		case SECTION_PROFILES:
			error = get_profiles(message, ruleset);
			break;
		case SECTION_RUNTIME_CONFIG:
			error = config_get_runtime(message, &ruleset->config.runtime);
			break;
		case SECTION_RUNTIME_SET:
			message_get_u64(message, &ruleset->load);
			error = ruleset->runtime != NULL
			    ? -EBADMSG
			    : runtime_set_get(message, ruleset->policy, &ruleset->runtime);
			break;
		case SECTION_DIRECTOR:
			error = get_director(message, ruleset);
			break;
		case SECTION_VPC:
			error = config_get_vpc(message, &ruleset->config);
			break;
		default:
			error = -EBADMSG;
		}
	}
	return error;
}

int
ruleset_seal(const struct ruleset *ruleset)
{
	struct message message;

	message_start(&message, RULESET_TYPE);
	config_put(&message, &ruleset->config);
	policy_put(&message, ruleset->policy);
	message_put_bytes(&message, ruleset->upstream_roots.data, ruleset->upstream_roots.length);
	message_put_bytes(&message, ruleset->vault_roots.data, ruleset->vault_roots.length);
	put_bundle(&message, ruleset);
	put_profiles(&message, ruleset);
	if (ruleset->config.opa.socket.port != 0) {
		message_put_number(&message, SECTION_OPA);
		config_put_opa(&message, &ruleset->config.opa);
	}
	if (!config_runtime_is_plain(&ruleset->config.runtime)) {
		message_put_number(&message, SECTION_RUNTIME_CONFIG);
		config_put_runtime(&message, &ruleset->config.runtime);
	}
	if (ruleset->runtime != NULL) {
		message_put_number(&message, SECTION_RUNTIME_SET);
		message_put_number(&message, ruleset->load);
		runtime_set_put(&message, ruleset->runtime);
	}
	put_director(&message, ruleset);
	if (ruleset->config.vpc.underlay != 0) {
		message_put_number(&message, SECTION_VPC);
		config_put_vpc(&message, &ruleset->config);
	}
	int result = message_finish(&message);
	if (result == 0)
		result = file_seal("nova-ruleset", buffer_slice(&message.bytes));
	message_free(&message);
	return result;
}

/* The roots are large and seldom read. Mapped, they take no memory of a process's own. */
static int
map_roots(struct ruleset *ruleset, int fd, struct slice copy)
{
	const char *mapping = mmap(NULL, copy.length, PROT_READ, MAP_PRIVATE, fd, 0);

	if (mapping == MAP_FAILED)
		return -errno;
	ruleset->mapping = (struct slice){ mapping, copy.length };
	ruleset->upstream_roots.data = mapping + (ruleset->upstream_roots.data - copy.data);
	ruleset->vault_roots.data = mapping + (ruleset->vault_roots.data - copy.data);
	if (ruleset->config.profiles.enabled)
		ruleset->profiles.data = mapping + (ruleset->profiles.data - copy.data);
	return 0;
}

int
ruleset_load(int fd, struct ruleset **ruleset)
{
	struct ruleset *loaded = calloc(1, sizeof(*loaded));
	struct message message = { .fd = -1 };
	int error = loaded == NULL ? -ENOMEM : file_read_sealed(fd, &message.bytes);
	const struct slice copy = buffer_slice(&message.bytes);

	if (error != 0)
		goto done;
	error = -EBADMSG;
	if (message_open(&message) != 0 || config_get(&message, &loaded->config) != 0 ||
	    policy_get(&message, &loaded->policy) != 0 ||
	    message_get_bytes(&message, &loaded->upstream_roots) != 0 ||
	    message_get_bytes(&message, &loaded->vault_roots) != 0 ||
	    get_sections(&message, loaded) != 0 || message_end(&message) != 0)
		goto done;
	error = map_roots(loaded, fd, copy);
done:
	message_free(&message);
	if (error != 0)
		ruleset_free(loaded);
	*ruleset = error == 0 ? loaded : NULL;
	return error;
}

void
ruleset_release_roots(const struct ruleset *ruleset)
{
	madvise((void *)ruleset->mapping.data, ruleset->mapping.length, MADV_DONTNEED);
}

void
ruleset_free(struct ruleset *ruleset)
{
	if (ruleset == NULL)
		return;
	config_free(&ruleset->config);
	runtime_set_free(ruleset->runtime);
	policy_free(ruleset->policy);
	buffer_free(&ruleset->upstream_file);
	buffer_free(&ruleset->vault_file);
	buffer_free(&ruleset->profiles_file);
	buffer_free(&ruleset->bundle.keys);
	buffer_free(&ruleset->bundle.roots);
	buffer_free(&ruleset->workload_roots);
	if (ruleset->mapping.data != NULL)
		munmap((void *)ruleset->mapping.data, ruleset->mapping.length);
	free(ruleset);
}

bool
ruleset_in_vault(const struct ruleset *ruleset, const struct policy_credential *credential)
{
	return credential->store == STORE_VAULT ||
	    (credential->store == STORE_DEFAULT && ruleset->config.vault.url[0] != '\0');
}
