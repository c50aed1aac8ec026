#include <stdio.h>

#include "monitor/overlay/writer.h"

bool
writer_has_room(const struct writer *writer)
{
	if (writer->plan->by_match.count < PIPELINE_FLOWS_MAX)
		return true;
	vpc_fault(writer->vpc, writer->object, E2BIG,
	    "the VPC needs more than %d flows on this host", PIPELINE_FLOWS_MAX);
	return false;
}

void
writer_begin(struct writer *writer, size_t index, uint32_t id)
{
	const uint64_t kind = writer->vpc->plan.records[index].kind;

	writer->plan->cookie = kind << 56 | (uint64_t)writer->vpc->vni << 32;
	writer->object = index;
	writer->id = id;
}

const char *
writer_format_range(const char *field, struct overlay_range range, char text[CLAUSE_SIZE])
{
	text[0] = '\0';
	if (range.length == 32)
		snprintf(text, CLAUSE_SIZE, ",%s=%s", field, IP_TEXT(range.address));
	else if (range.length > 0)
		snprintf(
		    text, CLAUSE_SIZE, ",%s=%s/%u", field, IP_TEXT(range.address), range.length);
	return text;
}

const char *
writer_format_other(struct overlay_range range, char text[CLAUSE_SIZE])
{
	text[0] = '\0';
	if (range.length == 32)
		snprintf(text, CLAUSE_SIZE, ",reg" OTHER "=%#x", range.address);
	else if (range.length > 0)
		snprintf(text, CLAUSE_SIZE, ",reg" OTHER "=%#x/%#x", range.address,
		    overlay_mask(range.length));
	return text;
}
