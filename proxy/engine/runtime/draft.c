#include <stdlib.h>
#include <unistd.h>

#include "conf/sign/sign.h"
#include "privsep/file.h"
#include "privsep/hash.h"
#include "proxy/engine/engine.h"
#include "proxy/engine/runtime/draft.h"

#define SERIAL_DIGITS 15
#define SERIAL_BASE ((uint64_t)1 << 4 * SERIAL_DIGITS)

static struct hash drafts;

static uint32_t
find_enforced(const struct runtime_plan *plan)
{
	uint32_t behaviors = 0;

	for (uint32_t i = 0; i < BEHAVIORS; i++)
		behaviors |= (plan->marks[i] & MARK_CLOSED) != 0 ? 1U << i : 0;
	for (size_t i = 0; i < plan->count; i++) {
		if ((plan->entries[i].marks & MARK_DENY) != 0)
			behaviors |= 1U << plan->entries[i].behavior;
	}
	return behaviors;
}

/* A plan that cannot be sealed gets a serial of its own, and fails again when it is sent. */
static uint64_t
find_serial(const struct draft *draft)
{
	static uint64_t unsealed;
	const int fd = runtime_plan_seal(&draft->rules->plan, draft->behaviors);
	char digest[SIGN_DIGEST_SIZE];
	struct buffer bytes = { 0 };

	if (fd < 0)
		return ++unsealed;
	engine_require(file_read_sealed(fd, &bytes));
	close(fd);
	sign_digest(buffer_slice(&bytes), digest);
	buffer_free(&bytes);
	digest[SERIAL_DIGITS] = '\0';
	return SERIAL_BASE + strtoull(digest, NULL, 16);
}

const struct draft *
draft_for(const struct runtime_rules *rules, uint32_t behaviors)
{
	static const struct draft none;
	const uintptr_t key[] = { (uintptr_t)rules, behaviors };

	if (rules == NULL)
		return &none;
	struct draft *draft = hash_get(&drafts, key, sizeof(key));

	if (draft != NULL)
		return draft;
	draft = engine_allocate(sizeof(*draft));
	draft->rules = rules;
	draft->behaviors = rules->plan.behaviors & behaviors;
	draft->enforced = find_enforced(&rules->plan);
	draft->serial = draft->behaviors != 0 ? find_serial(draft) : SERIAL_NONE;
	engine_require(hash_put(&drafts, key, sizeof(key), draft));
	return draft;
}

void
drafts_forget(void)
{
	hash_free(&drafts, free);
}
