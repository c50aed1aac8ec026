/* The uids of the jailed children and of pods: root must have them, and no account may. */
#include <pwd.h>
#include <stdlib.h>

#include "conf/novactl/doctor/doctor.h"

#define POD_UID_FIRST 0x70000000U /* as in monitor/launch/user.c */
#define POD_UID_COUNT 0x100000U   /* enough of them to go by */

/* Does one line of this process's uid_map cover the range? */
static bool
is_mapped(uint64_t first, uint64_t count)
{
	const char *map = host_read("/proc/self/uid_map");

	while (map != NULL) {
		char *end;
		const uint64_t inside = strtoull(map, &end, 10);

		(void)strtoull(end, &end, 10);
		const uint64_t length = strtoull(end, &end, 10);

		if (length == 0)
			return false;
		if (inside <= first && first + count <= inside + length)
			return true;
		map = end;
	}
	return true; /* with no user namespaces, there is no map */
}

static const char *
find_account(uid_t first, uid_t count)
{
	const char *found = NULL;

	setpwent();
	for (const struct passwd *each; found == NULL && (each = getpwent()) != NULL;) {
		if (each->pw_uid - first < count)
			found = doctor_text("%s has uid %u", each->pw_name, each->pw_uid);
	}
	endpwent();
	return found;
}

void
check_uids(const struct patient *patient)
{
	const uint32_t first = patient->config.uid_first, count = patient->config.uid_count;
	const char *range = doctor_text("%u to %u", first, first + count - 1);
	const char *account = find_account(first, count);

	if (!is_mapped(first, count) || !is_mapped(POD_UID_FIRST, POD_UID_COUNT))
		doctor_lack(WEIGHT_MISSING, "uids",
		    doctor_text("this user namespace does not map both %s and pods' uids, from %u",
		        range, POD_UID_FIRST),
		    "run on the host itself, or in a container that shares its uids");
	else if (account != NULL)
		doctor_lack(WEIGHT_WARNING, "uids",
		    doctor_text("the account %s, and so can signal a jailed process", account),
		    "set uids.first to the start of a range that has no other use");
	else
		doctor_pass("uids", doctor_text("no account has any of %s", range));
}
