#include <netinet/in.h>
#include <stdio.h>

#include "privsep/slice.h"
#include "proxy/observer/record.h"

int
record_parse(struct slice bytes, struct record *record)
{
	const struct observation *seen = &record->observation;

	if (bytes.length < sizeof(*seen))
		return -EBADMSG;
	memcpy(&record->observation, bytes.data, sizeof(*seen));
	if (seen->behavior >= BEHAVIORS || seen->flow_class >= FLOW_CLASSES || seen->count == 0 ||
	    seen->target_length > OBSERVATION_TARGET_MAX ||
	    seen->detail_length > OBSERVATION_DETAIL_MAX ||
	    seen->aliases_length > OBSERVATION_ALIASES_MAX ||
	    bytes.length !=
	        sizeof(*seen) + seen->target_length + seen->detail_length + seen->aliases_length)
		return -EBADMSG;
	record->target = (struct slice){ bytes.data + sizeof(*seen), seen->target_length };
	record->detail =
	    (struct slice){ record->target.data + seen->target_length, seen->detail_length };
	record->aliases = slice_after(bytes, bytes.length - seen->aliases_length);
	return 0;
}

static bool
get_address(const struct record *record, struct address *address)
{
	const struct observation *seen = &record->observation;

	memcpy(address->bytes, seen->address, sizeof(address->bytes));
	return (seen->behavior == BEHAVIOR_NETWORK || seen->behavior == BEHAVIOR_PROTOCOL) &&
	    !address_equal(address, &(struct address){ 0 });
}

struct runtime_act
record_act(const struct record *record, struct address *address)
{
	const struct observation *seen = &record->observation;

	return (struct runtime_act){ .behavior = seen->behavior,
		.text = record->target,
		.address = get_address(record, address) ? address : NULL,
		.flow_class =
		    seen->behavior == BEHAVIOR_PROTOCOL ? seen->flow_class : FLOW_UNCLASSIFIED,
		.aliases = record->aliases };
}

static struct slice
name_transport(uint8_t number, struct record_texts *texts)
{
	switch (number) {
	case 0:
		return SLICE("");
	case IPPROTO_TCP:
		return SLICE("tcp");
	case IPPROTO_UDP:
		return SLICE("udp");
	case IPPROTO_ICMP:
	case IPPROTO_ICMPV6:
		return SLICE("icmp");
	default:
		snprintf(texts->transport, sizeof(texts->transport), "%u", number);
		return slice_of(texts->transport);
	}
}

static struct slice
name_protocol(const struct record *record, struct record_texts *texts)
{
	const struct slice alpn = record->target;
	const size_t length = (size_t)snprintf(texts->protocol, sizeof(texts->protocol), "%s%s",
	    runtime_class_name(record->observation.flow_class), alpn.length > 0 ? "/" : "");

	memcpy(texts->protocol + length, alpn.data, alpn.length);
	return (struct slice){ texts->protocol, length + alpn.length };
}

static void
draft_destination(
    const struct record *record, struct record_texts *texts, struct finding_draft *draft)
{
	const bool is_protocol = record->observation.behavior == BEHAVIOR_PROTOCOL;
	struct address address;

	draft->facts.port = record->observation.port;
	draft->texts[FINDING_TRANSPORT] = name_transport(record->observation.transport, texts);
	draft->texts[FINDING_HOST] = is_protocol ? record->detail : record->target;
	if (get_address(record, &address))
		draft->texts[FINDING_ADDRESS] = slice_of(address_format(&address, texts->address));
	if (is_protocol)
		draft->texts[FINDING_TARGET] = name_protocol(record, texts);
	else if (record->target.length == 0)
		draft->texts[FINDING_TARGET] = draft->texts[FINDING_ADDRESS];
}

void
record_draft(const struct record *record, struct record_texts *texts, struct finding_draft *draft)
{
	const struct observation *seen = &record->observation;
	/* Where an exec has arguments, it is they that did not fit. */
	const bool cut = (seen->flags & OBSERVATION_CUT) != 0 &&
	    (seen->behavior != BEHAVIOR_EXEC || record->detail.length == 0);

	draft->facts.behavior = seen->behavior;
	draft->facts.count = seen->count;
	draft->facts.pid = seen->pid;
	draft->texts[FINDING_TARGET] = record->target;
	draft->texts[FINDING_COMMAND] =
	    (struct slice){ seen->command, strnlen(seen->command, sizeof(seen->command)) };
	if (seen->behavior == BEHAVIOR_EXEC)
		draft->texts[FINDING_ARGUMENTS] = record->detail;
	if (seen->behavior == BEHAVIOR_NETWORK || seen->behavior == BEHAVIOR_PROTOCOL)
		draft_destination(record, texts, draft);
	draft->facts.inexact = cut || draft->texts[FINDING_TARGET].length == 0;
}
