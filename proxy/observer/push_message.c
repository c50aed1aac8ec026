#include <finding.pb-c.h>

#include "conf/runtime/set.h"
#include "proxy/observer/push_message.h"

/* protobuf-c's messages have no const, but sending only reads them. */
static char *
text_of(const struct finding *finding, enum finding_text which)
{
	return (char *)finding_text(finding, which);
}

static Finding__Time
time_of(uint64_t milliseconds)
{
	Finding__Time time = FINDING__TIME__INIT;

	time.seconds = (int64_t)(milliseconds / 1000);
	time.nanos = (int32_t)(milliseconds % 1000 * 1000000);
	return time;
}

static Finding__Pod
pod_of(const struct finding *finding)
{
	Finding__Pod pod = FINDING__POD__INIT;

	pod.uid = text_of(finding, FINDING_UID);
	pod.namespace_ = text_of(finding, FINDING_TENANT);
	pod.name = text_of(finding, FINDING_POD);
	pod.node_name = text_of(finding, FINDING_NODE);
	pod.workload = text_of(finding, FINDING_WORKLOAD);
	return pod;
}

/* Adds the part that only its behavior has, and sends it. */
static int
send_with_details(struct rpc_call *call, const struct finding *finding, Finding__Finding message)
{
	const struct finding_facts *facts = finding_facts(finding);
	Finding__Process process = FINDING__PROCESS__INIT;
	Finding__Net net = FINDING__NET__INIT;
	Finding__Dns dns = FINDING__DNS__INIT;

	if (facts->behavior == BEHAVIOR_OPEN || facts->behavior == BEHAVIOR_EXEC) {
		process.comm = text_of(finding, FINDING_COMMAND);
		process.argv = text_of(finding, FINDING_ARGUMENTS);
		process.pid = facts->pid;
		message.process = &process;
	} else if (facts->behavior == BEHAVIOR_DNS) {
		dns.qname = message.target;
		message.dns = &dns;
	} else {
		net.dest_ip = text_of(finding, FINDING_ADDRESS);
		net.dest_host = text_of(finding, FINDING_HOST);
		net.dest_port = facts->port;
		net.transport = text_of(finding, FINDING_TRANSPORT);
		message.net = &net;
	}
	return rpc_send(call, &message.base);
}

int
push_message_send(struct rpc_call *call, const struct finding *finding, const char *id)
{
	const struct finding_facts *facts = finding_facts(finding);
	Finding__Time first = time_of(facts->first_ms), last = time_of(facts->last_ms);
	Finding__Finding message = FINDING__FINDING__INIT;
	Finding__Pod pod = pod_of(finding);
	struct buffer sentence = { 0 };

	finding_describe(finding, &sentence);
	int error = buffer_append(&sentence, "", 1);

	message.policy_name = text_of(finding, FINDING_POLICY);
	message.behavior = (char *)runtime_behavior_name(facts->behavior);
	message.target = text_of(finding, FINDING_TARGET);
	message.result = (char *)finding_result(finding);
	message.enforced = facts->enforced;
	message.message = (char *)buffer_slice(&sentence).data;
	message.pod = &pod;
	message.timestamp = &last;
	message.first_timestamp = &first;
	message.count = facts->count;
	message.fingerprint = (char *)finding_fingerprint(finding);
	message.id = (char *)id;
	message.verdict = (char *)finding_verdict(finding);
	message.inexact = facts->inexact;
	if (error == 0)
		error = send_with_details(call, finding, message);
	buffer_free(&sentence);
	return error;
}
