/* The marks of a destination and of a protocol, and what the observer hears of them. */
#ifndef BPFPROG_WIRE_JUDGE_H
#define BPFPROG_WIRE_JUDGE_H

#include "bpfprog/wire_packet.h"

#define MARKS_AGAINST (MARK_DENY | MARK_REPORT)
#define MARKS_REFUSING (MARK_DENY | MARK_CLOSED)

static __always_inline __u32
value_marks(const struct packet *packet, __u32 kind, __u64 digest)
{
	struct wire_value key = { WIRE_TEXT_BITS, (__u16)packet->plan.slot, (__u16)kind,
		.address = { { 0 } } };

	key.digest = digest;
	const __u32 *marks = bpf_map_lookup_elem(&values, &key);

	return marks != NULL ? *marks : 0;
}

/* "*" does not reach the pod's own loopback. */
static __always_inline __u32
behavior_marks(const struct packet *packet, enum behavior behavior)
{
	return packet_is_loopback(packet) ? 0 : packet->plan.marks[behavior];
}

static __always_inline __u32
prefix_marks(const struct packet *packet, struct wire_address address)
{
	const struct wire_value key = { WIRE_KIND_BITS + 128, (__u16)packet->plan.slot,
		address_is_ipv4(&address) ? WIRE_IPV4 : WIRE_IPV6, .address = address };
	const __u32 *marks = bpf_map_lookup_elem(&values, &key);

	return marks != NULL ? *marks : 0;
}

/* The IPv4 address that an IPv6 one stands for, as conf/policy/range.c finds it, or else 0. */
static __always_inline __u32
address_carried(const struct wire_address *address)
{
	const __u32 first = bpf_ntohl(address->words[0]), second = bpf_ntohl(address->words[1]);
	const __u32 third = bpf_ntohl(address->words[2]), last = bpf_ntohl(address->words[3]);

	if (first == 0x0064ff9b && second >> 16 == 1) /* local NAT64 */
		return (third & 0xff) == 0 && last == 0 ? second << 16 | (third >> 8 & 0xffff)
		                                        : last;
	if (first >> 16 == 0x2002) /* 6to4 */
		return first << 16 | second >> 16;
	if (first == 0x20010000) /* Teredo */
		return ~last;
	if (first == 0x0064ff9b) /* NAT64 */
		return (second | third) == 0 ? last : 0;
	return (first | second) == 0 && (third == 0xffff0000 || (third == 0 && last > 1)) ? last
	                                                                                  : 0;
}

/* Those of the remote address, whatever its names. What it carries can only count against it. */
VERIFIED_ONCE int
address_marks(const struct packet *packet)
{
	if (packet == NULL)
		return MARK_DENY;
	const __u32 carried = address_carried(&packet->tuple.remote);
	__u32 marks =
	    behavior_marks(packet, BEHAVIOR_NETWORK) | prefix_marks(packet, packet->tuple.remote);

	if (carried != 0)
		marks |= prefix_marks(packet, address_of_ipv4(bpf_htonl(carried))) & MARKS_AGAINST;
	if (packet->routed && (packet->plan.any[BEHAVIOR_NETWORK] & MARKS_REFUSING) != 0)
		marks |= MARK_DENY;
	return (int)marks;
}

static long
digest_byte(__u32 index, const struct loop *loop)
{
	const struct wire_memory *memory = loop->subject;
	struct work *work = loop->work;
	const __u8 byte = (__u8)work->name.text[(__u8)(work->name.length - 1 - index)];

	if (byte == '.' && work->packet.plan.any[BEHAVIOR_DNS] != 0)
		work->marks |= value_marks(&work->packet, WIRE_BENEATH, work->digest);
	work->digest += memory->salts[index % WIRE_SALTS] * byte;
	return 0;
}

/* Sets work->digest and work->marks from work->name. */
VERIFIED_ONCE int
name_digest(struct work *work)
{
	struct loop loop = { NULL, work, pod_memory() };

	if (work == NULL || loop.subject == NULL)
		return 0;
	work->digest = work->marks = 0;
	bpf_loop(work->name.length, digest_byte, &loop, 0);
	return 0;
}

/* A protocol's target, or a question's, is work->name. A host is a digest, or 0. */
VERIFIED_ONCE int
observe(struct work *work, __u32 behavior, __u32 marks, __u32 flow_class, __u64 host)
{
	const struct name *name = bpf_map_lookup_elem(&names, &host);
	struct wire_memory *memory = pod_memory();

	if (work == NULL || memory == NULL)
		return 0;
	const struct tuple *tuple = &work->packet.tuple;
	struct observation *observation = &work->observation;
	__u64 length = behavior == BEHAVIOR_NETWORK ? 0 : work->name.length;

	*observation = (struct observation){ .pod = work->packet.plan.pod,
		.count = 1,
		.pid = work->process.pid,
		.target_length = (__u16)length,
		.behavior = (__u8)behavior,
		.flags = marks_deny(marks) ? OBSERVATION_DENIED : 0,
		.flow_class = (__u8)flow_class };
	__builtin_memcpy(observation->command, work->process.command, OBSERVATION_COMMAND_SIZE);
	__builtin_memcpy(work->texts, work->name.text, sizeof(work->name.text));
	if (behavior == BEHAVIOR_DNS) {
		tell(PROBE_QUESTIONS, &memory->paid, observation, sizeof(*observation) + length);
		return 0;
	}
	observation->transport = (__u8)tuple->transport;
	observation->port = tuple->remote_port;
	__builtin_memcpy(observation->address, &tuple->remote, sizeof(observation->address));
	if (name != NULL) {
		const __u8 added = name->length;

		length %= CLASSIFIER_ALPN_MAX * 2;
		__builtin_memcpy(work->texts + length, name->text, sizeof(name->text));
		if (behavior == BEHAVIOR_NETWORK)
			observation->target_length = added;
		else
			observation->detail_length = added;
		length += added;
	}
	tell(PROBE_EGRESS, &memory->paid, observation, sizeof(*observation) + length);
	return 0;
}

/* A flow is told of once for each work->packet.plan. */
static __always_inline void
flow_review(const struct work *work, struct flow *flow)
{
	if (flow->told != work->packet.plan.serial) {
		flow->told = work->packet.plan.serial;
		flow->told_network = false;
		flow->told_classes = 0;
	}
}

/* Gives the flow the names that its address has now, if it has any. */
VERIFIED_ONCE int
flow_name(const struct packet *packet, struct flow *flow)
{
	if (packet == NULL || flow == NULL)
		return 0;
	const struct wire_address key = packet->tuple.remote;
	const struct wire_names *known = bpf_map_lookup_elem(&addresses, &key);
	const __u32 now = seconds_now();
	bool any = false;

	for (__u32 i = 0; known != NULL && i < WIRE_NAMES_EACH; i++)
		any |= known->until[i] > now;
	for (__u32 i = 0; known != NULL && any && i < WIRE_NAMES_EACH; i++)
		flow->digests[i] = known->until[i] > now ? known->digests[i] : 0;
	return 0;
}

/* Of an address's names, the observer hears the one that weighs most in the verdict. */
static __always_inline __u32
marks_weight(__u32 marks)
{
	return 1 + ((marks & MARK_DENY) << 6 | (marks & MARK_REPORT) << 2 | marks);
}

/* Returns the marks of the flow's names, and moves the weightiest to the front. */
VERIFIED_ONCE int
flow_names_marks(const struct work *work, struct flow *flow)
{
	__u32 all = 0, most = 0;

	for (__u32 i = 0; work != NULL && flow != NULL && i < WIRE_NAMES_EACH; i++) {
		const __u64 digest = flow->digests[i];

		if (digest == 0)
			continue;
		const __u32 marks = value_marks(&work->packet, WIRE_HOST, digest);

		all |= marks;
		if (marks_weight(marks) > most) {
			most = marks_weight(marks);
			flow->digests[i] = flow->digests[0];
			flow->digests[0] = digest;
		}
	}
	return (int)all;
}

/* Returns whether the packet's destination lets it pass. "quiet" tells only of a denial. */
VERIFIED_ONCE int
judge_network(struct work *work, struct flow *flow, __u32 quiet)
{
	if (work == NULL || flow == NULL)
		return false;
	const __u32 own = (__u32)address_marks(&work->packet);
	__u32 marks = own | (__u32)flow_names_marks(work, flow);

	/* A flow keeps the names that it began with, unless only "*" denies it under them. */
	if (flow->digests[0] == 0 || (marks_deny(marks) && (marks & MARK_DENY) == 0)) {
		flow_name(&work->packet, flow);
		marks = own | (__u32)flow_names_marks(work, flow);
	}
	flow_review(work, flow);
	if ((quiet ? marks_deny(marks) : marks_tell(marks)) && !flow->told_network) {
		flow->told_network = true;
		observe(work, BEHAVIOR_NETWORK, marks, 0, flow->digests[0]);
	}
	return !marks_deny(marks);
}

/* The same for the flow's class, with work->name as its ALPN name, which may be yet to come. */
VERIFIED_ONCE int
judge_protocol(struct work *work, struct flow *flow, __u32 pending)
{
	if (work == NULL || flow == NULL)
		return false;
	const __u32 flow_class = flow->flow_class, bit = 1U << flow_class % 8;
	__u32 marks = behavior_marks(&work->packet, BEHAVIOR_PROTOCOL) |
	    value_marks(&work->packet, WIRE_CLASS + flow_class, 0);

	if (pending && !marks_deny(marks | (work->packet.plan.alpn_marks & MARK_ALLOW)))
		return true;
	if (work->name.length > 0 && work->packet.plan.alpn_marks != 0) {
		name_digest(work);
		marks |= value_marks(&work->packet, WIRE_CLASS + flow_class, work->digest);
	}
	if (marks_tell(marks) && (flow->told_classes & bit) == 0) {
		flow->told_classes |= (__u8)bit;
		observe(work, BEHAVIOR_PROTOCOL, marks, flow_class, flow->digests[0]);
	}
	return !marks_deny(marks);
}

#endif
