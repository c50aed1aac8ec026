#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "privsep/hash.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/pods/former.h"

struct former {
	TAILQ_ENTRY(former) entry;
	uint64_t generation;
	char name[NAME_SIZE];
};

static TAILQ_HEAD(, former) formers = TAILQ_HEAD_INITIALIZER(formers); /* oldest first */
static struct hash by_name;

void
former_note(const char *name, uint64_t generation)
{
	const uint64_t known = former_generation(name);
	struct former *former = hash_get(&by_name, name, strlen(name));

	if (former == NULL && by_name.count == FORMER_MAX)
		former = TAILQ_FIRST(&formers);
	if (former != NULL) {
		hash_remove(&by_name, former->name, strlen(former->name));
		TAILQ_REMOVE(&formers, former, entry);
	} else {
		former = engine_allocate(sizeof(*former));
	}
	former->generation = generation > known ? generation : known;
	snprintf(former->name, sizeof(former->name), "%s", name);
	TAILQ_INSERT_TAIL(&formers, former, entry);
	engine_require(hash_put(&by_name, former->name, strlen(former->name), former));
}

uint64_t
former_generation(const char *name)
{
	const struct former *former = hash_get(&by_name, name, strlen(name));

	return former != NULL ? former->generation : 0;
}

void
former_put(struct message *message)
{
	const struct former *former;

	message_put_number(message, by_name.count);
	TAILQ_FOREACH (former, &formers, entry) {
		message_put_string(message, former->name);
		message_put_number(message, former->generation);
	}
}

int
former_get(struct message *message)
{
	char name[NAME_SIZE];
	uint64_t generation;
	uint32_t count;

	message_get_u32(message, &count);
	for (; count > 0 && message_get_string(message, name, sizeof(name)) == 0; count--) {
		message_get_u64(message, &generation);
		former_note(name, generation);
	}
	return message->failed ? -EBADMSG : 0;
}
