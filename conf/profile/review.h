/* What a reviewer must see: how a profile differs in meaning from another, or the baseline. */
#ifndef CONF_PROFILE_REVIEW_H
#define CONF_PROFILE_REVIEW_H

#include "conf/profile/profile.h"

enum review_effect {
	REVIEW_WIDENS,
	REVIEW_NARROWS,
	REVIEW_NEUTRAL,
};

/* Its texts are printable ASCII. */
struct review_change {
	enum review_effect effect;
	const char *text;
	const char *example; /* a call that the change decides otherwise, or NULL */
	const char *risk;    /* what it lifts from the risk list, or NULL */
};

/* A zeroed review is empty. */
struct review {
	struct arena arena;
	struct review_change *changes;
	size_t count;
	bool widens;
	bool restart; /* running pods cannot follow all of it */
};

/* Each fills an empty review. Where the search runs out of steps, that counts as a widening. */
void review_profiles(struct review *review, struct profile *old, struct profile *new);
/* With "kept", it also lists what the profile keeps of the baseline, beyond syscall_core(). */
void review_baseline(struct review *review, const struct profile *profile, bool kept);
void review_free(struct review *review);

#endif
