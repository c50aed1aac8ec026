#include <stdlib.h>

#include "proxy/child/catalog.h"

#define FIELDS_PER_ENTRY 9

void
catalog_put(struct message *message, const struct catalog_entry *entry)
{
	message_put_string(message, entry->file);
	message_put_string(message, entry->tenant);
	message_put_string(message, entry->workload);
	message_put_string(message, entry->image);
	message_put_string(message, entry->fault);
	message_put_number(message, entry->revision);
	message_put_string(message, entry->digest);
	message_put_bytes(
	    message, entry->text.length > 0 ? entry->text.data : "", entry->text.length);
	message_put_number(message, entry->damaged);
}

int
catalog_get(struct message *message, struct catalog *catalog)
{
	const size_t count = message->fields / FIELDS_PER_ENTRY;

	*catalog = (struct catalog){ calloc(count + 1, sizeof(*catalog->entries)), 0 };
	if (catalog->entries == NULL)
		return -ENOMEM;
	while (catalog->count < count) {
		struct catalog_entry *entry = &catalog->entries[catalog->count++];

		message_get_string(message, entry->file, sizeof(entry->file));
		message_get_string(message, entry->tenant, sizeof(entry->tenant));
		message_get_string(message, entry->workload, sizeof(entry->workload));
		message_get_string(message, entry->image, sizeof(entry->image));
		message_get_string(message, entry->fault, sizeof(entry->fault));
		message_get_u32(message, &entry->revision);
		message_get_string(message, entry->digest, sizeof(entry->digest));
		message_get_bytes(message, &entry->text);
		message_get_bool(message, &entry->damaged);
	}
	return message_end(message);
}

void
catalog_free(struct catalog *catalog)
{
	free(catalog->entries);
	*catalog = (struct catalog){ 0 };
}

static bool
is_for(const struct catalog_entry *entry, struct catalog_key key)
{
	return strcmp(entry->workload, key.workload) == 0 &&
	    (entry->tenant[0] == '\0' || strcmp(entry->tenant, key.tenant) == 0);
}

/* WORKLOAD.yaml, or with more after a character that no workload's name has. */
static bool
is_named_for(const struct catalog_entry *entry, const char *workload)
{
	const size_t length = strcspn(entry->file, ".@_");

	return length == strlen(workload) && strncasecmp(entry->file, workload, length) == 0;
}

/* What a file at fault says of itself may be the very damage, so its name counts too. */
bool
catalog_blames(const struct catalog_entry *entry, struct catalog_key key)
{
	return is_for(entry, key) || is_named_for(entry, key.workload);
}

/* The files that could explain a refusal, from the one that says least. */
enum nearness {
	NEAR_NOT,
	NEAR_OTHER_WORKLOAD,
	NEAR_OTHER_IMAGE,
	NEAR_FAULT,
};

static enum nearness
nearness_of(const struct catalog_entry *entry, struct catalog_key key)
{
	if (entry->fault[0] != '\0')
		return catalog_blames(entry, key) ? NEAR_FAULT : NEAR_NOT;
	if (is_for(entry, key))
		return NEAR_OTHER_IMAGE;
	return is_named_for(entry, key.workload) ? NEAR_OTHER_WORKLOAD : NEAR_NOT;
}

static int
explain_lack(const struct catalog *catalog, struct catalog_key key, struct buffer *why)
{
	const struct catalog_entry *nearest = NULL;
	enum nearness most = NEAR_NOT;

	for (size_t i = 0; i < catalog->count; i++) {
		const enum nearness nearness = nearness_of(&catalog->entries[i], key);

		if (nearness > most) {
			most = nearness;
			nearest = &catalog->entries[i];
		}
	}
	if (nearest == NULL)
		buffer_printf(why, "it has no profile");
	else if (most == NEAR_FAULT)
		buffer_printf(why, "its profile is refused: %s", nearest->fault);
	else if (most == NEAR_OTHER_IMAGE)
		buffer_printf(why, "its profile %s is for the image %s, and not for %s",
		    nearest->file, nearest->image, key.image);
	else
		buffer_printf(why, "it has no profile: %s is for the workload %s.%s", nearest->file,
		    nearest->workload, nearest->tenant);
	return most >= NEAR_OTHER_IMAGE ? -EPERM : -ENOENT;
}

int
catalog_choose(const struct catalog *catalog, struct catalog_key key,
    const struct catalog_entry **chosen, struct buffer *why)
{
	const struct catalog_entry *best = NULL, *rival = NULL;

	*chosen = NULL;
	for (size_t i = 0; i < catalog->count; i++) {
		const struct catalog_entry *entry = &catalog->entries[i];

		if (entry->fault[0] != '\0' || !is_for(entry, key) ||
		    strcmp(entry->image, key.image) != 0)
			continue;
		if (best == NULL || entry->revision > best->revision) {
			best = entry;
			rival = NULL;
		} else if (entry->revision == best->revision &&
		    strcmp(entry->digest, best->digest) != 0) {
			rival = entry;
		}
	}
	if (best == NULL)
		return explain_lack(catalog, key, why);
	if (rival != NULL) {
		buffer_printf(why, "its profiles %s and %s differ, yet both are revision %u",
		    best->file, rival->file, best->revision);
		return -EPERM;
	}
	*chosen = best;
	return 0;
}
