/* An observation as it arrives, and what it means to a policy and to a finding. No I/O. */
#ifndef PROXY_OBSERVER_RECORD_H
#define PROXY_OBSERVER_RECORD_H

#include "conf/findings/finding.h"
#include "conf/runtime/set.h"

#define RECORD_MAX \
	(sizeof(struct observation) + OBSERVATION_TARGET_MAX + OBSERVATION_DETAIL_MAX + \
	    OBSERVATION_ALIASES_MAX)

struct record {
	struct observation observation;
	struct slice target, detail, aliases;
};

/* Room for the texts of a draft that the record does not have as they are. */
struct record_texts {
	char address[ADDRESS_TEXT_SIZE], transport[8];
	char protocol[16 + OBSERVATION_TARGET_MAX];
};

/* The slices are within the bytes. */
int record_parse(struct slice bytes, struct record *record);
/* The act may point at "address". */
struct runtime_act record_act(const struct record *record, struct address *address);
/* Fills in all that the record tells: not the pod, the policy or the times. */
void record_draft(
    const struct record *record, struct record_texts *texts, struct finding_draft *draft);

#endif
