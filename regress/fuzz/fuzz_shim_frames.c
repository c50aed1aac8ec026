/* A shim's stream: each frame is decided, logged and proposed, and the proposal must read back. */
#include "conf/profile/propose.h"
#include "proxy/syscalls/line.h"
#include "regress/fuzz/fuzz.h"

#define FRAMES_MAX 64
#define PROFILE \
	"version: 1\nworkload: x\ntenant: t\nimage: host\ndeny: [chdir]\n" \
	"notify: { calls: [{ call: ioctl, when: [arg1 == 1] }] }\npaths: { read: [], execute: [] " \
	"}\n"

static void
take(struct proposal *proposal, const struct syscall_event *event)
{
	struct line line = { .tenant = "t",
		.workload = "x",
		.pod = "p",
		.image = "host",
		.cause = syscall_cause_name(event->cause),
		.event = event };
	struct buffer text = { 0 };

	line.error = profile_decide(proposal->profile, event, &line.reason, &line.file);
	line_write(&text, &line);
	const struct slice bytes = buffer_slice(&text);
	json_t *entry = json_loadb(bytes.data, bytes.length, JSON_REJECT_DUPLICATES, NULL);

	REQUIRE(entry != NULL);
	REQUIRE(memchr(bytes.data, '\n', bytes.length) == bytes.data + bytes.length - 1);
	if (event->type <= SYSCALL_DENIED)
		propose_from_line(proposal, entry);
	else
		propose_from_event(proposal, event);
	json_decref(entry);
	buffer_free(&text);
}

int
LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct profile profile = { 0 }, again = { 0 };
	struct proposal proposal = { .profile = &profile };
	struct buffer stream = { 0 }, text = { 0 };
	struct report report = { 0 };
	char digests[2][SIGN_DIGEST_SIZE];
	int error = 0;

	REQUIRE(profile_read(&profile, "p", SLICE(PROFILE), &report) == 0);
	buffer_append(&stream, data, size);
	for (int i = 0; i < FRAMES_MAX && error == 0; i++) {
		struct syscall_event event;
		struct message storage;

		if ((error = syscall_event_take(&stream, &storage, &event)) == 0)
			take(&proposal, &event);
		message_free(&storage);
	}
	propose_write(&proposal, &text);
	REQUIRE(profile_read(&again, "p", buffer_slice(&text), &report) == 0);
	profile_digest(&profile, digests[0]);
	profile_digest(&again, digests[1]);
	REQUIRE(strcmp(digests[0], digests[1]) == 0);
	buffer_free(&stream);
	buffer_free(&text);
	report_free(&report);
	propose_free(&proposal);
	profile_free(&profile);
	profile_free(&again);
	return 0;
}
