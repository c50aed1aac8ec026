/* "novactl profile diff": a proposal against the baseline, and against the last approved. */
#include <stdio.h>

#include <jansson.h>

#include "conf/novactl/profile/profile.h"
#include "conf/profile/review.h"

static void
print_review(const char *title, const struct review *review)
{
	static const char signs[] = {
		[REVIEW_WIDENS] = '+', [REVIEW_NARROWS] = '-', [REVIEW_NEUTRAL] = ' '
	};

	printf("against %s:%s\n", title, review->count == 0 ? " the same calls pass" : "");
	for (size_t i = 0; i < review->count; i++) {
		const struct review_change *change = &review->changes[i];

		printf("  %c %s", signs[change->effect], change->text);
		if (change->example != NULL && change->effect != REVIEW_NEUTRAL)
			printf(", such as %s", change->example);
		if (change->risk != NULL)
			printf(" [risk: %s]", change->risk);
		putchar('\n');
	}
}

static json_t *
describe_review(const struct review *review)
{
	static const char *const effects[] = { [REVIEW_WIDENS] = "widens",
		[REVIEW_NARROWS] = "narrows",
		[REVIEW_NEUTRAL] = "neutral" };
	json_t *changes = json_array();

	for (size_t i = 0; i < review->count; i++) {
		const struct review_change *change = &review->changes[i];

		json_array_append_new(changes,
		    json_pack("{ss ss ss* ss*}", "effect", effects[change->effect], "change",
		        change->text, "example", change->example, "risk", change->risk));
	}
	return changes;
}

/* "last" is NULL where the baseline is all that there is to compare with. */
static int
present(const struct review *baseline, const struct review *last)
{
	const bool widens = last != NULL ? last->widens : baseline->widens;

	if (command_json) {
		json_t *all = json_pack("{sb sb sb so so?}", "widens", widens, "needs_security",
		    baseline->widens, "needs_restart", last == NULL || last->restart, "baseline",
		    describe_review(baseline), "last", last != NULL ? describe_review(last) : NULL);

		json_dumpf(all, stdout, JSON_COMPACT);
		putchar('\n');
		json_decref(all);
	} else {
		print_review("the baseline", baseline);
		if (last != NULL)
			print_review("the last profile", last);
		if (last != NULL && (last->count > 0 || last->restart))
			puts(last->restart ? "running pods need a restart to get all of this"
			                   : "running pods get this with no restart");
		printf("%s; to be enforced it needs %s\n",
		    widens ? "held: it widens" : "ok: it does not widen",
		    baseline->widens ? "an owner's and a security approver's signature"
		                     : "an owner's signature");
	}
	return widens ? PROFILE_EXIT_HELD : 0;
}

int
command_profile_diff(int argc, char **argv)
{
	struct review baseline = { 0 }, last = { 0 };
	struct profile old = { 0 }, new = { 0 };
	int status = 1;

	command_option(argc, argv, "", NULL);
	const bool both = argc - optind == 2;

	if (!both && argc - optind != 1)
		return command_misused();
	const int error = both ? profile_load(argv[optind], &old) : 0;

	if (profile_load(argv[argc - 1], &new) == 0 && error == 0) {
		review_baseline(&baseline, &new, !both);
		if (both)
			review_profiles(&last, &old, &new);
		status = present(&baseline, both ? &last : NULL);
	}
	review_free(&baseline);
	review_free(&last);
	profile_free(&old);
	profile_free(&new);
	return status;
}
