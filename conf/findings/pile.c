#include <stdlib.h>

#include "conf/findings/pile.h"

static void
unlink_entry(struct pile *pile, const struct pile_entry *entry)
{
	*(entry->older != NULL ? &entry->older->newer : &pile->oldest) = entry->newer;
	*(entry->newer != NULL ? &entry->newer->older : &pile->newest) = entry->older;
	pile->size -= finding_size(entry->finding);
}

int
pile_replace(struct pile *pile, struct finding *finding)
{
	const char *key = finding != NULL ? finding_fingerprint(finding) : NULL;
	struct pile_entry *entry;

	if (key == NULL)
		return -ENOMEM;
	if ((entry = hash_get(&pile->entries, key, FINDING_FINGERPRINT_LENGTH)) != NULL) {
		unlink_entry(pile, entry);
		finding_free(entry->finding);
	} else if ((entry = malloc(sizeof(*entry))) == NULL ||
	    hash_put(&pile->entries, key, FINDING_FINGERPRINT_LENGTH, entry) != 0) {
		free(entry);
		finding_free(finding);
		return -ENOMEM;
	}
	*entry = (struct pile_entry){ .older = pile->newest, .finding = finding };
	*(pile->newest != NULL ? &pile->newest->newer : &pile->oldest) = entry;
	pile->newest = entry;
	pile->size += finding_size(finding);
	return 0;
}

const struct finding *
pile_find(const struct pile *pile, const struct finding *finding)
{
	const struct pile_entry *entry =
	    hash_get(&pile->entries, finding_fingerprint(finding), FINDING_FINGERPRINT_LENGTH);

	return entry != NULL ? entry->finding : NULL;
}

int
pile_add(struct pile *pile, struct finding *finding)
{
	const struct finding *before = finding != NULL ? pile_find(pile, finding) : NULL;

	if (before != NULL)
		finding_absorb(finding, before);
	return pile_replace(pile, finding);
}

struct finding *
pile_take(struct pile *pile)
{
	const struct pile_entry *entry = pile->oldest;

	if (entry == NULL)
		return NULL;
	struct finding *finding = entry->finding;

	unlink_entry(pile, entry);
	free(hash_remove(&pile->entries, finding_fingerprint(finding), FINDING_FINGERPRINT_LENGTH));
	return finding;
}

uint64_t
pile_trim(struct pile *pile, size_t count, size_t size)
{
	uint64_t dropped = 0;

	while (pile->entries.count > count || pile->size > size) {
		struct finding *finding = pile_take(pile);

		dropped += finding_facts(finding)->count;
		if (dropped > FINDING_COUNT_MAX)
			dropped = FINDING_COUNT_MAX;
		finding_free(finding);
	}
	return dropped;
}

void
pile_free(struct pile *pile)
{
	pile_trim(pile, 0, 0);
	hash_free(&pile->entries, NULL);
	*pile = (struct pile){ 0 };
}
