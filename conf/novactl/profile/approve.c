/* "novactl profile approve": chooses the revision, and signs. */
#include <sys/stat.h>

#include "conf/novactl/profile/profile.h"
#include "conf/profile/rule.h"
#include "conf/yaml/word.h"
#include "privsep/log.h"
#include "privsep/slice.h"

struct approval {
	const char *input, *output, *keys[PROFILE_ROLES];
	uint32_t revision; /* as asked for, or 0 */
	struct profile profile, replaced;
	struct buffer text;
};

/* What stands where the result will go, if it is a profile of the same workload. */
static void
load_replaced(struct approval *approval)
{
	struct profile *replaced = &approval->replaced;
	struct report report = { 0 };
	struct buffer text = { 0 };
	struct stat status;

	if (strcmp(approval->output, "-") != 0 && stat(approval->output, &status) == 0 &&
	    S_ISREG(status.st_mode) && files_read(approval->output, PROFILE_FILE_MAX, &text) == 0)
		profile_read(replaced, approval->output, buffer_slice(&text), &report);
	if (strcmp(replaced->workload, approval->profile.workload) != 0 ||
	    strcmp(replaced->tenant, approval->profile.tenant) != 0)
		profile_free(replaced);
	report_free(&report);
	buffer_free(&text);
}

static int
sign_as(struct profile *profile, enum profile_role role, const char *path)
{
	struct sign_key key = { 0 };
	int error = files_read_private_key(path, &key);

	if (error == 0 && (error = profile_sign(profile, role, &key)) == -E2BIG)
		log_info("it has %d signatures, which is the limit", PROFILE_SIGNATURES_MAX);
	else if (error != 0 && key.key != NULL)
		log_info("cannot sign with %s: %s", path, strerror(-error));
	sign_key_free(&key);
	return error;
}

static int
conclude(const struct profile *profile)
{
	struct profile_risk risks[SYSCALL_TABLE_MAX];
	const size_t count = profile_risks(profile, risks);
	struct profile_claim claim;
	char name[RULE_NAME_SIZE];

	for (size_t i = 0; i < count; i++)
		log_info("risk: %s %s", rule_call_name(risks[i].number, name), risks[i].what);
	for (size_t i = 0; i < profile->signature_count; i++) {
		if (profile_read_claim(profile, i, &claim) == 0)
			log_info("revision %u of %s.%s for %s is signed as %s by key %s",
			    profile->revision, profile->workload, profile->tenant, profile->image,
			    profile_role_name(claim.role), claim.key);
	}
	if (!profile_is_claimed(profile, PROFILE_OWNER))
		log_info("held: an owner must approve it too, with --key");
	else if (count > 0 && !profile_is_claimed(profile, PROFILE_SECURITY))
		log_info("held: a security approver must approve it too, with --security-key");
	else
		return 0;
	return PROFILE_EXIT_HELD;
}

static int
approve(struct approval *approval)
{
	struct profile *profile = &approval->profile;
	struct buffer result = { 0 };

	if (profile_load_text(approval->input, profile, &approval->text) != 0)
		return 1;
	load_replaced(approval);
	if (profile_revise(profile, &approval->replaced, approval->revision) != 0) {
		log_info("the revision must rise above %u",
		    profile->revision > approval->replaced.revision ? profile->revision
		                                                    : approval->replaced.revision);
		return 1;
	}
	for (enum profile_role role = PROFILE_OWNER; role < PROFILE_ROLES; role++) {
		if (approval->keys[role] == NULL)
			continue;
		if (files_are_same(approval->keys[role], approval->output)) {
			log_info("%s is the key; write the profile elsewhere", approval->output);
			return 1;
		}
		if (sign_as(profile, role, approval->keys[role]) != 0)
			return 1;
	}
	profile_rewrite(profile, buffer_slice(&approval->text), &result);
	const int error = profile_save(approval->output, buffer_slice(&result));

	buffer_free(&result);
	return error != 0 ? 1 : conclude(profile);
}

int
command_profile_approve(int argc, char **argv)
{
	static const struct option options[] = { { "key", required_argument, NULL, 'k' },
		{ "security-key", required_argument, NULL, 'S' },
		{ "revision", required_argument, NULL, 'r' },
		{ "output", required_argument, NULL, 'o' }, COMMON_OPTIONS };
	struct approval approval = { 0 };
	uint32_t given[PROFILE_ROLES] = { 0 };
	uint64_t revision = 0;

	for (int option; (option = command_option(argc, argv, "k:o:", options)) != -1;) {
		if (option == 'o') {
			approval.output = optarg;
		} else if (option != 'r') {
			const enum profile_role role =
			    option == 'k' ? PROFILE_OWNER : PROFILE_SECURITY;

			approval.keys[role] = optarg;
			if (given[role]++ > 0)
				return command_misused();
		} else if (word_number(slice_of(optarg), &revision) != 0 || revision == 0 ||
		    revision > UINT32_MAX) {
			log_info("--revision takes a whole number from 1 to %u", UINT32_MAX);
			return EXIT_USAGE;
		}
	}
	if (optind != argc - 1 ||
	    (approval.keys[PROFILE_OWNER] == NULL && approval.keys[PROFILE_SECURITY] == NULL))
		return command_misused();
	approval.input = argv[optind];
	approval.revision = (uint32_t)revision;
	if (approval.output == NULL)
		approval.output = approval.input;
	const int status = approve(&approval);

	profile_free(&approval.profile);
	profile_free(&approval.replaced);
	buffer_free(&approval.text);
	return status;
}
