#include <stdlib.h>

#include "privsep/log.h"
#include "proxy/child/samples.h"
#include "proxy/syscalls/judge.h"

static struct message storage = { .fd = -1 };
static struct catalog catalog;
static struct profile *profiles; /* one for each entry, read when a pod first needs it */
static uint64_t catalogs_taken;

int
judge_take_catalog(struct message *message)
{
	for (size_t i = 0; i < catalog.count; i++)
		profile_free(&profiles[i]);
	free(profiles);
	catalog_free(&catalog);
	message_free(&storage);
	storage = *message;
	*message = (struct message){ .fd = -1 };
	catalogs_taken++;
	const int error = catalog_get(&storage, &catalog);
	if ((profiles = calloc(catalog.count + 1, sizeof(*profiles))) == NULL)
		log_fatal("out of memory");
	return error;
}

static const struct profile *
find_profile(const struct pod *pod)
{
	const struct catalog_key key = { pod->tenant, pod->workload, pod->image };
	const struct catalog_entry *entry;
	struct report report = { 0 };
	struct buffer why = { 0 };
	const int error = catalog_choose(&catalog, key, &entry, &why);

	buffer_free(&why);
	if (error != 0)
		return NULL;
	struct profile *profile = &profiles[entry - catalog.entries];
	if (profile->workload[0] == '\0' &&
	    profile_read(profile, entry->file, entry->text, &report) != 0) {
		profile_free(profile);
		*profile = (struct profile){ 0 };
		profile = NULL;
	}
	report_free(&report);
	return profile;
}

uint32_t
judge_question(struct pod *pod, const struct syscall_event *question)
{
	struct line line = { .cause = "no-profile",
		.reason = "no approved profile is in force for the pod",
		.error = EPERM,
		.count = 1,
		.event = question };

	if (pod->catalog != catalogs_taken) {
		pod->profile = pod->kind == CONFINEMENT_PROFILE ? find_profile(pod) : NULL;
		pod->catalog = catalogs_taken;
	}
	if (pod->profile != NULL) {
		line.cause = "notify";
		line.error = profile_decide(pod->profile, question, &line.reason, &line.file);
	}
	samples_add(METRIC_SYSCALL_QUESTIONS, pod->tenant, pod->workload, "",
	    line.error == 0 ? "allow" : "deny", 1);
	if (line.error != 0)
		audit_denial(pod, &line);
	return line.error;
}

void
judge_report(struct pod *pod, const struct syscall_event *report)
{
	struct line line = { .cause = syscall_cause_name(report->cause),
		.reason = line_reason(report->cause),
		.error = report->error,
		.count = report->count > 0 ? report->count : 1,
		.event = report };

	audit_denial(pod, &line);
}
