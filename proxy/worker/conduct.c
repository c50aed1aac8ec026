#include "proxy/worker/conduct.h"
#include "privsep/slice.h"
#include "proxy/worker/witness.h"

#define PORT_DNS 53

void
conduct_begin(struct conduct *conduct, const struct authority *destination, const char *callee,
    uint16_t port, uint8_t transport)
{
	*conduct = (struct conduct){
		.destination = destination, .callee = callee, .port = port, .transport = transport
	};
	if (destination->is_address)
		conduct->address = destination->address;
}

void
conduct_reach(struct conduct *conduct, const struct address *address)
{
	if (!address_equal(address, &(struct address){ 0 }))
		conduct->address = *address;
}

static bool
names_host_outside(const struct conduct *conduct)
{
	return conduct->callee[0] == '\0' && !conduct->destination->is_address;
}

static struct runtime_act
network_of(const struct conduct *conduct)
{
	return restraint_act(
	    names_host_outside(conduct) ? conduct->destination->host : conduct->callee,
	    &conduct->address);
}

static struct runtime_act
protocol_of(const struct conduct *conduct)
{
	return (struct runtime_act){ .behavior = BEHAVIOR_PROTOCOL,
		.text = slice_of(conduct->alpn),
		.flow_class = conduct->flow_class };
}

bool
conduct_is_barred(const struct pod *pod, struct conduct *conduct, struct decision *decision)
{
	if (pod->rules == NULL || conduct->destination == NULL)
		return false;
	const struct runtime_act network = network_of(conduct), protocol = protocol_of(conduct);

	conduct->barred = restraint_bars(pod->rules, &network, conduct->placed, decision) ||
	    (conduct->classified && restraint_bars(pod->rules, &protocol, true, decision));
	return conduct->barred;
}

void
conduct_note_refusal(const struct pod *pod, struct conduct *conduct)
{
	struct decision ignored;

	conduct_is_barred(pod, conduct, &ignored);
}

static void
tell(const struct pod *pod, struct conduct *conduct, const struct runtime_act *act,
    struct observation observation, struct slice detail)
{
	const uint8_t bit = (uint8_t)(1U << act->behavior);

	if (!restraint_covers(pod->rules, act->behavior))
		return;
	const uint32_t marks = restraint_marks(pod->rules, act, conduct->placed);
	if (conduct->barred && marks_deny(marks))
		observation.flags = OBSERVATION_DENIED;
	observation.behavior = (uint8_t)act->behavior;
	if (observation.flags != 0 ||
	    (marks_tell(marks & ~(MARK_DENY | MARK_CLOSED)) && (conduct->told & bit) == 0))
		witness_add(observation, act->text, detail);
	conduct->told |= bit;
}

void
conduct_tell(const struct pod *pod, struct conduct *conduct)
{
	if (pod->rules == NULL || conduct->destination == NULL)
		return;
	const struct runtime_act network = network_of(conduct), protocol = protocol_of(conduct);
	struct observation observation = {
		.pod = pod->endpoint.id, .transport = conduct->transport, .port = conduct->port
	};

	/* A name that the supervisor resolves for the pod is a question that the pod asked. */
	if (names_host_outside(conduct) && (conduct->told & 1U << BEHAVIOR_DNS) == 0)
		conduct_tell_question(pod, conduct->destination->host);
	conduct->told |= 1U << BEHAVIOR_DNS;
	memcpy(observation.address, conduct->address.bytes, sizeof(observation.address));
	tell(pod, conduct, &network, observation, SLICE(""));
	observation.flow_class = (uint8_t)conduct->flow_class;
	if (conduct->classified)
		tell(pod, conduct, &protocol, observation, network.text);
}

void
conduct_tell_question(const struct pod *pod, const char *name)
{
	const struct runtime_act act = { .behavior = BEHAVIOR_DNS, .text = slice_of(name) };

	if (restraint_covers(pod->rules, BEHAVIOR_DNS) &&
	    marks_tell(runtime_marks(pod->rules, &act)))
		witness_add(
		    (struct observation){ .pod = pod->endpoint.id, .behavior = BEHAVIOR_DNS },
		    act.text, SLICE(""));
}

static bool
minds_protocol(const struct pod *pod)
{
	for (size_t i = 0; pod->rules != NULL && i < pod->rules->count; i++) {
		const struct runtime_policy *policy = pod->rules->policies[i];

		if (policy->enforce && (policy->behaviors & 1U << BEHAVIOR_PROTOCOL) != 0)
			return true;
	}
	return false;
}

void
conduct_speak(struct conduct *conduct, enum flow_class flow_class, const char *alpn)
{
	conduct->classified = true;
	conduct->flow_class = flow_class;
	if (alpn != NULL)
		*(char *)mempcpy(conduct->alpn, alpn, strnlen(alpn, CLASSIFIER_ALPN_MAX)) = '\0';
}

bool
conduct_hear_stream(const struct pod *pod, struct conduct *conduct, struct slice input,
    uint64_t passed, bool finished)
{
	const struct slice unheard = slice_after(input, conduct->classifier.seen - passed);
	struct classification result;
	const bool final = classify_more(&conduct->classifier, unheard, &result) || finished;

	conduct_speak(conduct, result.flow_class, result.alpn);
	conduct->classified = final || !minds_protocol(pod);
	return final;
}

bool
conduct_hear_datagram(const struct pod *pod, struct conduct *conduct, struct slice datagram)
{
	char name[HOST_SIZE];

	if (conduct->classified && pod->rules == NULL)
		return false;
	if (conduct->port == PORT_DNS && restraint_covers(pod->rules, BEHAVIOR_DNS) &&
	    classify_question(datagram, name) && name[0] != '\0')
		conduct_tell_question(pod, name);
	const enum flow_class flow_class = classify_datagram(datagram, conduct->flow_class);

	if (conduct->classified && flow_class == conduct->flow_class)
		return false;
	conduct_speak(conduct, flow_class, NULL);
	conduct->told &= (uint8_t) ~(1U << BEHAVIOR_PROTOCOL);
	return true;
}
