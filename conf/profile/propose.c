#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <seccomp.h>

#include "conf/profile/propose.h"
#include "conf/profile/rule.h"
#include "conf/yaml/json.h"
#include "privsep/slice.h"

#define S(name) SCMP_SYS(name)

/* Whether a program makes these calls depends on timing, so one run may well not show them. */
static const struct companions {
	int32_t causes[4], calls[9];
	size_t call_count;
} companions[] = {
	/* A connection that is slow to come, or a peer that leaves first. */
	{ { S(socket), S(socketpair), S(accept), S(accept4) },
	    { S(getsockopt), S(setsockopt), S(getsockname), S(getpeername), S(shutdown), S(sendto),
	        S(recvfrom), S(sendmsg), S(recvmsg) },
	    9 },
	/* A child that is slow to end. */
	{ { S(clone), S(fork), S(vfork), S(clone) }, { S(kill), S(setitimer) }, 2 },
};

/* A program loads more from these as it needs it, and an update renames what they hold. */
static const char *const library_folders[] = { "/usr/lib/", "/usr/lib64/", "/usr/share/",
	"/usr/local/lib/", "/usr/local/share/", "/lib/", "/lib64/" };

static const char *const scratch_folders[] = { "/tmp/", "/var/tmp/", "/dev/shm/", "/run/",
	"/memfd:" };

static void note(struct proposal *proposal, const char *format, ...) PRINTF_LIKE(2, 3);

static void
note(struct proposal *proposal, const char *format, ...)
{
	va_list arguments;
	char *text;

	va_start(arguments, format);
	const int length = vasprintf(&text, format, arguments);
	va_end(arguments);
	if (length < 0)
		return;
	if (proposal->noted.count <= PROPOSAL_NOTES_MAX &&
	    hash_get(&proposal->noted, text, (size_t)length) == NULL) {
		arena_index(&proposal->noted, text, (size_t)length, proposal);
		buffer_printf(&proposal->notes, "%s\n",
		    proposal->noted.count <= PROPOSAL_NOTES_MAX ? text : "and more, not listed");
	}
	free(text);
}

static void
note_path(struct proposal *proposal, struct slice path, const char *remark)
{
	struct buffer plain = { 0 }, text = { 0 };

	if (!rule_path_is_clean(path)) {
		note(proposal, "left out a path that is not plain UTF-8; name its folder instead");
	} else if (buffer_printf(&plain, "%.*s", (int)path.length, path.data) == 0) {
		rule_append_path(&text, buffer_slice(&plain).data);
		note(proposal, "%.*s %s", (int)buffer_length(&text), buffer_slice(&text).data,
		    remark);
	}
	buffer_free(&plain);
	buffer_free(&text);
}

/* Takes what a profile_add_*() gave. Returns whether that was a change. */
static bool
count(struct proposal *proposal, int result)
{
	proposal->changes += result > 0;
	proposal->overflowed |= result == -E2BIG;
	return result > 0;
}

/* Returns the length of the first of these that the path starts with, or 0. */
static size_t
starts_with(struct slice path, const char *const *starts, size_t start_count)
{
	for (size_t i = 0; i < start_count; i++) {
		const size_t length = strlen(starts[i]);

		if (path.length > length && memcmp(path.data, starts[i], length) == 0)
			return length;
	}
	return 0;
}

static void
add_path(struct proposal *proposal, struct slice path, uint32_t rights)
{
	const size_t start = starts_with(path, library_folders, COUNT(library_folders));
	const char *slash = start > 0 ? memchr(path.data + start, '/', path.length - start) : NULL;

	if (proposal->profile->limited == 0)
		return;
	if (rights == SYSCALL_READ && slash != NULL)
		path.length = (size_t)(slash - path.data);
	const int result = profile_add_path(proposal->profile, path, rights);
	if (result == -EINVAL)
		note_path(proposal, path, "");
	count(proposal, result);
}

static bool
lists_program(const struct profile *profile, struct slice path)
{
	for (size_t i = 0; i < profile->program_count; i++) {
		if (slice_equal(slice_of(profile->programs[i].path), path))
			return true;
	}
	return false;
}

static void
add_program(struct proposal *proposal, const struct syscall_file *file)
{
	const struct syscall_event question = {
		.call.number = S(execve), .files = { *file }, .file_count = 1
	};
	const bool listed = lists_program(proposal->profile, file->path);
	const struct syscall_file *fault;
	const char *why;

	if (profile_decide(proposal->profile, &question, &why, &fault) == 0)
		return;
	const int result = profile_add_program(proposal->profile, file->path, file->hash);
	if (result == -EINVAL)
		note_path(proposal, file->path, "");
	if (!count(proposal, result))
		return;
	if (listed)
		note_path(proposal, file->path, "is listed already, with other contents");
	if (starts_with(file->path, scratch_folders, COUNT(scratch_folders)) > 0)
		note_path(proposal, file->path,
		    "was made while the pod ran; it is allowed by that name and hash alone");
}

/* The first rule that the list has for the call, whether or not it matches; or NULL. */
static const struct syscall_rule *
find_named(const struct profile *profile, enum profile_list list, int32_t number)
{
	for (size_t i = 0; i < profile->lists[list].count; i++) {
		if (profile->lists[list].items[i].number == number)
			return &profile->lists[list].items[i];
	}
	return NULL;
}

/* Where the profile looks at some of a call's arguments, so does the new rule. */
static struct syscall_rule
rule_like(const struct syscall_rule *model, const struct syscall_call *call)
{
	struct syscall_rule rule = { .number = call->number, .tier = SYSCALL_ALLOW };

	if (model == NULL || model->condition_count == 0)
		return syscall_rule_for(call);
	for (uint32_t i = 0; i < model->condition_count; i++) {
		const struct syscall_condition *old = &model->conditions[i];
		const struct syscall_condition made = { old->argument, SYSCALL_EQ, old->mask,
			call->arguments[old->argument] & old->mask };
		bool repeated = false;

		for (uint32_t j = 0; j < rule.condition_count; j++)
			repeated |= rule.conditions[j].argument == made.argument &&
			    rule.conditions[j].mask == made.mask;
		if (!repeated)
			rule.conditions[rule.condition_count++] = made;
	}
	return rule;
}

/* A call that is in the notify tier stays there, so that its new rule needs no restart. */
static void
add_call(struct proposal *proposal, const struct syscall_call *call)
{
	struct profile *profile = proposal->profile;
	char name[RULE_NAME_SIZE];

	if (syscall_is_exec(call->number) ||
	    profile_find_rule(profile, PROFILE_ALLOW, call) != NULL ||
	    profile_find_rule(profile, PROFILE_NOTIFY, call) != NULL)
		return;
	rule_call_name(call->number, name);
	if (profile_find_rule(profile, PROFILE_DENY, call) != NULL) {
		note(proposal, "left out %s: a deny rule of the profile refuses it", name);
		return;
	}
	const enum profile_list list = find_named(profile, PROFILE_NOTIFY, call->number) != NULL ||
	        find_named(profile, PROFILE_RESERVED, call->number) != NULL
	    ? PROFILE_NOTIFY
	    : PROFILE_ALLOW;
	const struct syscall_rule rule = rule_like(find_named(profile, list, call->number), call);
	const char *risk = syscall_rule_risk(&rule);

	if (count(proposal, profile_add_rule(profile, list, rule)) && risk != NULL)
		note(proposal, "%s %s, so the proposal needs a security approver", name, risk);
}

static void
add_companions(struct proposal *proposal, int32_t number)
{
	const struct profile *profile = proposal->profile;

	for (const struct companions *set = companions; set < companions + COUNT(companions);
	     set++) {
		bool caused = false;

		for (size_t i = 0; i < COUNT(set->causes); i++)
			caused |= set->causes[i] == number;
		for (size_t i = 0; i < set->call_count && caused; i++) {
			bool named = false;

			for (enum profile_list list = 0; list < PROFILE_LISTS; list++)
				named |= find_named(profile, list, set->calls[i]) != NULL;
			if (!named)
				add_call(proposal, &(struct syscall_call){ set->calls[i], { 0 } });
		}
	}
}

static void
note_guarded(struct proposal *proposal, int32_t number)
{
	char name[RULE_NAME_SIZE];

	note(proposal, "left out a call of %s that no profile can allow",
	    rule_call_name(number, name));
}

static void
take_refusal(struct proposal *proposal, const struct syscall_event *event)
{
	char name[RULE_NAME_SIZE];

	rule_call_name(event->call.number, name);
	if (event->cause == SYSCALL_BY_GUARD)
		note_guarded(proposal, event->call.number);
	else if (event->cause != SYSCALL_BY_BASELINE)
		note(proposal, "a call of %s was refused, and is not recorded: %s", name,
		    syscall_cause_name(event->cause));
	else if (proposal->takes_risks)
		add_call(proposal, &event->call);
	else
		note(proposal,
		    "left out a call of %s, which was refused: it is on the risk list, and --risks "
		    "would propose it",
		    name);
}

void
propose_from_event(struct proposal *proposal, const struct syscall_event *event)
{
	switch (event->type) {
	case SYSCALL_SEEN_CALL:
		add_call(proposal, &event->call);
		add_companions(proposal, event->call.number);
		break;
	case SYSCALL_SEEN_EXEC:
		for (uint32_t i = 0; i < event->file_count; i++)
			add_program(proposal, &event->files[i]);
		break;
	case SYSCALL_SEEN_PATH:
		add_path(proposal, event->subject, event->rights);
		break;
	case SYSCALL_DENIED:
		take_refusal(proposal, event);
		break;
	default:
		break;
	}
}

static bool
read_file(const json_t *program, struct syscall_file *file)
{
	file->name = file->path = slice_of(document_text(program, "path"));
	return rule_parse_hash(document_text(program, "sha256"), file->hash) &&
	    file->path.length < SYSCALL_PATH_SIZE;
}

static bool
read_event(const json_t *line, struct syscall_event *event)
{
	const json_t *arguments = json_object_get(line, "args");
	const json_t *programs = json_object_get(line, "programs");
	bool good = rule_call_number(document_text(line, "syscall"), &event->call.number) &&
	    json_array_size(programs) <= SYSCALL_FILES_MAX;

	for (size_t i = 0; i < SYSCALL_ARGUMENTS && good; i++) {
		const char *value = json_string_value(json_array_get(arguments, i));

		good = value != NULL && rule_parse_value(value, &event->call.arguments[i]);
	}
	for (size_t i = 0; i < json_array_size(programs) && good; i++)
		good = read_file(json_array_get(programs, i), &event->files[event->file_count++]);
	return good;
}

int
propose_from_line(struct proposal *proposal, const json_t *line)
{
	const struct profile *profile = proposal->profile;
	const char *cause = document_text(line, "cause");
	struct syscall_event event = { 0 };

	if (strcmp(document_text(line, "direction"), "syscall") != 0 ||
	    strcmp(document_text(line, "workload"), profile->workload) != 0 ||
	    strcmp(document_text(line, "tenant"), profile->tenant) != 0 ||
	    strcmp(document_text(line, "image"), profile->image) != 0)
		return 0;
	if (!read_event(line, &event))
		return -EINVAL;
	if (strcmp(cause, "guard") == 0 || syscall_is_barred(event.call.number)) {
		note_guarded(proposal, event.call.number);
	} else if (strcmp(cause, "profile") == 0 || strcmp(cause, "baseline") == 0 ||
	    strcmp(cause, "notify") == 0 || strcmp(cause, "paths") == 0) {
		add_call(proposal, &event.call);
		for (uint32_t i = 0; i < event.file_count && syscall_is_exec(event.call.number);
		     i++) {
			add_program(proposal, &event.files[i]);
			if ((profile->limited & SYSCALL_EXECUTE) != 0)
				add_path(proposal, event.files[i].path, SYSCALL_EXECUTE);
		}
	}
	return 1;
}

void
propose_write(struct proposal *proposal, struct buffer *text)
{
	if (proposal->changes > 0)
		proposal->profile->signature_count = 0;
	profile_write(proposal->profile, text);
}

void
propose_free(struct proposal *proposal)
{
	buffer_free(&proposal->notes);
	hash_free(&proposal->noted, NULL);
}
